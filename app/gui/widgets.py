"""Small widgets that several panels use."""

import html
import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtGui import QFontMetrics, QPalette
from PySide6.QtWidgets import (
    QBoxLayout,
    QCheckBox,
    QHBoxLayout,
    QLabel,
    QLayout,
    QLineEdit,
    QPushButton,
    QScrollArea,
    QStyle,
    QVBoxLayout,
    QWidget,
)

from acquisition.progress import Light
from acquisition.rig import Rig

Widget = TypeVar("Widget", bound=QWidget)
WARNING_COLOUR = "#f0b44c"
HEADING_LOOK = "color: #8fb4d9; font-weight: bold; margin-top: 5px"
_REFUSED_LOOK = "QAbstractSpinBox, QLineEdit { background: #7a2e2e; color: white }"
_DARK_LOOK = ("#2f3a33", "#a9c9b3")  # the background, and the ink
_LIT_LOOK = ("#c62828", "white")
_LAMP_LOOKS = {
    Light.OFF: _DARK_LOOK,
    Light.ON: _LIT_LOOK,
    Light.STARTING: _LIT_LOOK,
    Light.BLANKED: ("#7a2e2e", "white"),
    Light.UNKNOWN: (WARNING_COLOUR, "black"),
}
_NEUTRAL_LOOK = ("#44474d", "#d5d7da")
_BUTTON_MARGINS_PX = 12
_BADGE_MARGINS_PX = 24
_WIDEST_LAMP_TEXTS = ("LASER ON  0.00125 mW", "Shutter state unknown")
_LASER_TEXTS = {
    Light.OFF: "Laser off",
    Light.ON: "LASER ON",
    Light.STARTING: "LASER STARTING",
    Light.BLANKED: "LASER ON, blanked",
    Light.UNKNOWN: "Laser state unknown",
}
_SHUTTER_TEXTS = {
    Light.OFF: "Shutter closed",
    Light.ON: "SHUTTER OPEN",
    Light.STARTING: "SHUTTER OPENING",
    Light.BLANKED: "Shutter closed",
    Light.UNKNOWN: "Shutter state unknown",
}


def plain_label(text: str = "", *, wrap: bool = False) -> QLabel:
    """Never reads its text as HTML, so file and rig names show as they are."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setWordWrap(wrap)
    return label


def plain_tip(text: str) -> str:
    """A tooltip that shows this text as it is, though it may look like HTML."""
    return f"<p style='white-space: pre'>{html.escape(text)}</p>" if text else ""


def plain_mnemonic(text: str) -> str:
    """For a menu or a button, which would take & for the mark of its key."""
    return text.replace("&", "&&")


def path_field(text: str, browse: Callable[[], None]) -> QLineEdit:
    field = QLineEdit(text)
    icon = field.style().standardIcon(QStyle.StandardPixmap.SP_DirOpenIcon)
    field.addAction(icon, QLineEdit.ActionPosition.TrailingPosition).triggered.connect(browse)
    return field


class _HintSlant(QObject):
    """Slants a field's font while it is empty, since Qt gives a placeholder no font of its own."""

    def eventFilter(self, field: QObject, event: QEvent) -> bool:
        # Forms fill their fields with signals blocked, so a change is only noticed here.
        if event.type() == QEvent.Type.Paint and isinstance(field, QLineEdit):
            font = field.font()
            is_empty = not field.text()
            if font.italic() != is_empty:
                font.setItalic(is_empty)
                field.setFont(font)
        return False


def with_hint(field: QLineEdit, hint: str) -> QLineEdit:
    """While it is empty it shows the hint, dim and slanted, so that none takes that for a value."""
    field.setPlaceholderText(hint)
    if hint and not field.findChild(_HintSlant):
        field.installEventFilter(_HintSlant(field))
    return field


def heading(text: str) -> QLabel:
    """The title of a group of controls."""
    label = plain_label(text)
    label.setStyleSheet(f"QLabel {{ {HEADING_LOOK} }}")
    label.setIndent(0)
    return label


def steady(*labels: QLabel, lines: int) -> QScrollArea:
    """Room of a fixed height for text that comes and goes, so that nothing near it moves."""
    layout = column(*labels, None)
    layout.setSpacing(0)
    area = scrolling(layout)
    layout.setContentsMargins(0, 0, 0, 0)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setBackgroundRole(QPalette.ColorRole.Window)  # in a toolbar it would look like a field
    area.setFixedHeight(lines * area.fontMetrics().lineSpacing() + 2)
    return area


