"""The one editor for every number in the window."""

import math
from dataclasses import dataclass

from pydantic.fields import FieldInfo
from PySide6.QtCore import QEvent, QSize, Qt, Signal
from PySide6.QtGui import QFocusEvent, QKeyEvent, QWheelEvent
from PySide6.QtWidgets import QAbstractSpinBox

from acquisition.quantities import number_text, parse_number, unit_of
from acquisition.validation import number_kind
from app.gui.widgets import mark_refused, with_hint

# What an arrow key adds, by unit. With any other, it is about a tenth of the value.
_STEPS = {"µm": 0.2, "nm": 5.0, "s": 1.0, "ms": 0.05, "µs": 1.0, "ns": 0.1, "Hz": 5.0, "°": 0.1}
_PLAIN_STEP = 0.01
_SMALLEST_STEP = 0.001
_STEP_KEYS = (Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp, Qt.Key.Key_PageDown)
_ENTER_KEYS = (Qt.Key.Key_Return, Qt.Key.Key_Enter)
# The typing goes on afterwards, and 10 must not be taken from a half-typed 10 µW.
_INTERRUPTIONS = (Qt.FocusReason.ActiveWindowFocusReason, Qt.FocusReason.PopupFocusReason)


@dataclass(frozen=True)
class NumberRules:
    """What an editor accepts. Its unit is the one that `name` ends in."""

    name: str
    title: str
    lowest: float = -math.inf
    highest: float = math.inf
    integer: bool = False
    above_lowest: bool = False  # the lowest itself is refused
    below_highest: bool = False
    when_empty: str = ""  # what no number means, if that is allowed

    @classmethod
    def of_field(cls, name: str, title: str, field: FieldInfo, when_empty: str) -> "NumberRules":
        limits = {}
        for rule in field.metadata:
            for kind in ("ge", "gt", "le", "lt"):
                if getattr(rule, kind, None) is not None:
                    limits[kind] = getattr(rule, kind)
        return cls(
            name,
            title,
            lowest=limits.get("ge", limits.get("gt", -math.inf)),
            highest=limits.get("le", limits.get("lt", math.inf)),
            integer=number_kind(field.annotation) is int,
            above_lowest="gt" in limits,
            below_highest="lt" in limits,
            when_empty=when_empty,
        )


