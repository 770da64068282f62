"""Under the pictures: the traces of the selected neurons, and the raster of all."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QComboBox, QSizePolicy, QSplitter, QWidget

from acquisition.files.neurons.reading import NeuronResult
from app.gui.neurons.raster import Raster
from app.gui.neurons.trace_plot import SPIKES_INK, Trace, TracePlot
from app.gui.neurons.trial_plot import Average, TrialPlot
from app.gui.viewer.newest import Newest
from app.gui.viewer.timeline import Timeline
from app.gui.widgets import column, plain_label, row, with_tip
from app.jobs.neurons.curation import Curation
from app.viewing.matching import clock_s
from app.viewing.neurons.describing import Order
from app.viewing.neurons.time_axis import TimeAxis
from app.viewing.playing import markers_by_time
from reconstruction.neurons.motion.spoilt import Spoilt
from reconstruction.neurons.stretches import stretches_of
from reconstruction.progress import OnProgress

# Okabe and Ito's, less the two that say accepted and rejected.
INKS = ("#ffffff", "#f0e442", "#2fd6a6", "#e79ac5", "#ff7f45", "#a9a2ff")
MOST_TRACES = 12
_KINDS = {
    "dff": "ΔF/F",
    "spikes": "Inferred spikes",
    "ratio": "Ratio",
    "fluorescence": "Raw fluorescence",
}
_QUANTITIES = _KINDS | {"spikes": "inferred", "ratio": "ratio", "fluorescence": "counts"}
_OUTLINES = ("All outlines", "Accepted outlines", "Selected outlines")
_Spoilt = dict[str, NDArray[np.bool_]]


def _choice(tip: str, texts: Sequence[str] = ()) -> QComboBox:
    made = with_tip(QComboBox(), tip)
    made.addItems(texts)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # or letters would choose in it
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToContents)
    return made


class Activity(QWidget):
    """Both plots share their times with each other, and their cursor with the viewer."""

    failed = Signal(str)

    def __init__(self, timeline: Timeline) -> None:
        super().__init__()
        self._timeline = timeline
        self._curation: Curation | None = None
        self._selected: Mapping[int, str] = {}
        self._reading = Newest(self)
        self.kind = _choice("What is plotted of the selected neurons.")
        self.order = _choice("The order of the raster, and of the next and previous neuron.")
        self.outlines = _choice("Which outlines are drawn on the picture (O).", _OUTLINES)
        self.traces, self.raster, self.trials = TracePlot(), Raster(), TrialPlot()
        self.legend = plain_label()
        self.legend.setStyleSheet(f"color: {SPIKES_INK}")
        self._lay_out()

        self.kind.currentIndexChanged.connect(self._read)
        self._reading.failed.connect(self._fail)
        self.raster.failed.connect(self.failed)
        timeline.time.valueChanged.connect(self._show_time)
        for plot, other in ((self.traces, self.raster), (self.raster, self.traces)):
            plot.time_chosen.connect(timeline.time.setValue)
            plot.view.sigXRangeChanged.connect(other.follow)

    @property
    def is_settled(self) -> bool:
        return self.raster.is_settled and not self._reading.is_busy

    def show_result(self, result: NeuronResult) -> None:
        # Results of version 1 do not list their stretches.
        stretches = result.stretches if result.times_s is None else stretches_of(result.times_s)
        axis = TimeAxis(result.frames, clock_s(result.series), stretches)
        markers = markers_by_time(result.series.with_facts(changes=()))
        if (trials := result.trials) and not markers:  # its events were given to the job
            texts = [trials.conditions[condition] for condition in trials.condition]
            markers = dict(zip(trials.onset.tolist(), texts, strict=True))
            self._timeline.time.set_markers(markers)
        for plot in (self.traces, self.raster):
            plot.set_axis(axis, markers)
        self.traces.shade_stimuli(result.series.provenance.stimuli)
        with QSignalBlocker(self.kind), QSignalBlocker(self.order):
            self.kind.clear()
            for kind, title in _KINDS.items():
                if kind in result.kinds:
                    self.kind.addItem(title, kind)
            self.order.clear()
            self.order.addItems([each for each in Order if result.trials or each != Order.RESPONSE])
        self.trials.setVisible(result.trials is not None)
        self._show_time()

    def show_selected(self, curation: Curation, selected: Mapping[int, str]) -> None:
        """`selected` gives their inks."""
        self._curation, self._selected = curation, selected
        self._read()
        self._show_trials(curation)

    def clear(self) -> None:
        self._curation = None
        self._reading.cancel()
        self.traces.show_traces([], "")
        self.traces.shade({})
        self.traces.shade_stimuli(())
        self.raster.read_from(None)
        self.raster.show_neurons([])

    def _lay_out(self) -> None:
        self.traces.getAxis("bottom").setStyle(showValues=False)
        in_time = QSplitter(Qt.Orientation.Vertical)
        for plot in (self.traces, self.raster):
            in_time.addWidget(plot)
        in_time.setSizes([5000, 5000])
        plots = QSplitter()
        plots.addWidget(in_time)
        plots.addWidget(self.trials)
        plots.setSizes([7400, 2600])
        plots.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        layout = column(row(self.kind, self.order, self.outlines, self.legend, None), plots)
        layout.setSpacing(3)
        layout.setStretchFactor(plots, 1)
        self.setLayout(layout)

    def _show_time(self) -> None:
        for plot in (self.traces, self.raster):
            plot.show_time(self._timeline.time.value())

    def _read(self) -> None:
        curation, kind = self._curation, self.kind.currentData()
        if curation is None:
            return
        inks = dict(list(self._selected.items())[:MOST_TRACES])
        shows_spikes = kind == "dff" and len(inks) == 1 and "spikes" in curation.result.kinds

        def work(on_progress: OnProgress) -> tuple[list[Trace], _Spoilt]:
            traces = []
            for neuron, ink in inks.items():
                on_progress(0)
                spikes = curation.trace(neuron, "spikes") if shows_spikes else None
                traces.append(Trace(str(neuron + 1), ink, curation.trace(neuron, kind), spikes))
            planes = sorted(set(curation.neurons.plane[list(inks)]))
            spoilt = curation.result.spoilt[:, planes or slice(None)]
            causes = {
                cause.name.lower().replace("_", " "): (spoilt == cause).any(axis=1)
                for cause in Spoilt
                if cause is not Spoilt.NO
            }
            return traces, causes

        def show(read: tuple[list[Trace], _Spoilt]) -> None:
            traces, causes = read
            self.traces.show_traces(traces, _QUANTITIES[kind])
            self.traces.shade(causes)
            self.legend.setText("inferred spikes" if shows_spikes else "")
            self.traces.set_notice("" if traces else "Click a neuron, or press N for the next.")

        # Or the traces of one neuron could stay under the name of another.
        self._reading.cancel()
        self._reading.run(work, show)

    def _fail(self, problem: str) -> None:
        self.traces.show_traces([], "")
        self.traces.set_notice(problem)
        self.failed.emit(problem)

    def _show_trials(self, curation: Curation) -> None:
        """One neuron's conditions each have an ink. Several neurons keep their own."""
        trials = curation.result.trials
        if trials is None:
            return
        rows = [each for each in self._selected if each < len(trials.average)][:MOST_TRACES]
        averages = []
        for neuron in rows:
            for condition, name in enumerate(trials.conditions):
                ink = INKS[condition % len(INKS)]
                if len(self._selected) > 1:
                    ink = self._selected[neuron]
                    name = f"{neuron + 1}: {name}" if len(trials.conditions) > 1 else ""
                curves = trials.average[neuron, condition], trials.error[neuron, condition]
                averages.append(Average(name, ink, *curves))
        self.trials.show_averages(trials.lag_s, averages)