def with_tip(widget: Widget, tip: str) -> Widget:
    widget.setToolTip(tip)
    return widget


def check_box(text: str, tip: str, *, checked: bool = False) -> QCheckBox:
    box = with_tip(QCheckBox(text), tip)
    box.setChecked(checked)
    return box


def button(text: str, tip: str, on_click: Callable[[], object] | None = None) -> QPushButton:
    made = with_tip(QPushButton(text), tip)
    if on_click:
        made.clicked.connect(lambda: on_click())
    return made


def narrow(made: QPushButton) -> QPushButton:
    """It may be as narrow as its text, so that several fit side by side in a dock."""
    text_px = made.fontMetrics().horizontalAdvance(made.text())
    made.setMinimumWidth(text_px + _BUTTON_MARGINS_PX)
    return made


def row(*parts: QWidget | QLayout | None) -> QBoxLayout:
    """None takes up the spare room."""
    return _filled(QHBoxLayout(), parts)


def column(*parts: QWidget | QLayout | None) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts)


def scrolling(layout: QLayout) -> QScrollArea:
    area = QScrollArea(widgetResizable=True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    content = QWidget()
    area.setWidget(content)
    layout.setContentsMargins(6, 4, 6, 4)
    content.setLayout(layout)
    return area


def _filled(layout: QBoxLayout, parts: tuple[QWidget | QLayout | None, ...]) -> QBoxLayout:
    layout.setContentsMargins(0, 0, 0, 0)
    for part in parts:
        if isinstance(part, QWidget):
            layout.addWidget(part)
        elif part is None:
            layout.addStretch(1)
        else:
            layout.addLayout(part)
    return layout


def typed_path(text: str) -> Path:
    # Windows' "Copy as path" adds quotes. Unlike Path's, this expanduser never raises.
    return Path(os.path.expanduser(text.strip().strip('"')))  # noqa: PTH111


def mark_refused(editor: QWidget, refused: bool) -> None:
    look = _REFUSED_LOOK if refused else ""
    if look != editor.styleSheet():
        editor.setStyleSheet(look)


def style_badge(label: QLabel, background: str, ink: str) -> None:
    label.setStyleSheet(
        f"background: {background}; color: {ink}; font-weight: bold; "
        "border-radius: 4px; padding: 4px 8px; margin: 2px"
    )


class MessageLabel(QLabel):
    """The last thing that the window had to say. All of it is logged."""

    def __init__(self) -> None:
        super().__init__(wordWrap=True, textFormat=Qt.TextFormat.PlainText)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)

    def say(self, text: str, *, warn: bool = False) -> None:
        is_news = text and text != self.text()  # a held key says the same thirty times a second
        self.setText(text)
        self.setStyleSheet(f"color: {WARNING_COLOUR}" if warn else "")
        if is_news:
            logging.getLogger("photonloom").log(logging.WARNING if warn else logging.INFO, text)


class LaserLamp(QLabel):
    """Says whether light reaches the sample, as far as the rig controls that."""

    def __init__(self) -> None:
        super().__init__()
        self.show_rig(None)
        self.setText("No rig")  # the window knows of no laser, so it vouches for none
        style_badge(self, *_NEUTRAL_LOOK)
        bold = self.font()
        bold.setBold(True)
        widest_px = max(map(QFontMetrics(bold).horizontalAdvance, _WIDEST_LAMP_TEXTS))
        self.setFixedWidth(widest_px + _BADGE_MARGINS_PX)  # or Stop would move as it changes
        self.setIndent(0)

    def show_rig(self, rig: Rig | None) -> None:
        """While no rig is open, any laser may be on."""
        self._has_laser = rig is None or bool(rig.lasers)
        self._has_shutter = rig is not None and rig.shutter is not None

    def show_light(self, light: Light, power_mw: float | None = None) -> None:
        look = _LAMP_LOOKS[light]
        is_lit_by_lamp = self._has_shutter and light is Light.ON and power_mw == 0
        if self._has_laser and not is_lit_by_lamp:
            text = _LASER_TEXTS[light]
            if light is Light.ON and power_mw is not None:
                text += f"  {power_mw:g} mW"
        elif self._has_shutter:
            text = _SHUTTER_TEXTS[light]
        else:
            text = "Light not controlled"
            look = _NEUTRAL_LOOK
        if text != self.text():
            self.setText(text)
            style_badge(self, *look)
