"""Above the sliders: the plot of a file's stimuli and inputs, which can be folded away."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QToolButton, QWidget

from acquisition.files.series import Series
from app.gui.review.signal_plot import SignalPlot
from app.gui.viewer.timeline import Timeline
from app.gui.widgets import row, with_tip
from app.viewing.matching import clock_s


class SignalStrip(QWidget):
    """It is hidden for a file that has neither. While it is folded, nothing is read."""

    def __init__(self, timeline: Timeline) -> None:
        super().__init__()
        self._timeline = timeline
        self._series: Series | None = None
        self.plot = SignalPlot()
        self.unfolded = with_tip(QToolButton(), "Show or hide the stimuli and inputs.")
        self.unfolded.setText("Stimuli and inputs")
        self.unfolded.setCheckable(True)
        self.unfolded.setChecked(True)
        self.unfolded.setAutoRaise(True)
        self.unfolded.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        layout = row(self.unfolded, self.plot)
        layout.setSpacing(2)
        layout.setAlignment(self.unfolded, Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignLeft)
        self.setLayout(layout)
        self.hide()

        self.unfolded.toggled.connect(self._refresh)
        self.plot.time_chosen.connect(timeline.time.setValue)
        timeline.time.valueChanged.connect(self._show_time)

    def show_series(self, series: Series | None) -> None:
        """Once the time line has it."""
        self._series = series if series and _has_signals_in_time(series) else None
        self._refresh()

    def _refresh(self) -> None:
        is_unfolded = self.unfolded.isChecked()
        if is_unfolded:
            self.unfolded.setArrowType(Qt.ArrowType.DownArrow)
            self.unfolded.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonIconOnly)
        else:
            self.unfolded.setArrowType(Qt.ArrowType.RightArrow)
            self.unfolded.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        self.plot.setVisible(is_unfolded)
        if self._series and is_unfolded:
            self.plot.show_signals(self._series)
            self._show_time()
        else:
            self.plot.drop_signals()
        self.setVisible(self._series is not None)

    def _show_time(self) -> None:
        if self._series and self.unfolded.isChecked():
            self.plot.show_time(self._timeline.time.value())


def _has_signals_in_time(series: Series) -> bool:
    has_samples = any(each.samples for each in series.inputs.values())
    is_movie = series.shape.t > 1 and clock_s(series) is not None
    return is_movie and (has_samples or bool(series.provenance.stimuli))
