"""How far a recording has come, and when it will end."""

from PySide6.QtWidgets import QProgressBar, QSizePolicy, QWidget

from acquisition.progress import Progress, State
from app.gui.widgets import WARNING_COLOUR, column, plain_label, row
from app.progress_wording import describe_point, describe_times

_STEPS = 1000  # of the bar, which cannot count as high as frames do
_BAR_PX = 150


class TimeLine(QWidget):
    """A bar and two lines of text, which are only there during a recording."""

    def __init__(self) -> None:
        super().__init__()
        self._is_change_waiting = False
        self.bar = QProgressBar(maximum=_STEPS)
        self.bar.setFixedWidth(_BAR_PX)
        self.point = plain_label()
        self.times = plain_label()
        for label in (self.point, self.times):
            label.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        lines = column(self.point, self.times)
        lines.setSpacing(0)
        layout = row(self.bar, lines)
        layout.setStretchFactor(lines, 1)
        self.setLayout(layout)
        self.hide()

    def set_change_waiting(self, is_waiting: bool) -> None:
        self._is_change_waiting = is_waiting

    def show_progress(self, progress: Progress) -> None:
        self.bar.setVisible(bool(progress.planned_frames))
        if progress.planned_frames:
            self.bar.setValue(_STEPS * progress.frames // progress.planned_frames)
        point = describe_point(progress.timeline)
        if self._is_change_waiting:
            point = f"Your change waits for the end of this point. {point}"
        self.point.setText(point)
        self.times.setText(describe_times(progress))
        look = f"color: {WARNING_COLOUR}" if progress.state is State.PAUSED else ""
        if look != self.times.styleSheet():
            self.times.setStyleSheet(look)
        self.show()
