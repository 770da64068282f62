"""The trial averages of the live cells, and how many of them respond."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np
from PySide6.QtCore import QSignalBlocker
from PySide6.QtWidgets import QComboBox, QSizePolicy, QWidget

from app.gui.neurons.outlines import ACCEPTED_INK
from app.gui.neurons.trial_plot import Average, TrialPlot
from app.gui.widgets import column, plain_label, with_tip

if TYPE_CHECKING:
    from reconstruction.neurons.live.averages import Responses

_WIDTH_PX = 210


class Averages(QWidget):
    """Of the chosen cells, and the mean of all that respond. It is hidden until the first trial."""

    def __init__(self) -> None:
        super().__init__()
        self._responses: Mapping[str, Responses] = {}
        self._chosen: Mapping[int, str] = {}
        self.kinds = with_tip(QComboBox(), "The kind of stimulus whose trials are shown.")
        self.summary = plain_label(wrap=True)
        self.plot = TrialPlot()
        self.plot.setToolTip(
            "The mean ΔF/F around the stimulus. Blue is the mean of the cells that respond, or of "
            "all while none does."
        )
        self.plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        layout = column(self.kinds, self.summary, self.plot)
        layout.setSpacing(2)
        layout.setStretchFactor(self.plot, 1)
        self.setLayout(layout)
        self.setFixedWidth(_WIDTH_PX)
        self.kinds.currentIndexChanged.connect(self._draw)
        self.show_responses({})

    def show_responses(self, responses: "Mapping[str, Responses]") -> None:
        self._responses = {kind: each for kind, each in responses.items() if each.trials}
        if len(self._responses) != self.kinds.count():
            with QSignalBlocker(self.kinds):
                shown = self.kinds.currentText()
                self.kinds.clear()
                self.kinds.addItems(list(self._responses))
                self.kinds.setCurrentText(shown)
        self.kinds.setVisible(len(self._responses) > 1)
        self.setVisible(bool(self._responses))
        self._draw()

    def show_chosen(self, chosen: Mapping[int, str]) -> None:
        self._chosen = chosen
        self._draw()

    def _draw(self) -> None:
        kind = self.kinds.currentText()
        if (responses := self._responses.get(kind)) is None:
            return
        from reconstruction.neurons.trials import LEAST_TRIALS  # slow, so not at the start

        is_read = np.isfinite(responses.response)
        count = responses.responsive.sum()
        trials = f"{responses.trials} trial{'s' if responses.trials > 1 else ''}"
        verdict = f"{count:,} of {is_read.sum():,} cells respond"
        if responses.trials < LEAST_TRIALS:
            verdict = "too few to tell who responds"
        self.summary.setText(f"{trials} of {kind}:\n{verdict}")
        means = {
            ink: responses.average[row] for row, ink in self._chosen.items() if row < len(is_read)
        }
        if is_read.any():
            means[ACCEPTED_INK] = responses.average[
                responses.responsive if count else is_read
            ].mean(0)
        no_error = np.full(len(responses.lag_s), np.nan)
        averages = [Average("", ink, mean, no_error) for ink, mean in means.items()]
        self.plot.show_averages(responses.lag_s, averages)