class NumberEditor(QAbstractSpinBox):
    """Takes any keystroke, and judges the text at Enter or on leaving.

    Text that it refuses stays, marked, with the reason in `problem`; the value is then the last
    good one.
    """

    edited = Signal()  # a value was given, even if the same again
    refused = Signal(str)
    stepped_instead = Signal(int)  # by an arrow, while something else is in force

    def __init__(self, rules: NumberRules, value: float | None = None) -> None:
        super().__init__()
        self._rules = rules
        self._unit = unit_of(rules.name)
        self._value = value
        self._shown_text = ""
        self._in_force = ""
        self.problem = ""
        self.is_wary = False  # then only Enter and the arrows give a value, and no wheel or click
        self.setObjectName(rules.name)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)  # the wheel must not take the focus
        with_hint(self.lineEdit(), rules.when_empty)
        self._show(value)

    def value(self) -> float | None:
        return self._value

    def usable_value(self) -> float | None:
        """Takes what is being typed. None if it refuses that, which it then explains."""
        self.commit()
        return None if self.problem else self._value

    def setValue(self, value: float | None) -> None:
        """Take a value as if it were typed."""
        self.type_text("" if value is None else number_text(value))

    def type_text(self, text: str) -> None:
        self.lineEdit().setText(text)
        self._judge()

    def show_value(self, value: float | None) -> None:
        """Follow a change made elsewhere. What is being typed, or was refused, stays in view."""
        if self._is_being_typed():
            self._value = value
        elif value != self._value:
            self._show(value)

    def replace_value(self, value: float | None) -> None:
        """Whatever is typed, since the user asked for this value."""
        self._show(value)

    def set_overridden(self, in_force: str) -> None:
        """Show that hint in place of a value that is not being used. An empty one ends that."""
        if in_force != self._in_force:
            self._in_force = in_force
            with_hint(self.lineEdit(), in_force or self._rules.when_empty)
            if not self._is_being_typed():
                self._show(self._value)

    def commit(self) -> None:
        if self._is_being_typed():
            self._judge()

    def within_limits(self, value: float) -> float:
        return min(max(value, self._rules.lowest), self._rules.highest)

    def stepBy(self, steps: int) -> None:
        self.commit()
        if self._in_force and not self.problem:
            self.stepped_instead.emit(steps)
            return
        value = self._value or 0
        stepped = self.within_limits(round(value + steps * self._step(value, steps), 9))
        if not self.problem and stepped != self._value and not self._range_problem(stepped):
            self.setValue(stepped)
            self.selectAll()

    def stepEnabled(self) -> QAbstractSpinBox.StepEnabledFlag:
        flags = QAbstractSpinBox.StepEnabledFlag
        return flags.StepUpEnabled | flags.StepDownEnabled

    def sizeHint(self) -> QSize:
        width = self.fontMetrics().horizontalAdvance("00000.00 MHz")
        return QSize(width, super().sizeHint().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(self.sizeHint().width() // 2, self.sizeHint().height())

    def event(self, event: QEvent) -> bool:
        """No shortcut takes the keys that step it."""
        is_asked = event.type() == QEvent.Type.ShortcutOverride
        if is_asked and isinstance(event, QKeyEvent) and event.key() in _STEP_KEYS:
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in _ENTER_KEYS:
            self._judge()
            self.selectAll()
        else:
            super().keyPressEvent(event)

    def focusOutEvent(self, event: QFocusEvent) -> None:
        if event.reason() not in _INTERRUPTIONS:
            if self.is_wary and event.reason() is not Qt.FocusReason.TabFocusReason:
                self._show(self._value)
            self.commit()
        super().focusOutEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        """Scrolling the form past the laser power must not change it."""
        if self.hasFocus() and not self.is_wary:
            super().wheelEvent(event)
        else:
            event.ignore()

    def _is_being_typed(self) -> bool:
        return self.lineEdit().isModified() or self.text() != self._shown_text

    def _judge(self) -> None:
        if self._in_force and not self.text().strip():
            self._show(self._value)
            return
        try:
            value = self._read(self.text())
        except ValueError as error:
            self.problem = f"{self._rules.title}: {error}."
            mark_refused(self, True)
            self.refused.emit(self.problem)
            return
        self._show(value)
        self.edited.emit()

    def _read(self, text: str) -> float | None:
        if self._rules.when_empty and not text.strip():
            return None
        value = parse_number(text, self._unit, whole=self._rules.integer)
        if problem := self._range_problem(value):
            raise ValueError(f"{self._text_of(value)} is {problem}")
        return value

    def _range_problem(self, value: float) -> str:
        rules = self._rules
        if value > rules.highest:
            return f"above the highest, {self._text_of(rules.highest)}"
        if value < rules.lowest:
            return f"below the lowest, {self._text_of(rules.lowest)}"
        if rules.above_lowest and value == rules.lowest:
            return "not enough"
        if rules.below_highest and value == rules.highest:
            return "too much"
        return ""

    def _step(self, value: float, direction: int) -> float:
        if self._rules.integer:
            return 1
        if self._unit is None:
            return _PLAIN_STEP
        if self._unit.symbol in _STEPS:
            return _STEPS[self._unit.symbol]
        size = abs(value)
        if direction < 0:
            size *= 0.999  # going down from 10, the steps are those of the decade below
        decade = 10.0 ** math.floor(math.log10(max(size, _SMALLEST_STEP)))
        return max(decade / 10, _SMALLEST_STEP)

    def _text_of(self, value: float) -> str:
        return f"{number_text(value)} {self._unit.symbol}" if self._unit else number_text(value)

    def _show(self, value: float | None) -> None:
        was_selected = self.lineEdit().selectedText() == self.text() != ""
        self._value = value
        self.problem = ""
        self._shown_text = "" if value is None or self._in_force else self._text_of(value)
        self.lineEdit().setText(self._shown_text)
        if was_selected:  # or the next key would add to the text, and not replace it
            self.selectAll()
        mark_refused(self, False)
