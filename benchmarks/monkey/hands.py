"""The ways in which the monkey handles widgets, and what it notes."""

import random
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from PySide6.QtCore import QEvent, QPoint, Qt, QTimer
from PySide6.QtGui import QKeyEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QApplication,
    QComboBox,
    QLineEdit,
    QWidget,
)

from app.gui.number_editor import NumberEditor
from app.gui.review.comparison import OTHER
from app.gui.window import MainWindow

Steps = Iterator[float]  # an action yields the seconds for which the window is left to itself

TEXTS = (
    *("0", "1", "2", "3", "16", "40", "64", "100", "0,1", "0.05", "1,5", "-2", "5000", "1e9"),
    *("1,000", "10 min", "500 nm", "50 µW", "", "abc", "<b>", "red", "0,1; 0,2", "1,0,0,2"),
)
KEY_REPEAT_S = 1 / 30
PATIENCE_S = 120.0  # for a process to start or a rig to open, on a machine this busy


@dataclass
class Report:
    """What one session of the monkey saw."""

    actions: Counter[str] = field(default_factory=Counter)
    longest_wait_s: float = 0.0
    slowest_action: str = ""
    # From each Stop that found a laser lit, to darkness.
    stops_s: list[float] = field(default_factory=list)
    stops_after_kill_s: list[float] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


class Hands:
    """Act through the widgets, as a person would, but with no sense."""

    def __init__(self, window: MainWindow, seed: int) -> None:
        self.window = window
        self.random = random.Random(seed)
        self.doing = ""
        self.report = Report()

    def use_one_of(self, controls: list[QWidget]) -> None:
        match self.random.choice([each for each in controls if _is_usable(each)] or [None]):
            case QComboBox() as box:
                self.choose_in(box)
            case NumberEditor() as editor:
                self.type_into(editor, self.random.choice(TEXTS))
                QTest.keyClick(editor, Qt.Key.Key_Return)
            case button:
                self.click(button)

    def choose_in(self, box: QComboBox | None) -> None:
        """Not the entry that waits in a file dialog."""
        if box and box.count():
            text = box.itemText(index := self.random.randrange(box.count()))
            if text != OTHER:
                self.doing += f" {text}"
                box.setCurrentIndex(index)
                box.textActivated.emit(text)

    def place_in(self, widget: QWidget) -> QPoint:
        width, height = widget.size().toTuple()
        return QPoint(self.random.randint(0, width), self.random.randint(0, height))

    def until(self, condition: Callable[[], object]) -> Steps:
        deadline_s = time.monotonic() + PATIENCE_S
        while not condition():
            assert time.monotonic() < deadline_s, f"timed out: {self.window.message.text()}"
            yield 0.01

    def usable(self, kind: type[QWidget]) -> list[Any]:
        return list(filter(_is_usable, self.window.findChildren(kind)))

    def any_usable(self, kind: type[QWidget]) -> Any:
        return self.random.choice(self.usable(kind) or [None])

    def click(self, button: QAbstractButton | None) -> None:
        if button:
            self.doing += f" {button.text()}"
            QTimer.singleShot(0, button, button.click)  # it may open a dialog with its own loop

    def type_into(self, editor: NumberEditor | QLineEdit, text: str) -> None:
        editor.setFocus()
        editor.selectAll()
        QTest.keyClick(editor, Qt.Key.Key_Delete)
        for letter in text:
            press = QKeyEvent(QEvent.Type.KeyPress, 0, Qt.KeyboardModifier.NoModifier, letter)
            QApplication.sendEvent(editor, press)
        assert editor.text() == text, f"typed '{text}', but it shows '{editor.text()}'"

    def hold_a_key_in(self, editor: NumberEditor | None) -> Steps:
        key = self.random.choice((Qt.Key.Key_Up, Qt.Key.Key_Down, Qt.Key.Key_PageUp))
        for _ in range(self.random.choice((2, 5, 15, 60))):
            if editor and editor in self.usable(NumberEditor):
                editor.setFocus()
                QTest.keyClick(editor, key)
                yield KEY_REPEAT_S


def _is_usable(widget: QWidget) -> bool:
    return widget.isEnabled() and not widget.visibleRegion().isEmpty()
