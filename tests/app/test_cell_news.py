"""What the host tells the window of a run's cells and signals, and how the window keeps it."""

from types import SimpleNamespace

import numpy as np
import pytest

from acquisition.files.signals import input_rows, output_rows, start_row
from acquisition.plan import PlannedOutput, SignalPlan
from app.gui.live.cells.history import History
from app.live.messages import event_supersedes
from app.live.neurons import relay as relaying
from app.live.neurons.activity import Activity
from app.live.neurons.choice import LiveSpot, with_spots
from app.live.neurons.news import COLUMNS, Batch, CellsKnown
from app.processes.link import Backlog

PUFF = PlannedOutput(is_analog=False, safe_level=0, is_timed=True)
SIGNALS = SignalPlan(outputs={"puff": PUFF}, inputs=("tail",), input_rate_hz=1000)


class Relayed:
    """A relay of two cells, and the history that a window would make of its news."""

    def __init__(self, monkeypatch, period_s):
        spots = [LiveSpot(y_px=10, x_px=10), LiveSpot(y_px=20, x_px=30)]
        cells = with_spots(None, spots, (1, 32, 48))
        watcher = SimpleNamespace(
            cells=cells, found_in=None, warnings=[], has_ended=False, doing="", responses=dict
        )

        def live_cells_of(experiment, show, keep_as):
            self._show = show
            return watcher

        monkeypatch.setattr(relaying, "live_cells_of", live_cells_of)
        plan = SimpleNamespace(signals=SIGNALS, frame_period_s=period_s)
        self.relay = relaying.Relay(1, SimpleNamespace(plan=plan), None)
        self.history = History(SIGNALS.inputs)
        self._period_s = period_s

    def frames(self, numbers, shift_px=0.0):
        for number in numbers:
            dff = np.float32([number, -number])
            self._show(Activity(number, number * self._period_s, dff, np.full(2, shift_px), 0))

    def batch(self):
        *others, batch = self.relay.news(0, is_running=True, is_last=True)
        for known in others:
            assert isinstance(known, CellsKnown)
            self.history.begin_cells(known.accepted)
        self.history.add(batch)
        return batch


@pytest.mark.parametrize(
    ("period_s", "columns"), [(0.01, [2, 7, 12, np.nan]), (0.1, [0, 0, 1, 1, 2, 2])]
)
def test_columns_hold_the_mean_of_their_frames_wherever_batches_end(monkeypatch, period_s, columns):
    run = Relayed(monkeypatch, period_s)
    for numbers in (range(7), range(7, 17)):
        run.frames(numbers)
        assert not run.batch().state
    np.testing.assert_array_equal(run.history.dff[: len(columns), 0], columns)


def test_skipped_frames_and_a_lost_field_are_said(monkeypatch):
    run = Relayed(monkeypatch, 0.05)
    run.frames([0, 1, 5], shift_px=np.nan)
    batch = run.batch()
    assert batch.is_warning and "3 frames were skipped" in batch.state
    assert "not recognised" in batch.state and np.isnan(run.history.dff[2:5]).all()


def test_one_sample_and_the_briefest_pulse_are_seen_in_their_place(monkeypatch):
    run = Relayed(monkeypatch, 0.05)
    volts = np.zeros(40_000, np.float32)
    volts[35_020] = 3
    run.relay.hear(start_row(0, 0, 0.0))
    run.relay.hear(output_rows("puff", [35.02, 35.021, 39.0], [1, 0, 1], [0, 0, 0]))
    for piece in np.split(volts, [35_030]):
        run.relay.hear(input_rows("tail", piece))
        run.batch()
    history = run.history
    assert history.first_column + np.nanargmax(history.inputs["tail"][:, 1]) == 700
    on = history.first_column + np.flatnonzero(history.outputs["puff"])
    assert on.tolist() == [700, *range(780, 801)]


def test_only_so_much_waits_for_a_host_or_a_window_that_does_not_look(monkeypatch):
    run = Relayed(monkeypatch, 0.1)
    run.frames(range(5000))
    assert len(run.batch().dff.columns) == COLUMNS
    waiting = Backlog(event_supersedes)
    for serial in range(200):
        waiting.put(Batch(1, serial, 0, None, {}, {}, "", False))
    assert [batch.serial for batch in waiting.take_all()] == list(range(170, 200))
