"""Live cells and rules in whole runs of the simulated animal."""

import shutil
import time
from pathlib import Path

import h5py
import numpy as np
import pytest

import photonloom
from acquisition.errors import AcquisitionError
from acquisition.signals.loop import Loop
from acquisition.signals.rules import Rule
from app.cli.terminal import parse_pairs
from app.live.neurons.choice import Field, field_in
from app.live.neurons.finding import Finder, bins_in
from app.rigs.files import load_rig
from benchmarks.neuron_scores import correlations
from reconstruction.neurons.live.reading import VolumeReader
from tests.neurons.movies import SHAPE, counts, firing, photons, rows_of_cells

SMALL = {"rows": 128, "rate_hz": 25}
PULSES = "output=stimulus start_s=0.8 duration_s=0.05 every_s=1.2"
SPOT = "plane=1 y_px=30 x_px=90"


def recorded(path, frames, **settings):
    return photonloom.record("sim-transim", path, frames=frames, settings=SMALL | settings)


@pytest.fixture(scope="module")
def cells(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cells")
    recorded(folder / "first.h5", 100, stimuli=PULSES)
    return photonloom.traces(folder / "first.h5", folder / "cells.h5").path


def test_live_traces_are_those_of_traces_and_a_script_acts_on_them(cells, tmp_path):
    path = tmp_path / "a.h5"
    with (
        photonloom.open_rig("sim-transim") as rig,
        rig.run(path, frames=100, live_cells=cells, stimuli=PULSES, **SMALL) as run,
    ):
        seen = []
        for activity in run.activity():
            seen.append(activity)
            if len(seen) == 5:
                assert run.set_output("feedback", 1, 0.05, cause=activity)
    assert run.responses()["stimulus"].trials == 3
    offline = photonloom.traces(path, cells=cells).datasets["dff"]
    with h5py.File(path) as file:
        frames, live = file["live/trigger"][:], file["live/dff"][:].T
        (action,) = file["actions"][:]
    assert frames.tolist() == [activity.number for activity in seen]
    np.testing.assert_array_equal(live.T, [activity.dff for activity in seen])
    assert np.median(correlations(live, offline[:, frames])) > 0.95
    assert action["cause"].decode() == f"frame {seen[4].number}"
    assert 0 < action["delay_s"] < action["time_s"] - seen[4].time_s


def test_rules_pulse_when_their_input_or_cell_passes_its_level(tmp_path):
    rules = "input=loopback above=2.5 output=feedback duration_s=0.03 rest_s=0.3"
    stimuli = "output=stimulus start_s=0.1 duration_s=0.05 every_s=0.25"
    recorded(tmp_path / "a.h5", 25, stimuli=stimuli, rules=rules)
    with h5py.File(tmp_path / "a.h5") as file:
        actions, changes = file["actions"][:], file["outputs/feedback"][:]
    assert actions["time_s"] - actions["delay_s"] == pytest.approx([0.1, 0.6], abs=0.03)
    assert actions["value"] == pytest.approx([5, 5], abs=0.05)
    assert changes["level"].tolist() == [1, 0, 1, 0]

    rules = "cells=1 above=0.002 output=feedback duration_s=0.01"
    recorded(tmp_path / "b.h5", 40, live_spots=SPOT, rules=rules)
    with h5py.File(tmp_path / "b.h5") as file:
        action, dff = file["actions"][0], file["live/dff"][:, 0]
    assert action["cause"] == b"rule 1" and action["value"] == dff[dff > 0.002][0]


@pytest.mark.parametrize(
    ("level", "values", "acts_at"),
    [
        ({"above": 1}, [2, 2, 0, 2, 2, 2, 2, 2], [3]),
        ({"above": 1}, [0, 2, 0, 2, 0, 2, 0, 2], [1, 5]),
        ({"above": 1}, [0, 2, 2, 2, 2, np.nan, 2, 2], [1]),
        ({"below": -1}, [0, 2, 0, -2, 0, 0, 0, -2], [3, 7]),
    ],
)
def test_a_rule_acts_on_passing_and_not_while_it_rests(level, values, acts_at):
    acted = []
    rule = Rule(cells=(1, 3), output="feedback", duration_s=1, rest_s=2, **level)
    rig = load_rig("sim-transim").rig
    loop = Loop([rule], rig, (), lambda *given: acted.append(given[-1].known_s) or True)
    for time_s, value in enumerate(values):
        loop.take_cells(np.array([2 * value, 99, 0]), time_s)
    assert acted == acts_at


def test_cells_that_are_slow_or_fail_cost_the_recording_nothing(tmp_path, monkeypatch):
    read = VolumeReader.read
    calls = []

    def slow_and_then_broken(reader, planes):
        calls.append(time.sleep(0.5 * (len(calls) == 0)))
        return read(reader, planes) if len(calls) < 4 else 1 / 0

    monkeypatch.setattr(VolumeReader, "read", slow_and_then_broken)
    outcome = recorded(tmp_path / "a.h5", 50, live_spots=SPOT)
    assert outcome.status == "complete"
    assert "read out no further" in outcome.warnings[0] and "fell behind" in outcome.warnings[1]


def test_the_cells_of_another_field_give_nothing_and_no_rule_acts(cells, tmp_path):
    rules = "cells=1 above=0 output=feedback duration_s=0.01"
    outcome = recorded(tmp_path / "a.h5", 15, live_cells=cells, rules=rules, stage_y_um=250)
    assert "did not show the field" in outcome.warnings[0]
    with h5py.File(tmp_path / "a.h5") as file:
        assert np.isnan(file["live/dff"][:]).all() and not len(file["actions"])


@pytest.mark.parametrize("rate_hz", [8, 12, 25, 50, 100, 200])
def test_the_shortest_search_has_enough_bins_to_find_cells(rate_hz):
    assert 40 <= bins_in(5, 1 / rate_hz) < 80


def test_cells_are_found_in_the_first_seconds():
    finder = Finder((1, *SHAPE), period_s=0.1, duration_s=20)
    frames = iter(counts(photons(firing())))
    deadline_s = time.monotonic() + 60
    field = None
    while not isinstance(field, Field) and time.monotonic() < deadline_s:
        field = finder.take([next(frames, None)])
        time.sleep(0.001)
    finder.close()
    assert len(rows_of_cells(field.neurons.centre_px)) == len(field.neurons)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"live_cells": "missing.h5"}, "missing.h5"),
        ({"live_cells": "CELLS", "rows": 64}, "is of a field"),
        ({"live_cells": "CELLS", "z_slices": 2}, "one slice and colour"),
        ({"live_cells": "Find"}, "would end before"),
        ({"live_spots": "plane=6 y_px=3 x_px=3"}, "outside the field"),
        ({"rules": "cells=1 above=1 output=feedback duration_s=1"}, "set live_cells"),
        ({"rules": "cells=2 above=1 output=feedback duration_s=1", "live_spots": SPOT}, "cell 2"),
        ({"rules": "input=tial above=1 output=feedback duration_s=1"}, "did you mean 'tail'"),
        ({"rules": "input=tail output=feedback duration_s=1"}, "above or below"),
        ({"rules": "input=tail above=500 output=feedback duration_s=1"}, "never passes 500 V"),
        ({"rules": "input=tail above=1 output=stimulus duration_s=1", "stimuli": PULSES}, "timed"),
    ],
)
def test_what_cannot_work_is_refused_with_no_file_left(cells, tmp_path, settings, message):
    settings = {key: cells if value == "CELLS" else value for key, value in settings.items()}
    with pytest.raises(AcquisitionError, match=message):
        recorded(tmp_path / "a.h5", 5, **settings)
    assert not list(tmp_path.iterdir())


def test_a_rule_does_not_cut_short_the_pulse_of_another_and_both_are_stored(tmp_path):
    rules = (
        "input=loopback above=2 output=feedback duration_s=0.6;"
        "input=loopback below=2 output=feedback duration_s=0.02"
    )
    stimuli = "output=stimulus start_s=0.05 duration_s=0.1"
    recorded(tmp_path / "a.h5", 25, stimuli=stimuli, rules=rules)
    with h5py.File(tmp_path / "a.h5") as file:
        assert file["actions"]["cause"].tolist() == [b"rule 1", b"rule 2"]
        on_s, off_s = file["outputs/feedback"]["time_s"]
    assert off_s - on_s > 0.55


@pytest.mark.parametrize(("start_s", "actions"), [(0, 0), (0.05, 3)])
def test_a_rule_treats_every_time_point_alike(tmp_path, start_s, actions):
    rules = "input=loopback above=2 output=feedback duration_s=10 rest_s=0"
    stimuli = f"output=stimulus start_s={start_s} duration_s=0.05"
    recorded(tmp_path / "a.h5", 10, stimuli=stimuli, rules=rules, time_points=3)
    with h5py.File(tmp_path / "a.h5") as file:
        assert len(file["actions"]) == actions


def test_a_rule_on_a_rejected_cell_is_told_so(cells, tmp_path):
    curated = shutil.copy(cells, tmp_path / "curated.h5")
    photonloom.curate(curated, reject=[1])
    rules = "cells=1,2 above=1 output=feedback duration_s=1"
    with pytest.raises(AcquisitionError, match="cell 1 was rejected"):
        recorded(tmp_path / "a.h5", 5, live_cells=curated, rules=rules)


def test_the_animal_does_not_repeat_its_own_firing_in_every_trial(cells, tmp_path):
    stimuli = "output=stimulus start_s=0.7 duration_s=0.05"
    recorded(tmp_path / "a.h5", 20, stimuli=stimuli, time_points=2)
    light = photonloom.traces(tmp_path / "a.h5", cells=cells).datasets["fluorescence"]
    first, second = (
        (light[:, start : start + 15] - light[:, [start]]).ravel() for start in (0, 20)
    )
    assert np.corrcoef(first, second)[0, 1] < 0.5


def test_none_takes_away_what_an_earlier_recording_had():
    names = ("stimuli", "rules", "live_cells", "live_spots")
    settings = load_rig("sim-transim").rig.settings_with(dict.fromkeys(names, "None"))
    assert not any(getattr(settings, name) for name in names)


def test_a_second_set_does_not_silently_drop_a_train():
    with pytest.raises(AcquisitionError, match="stimuli twice"):
        parse_pairs("--set", [f"stimuli={PULSES}", f"stimuli={PULSES}"])


def test_spots_do_not_hide_that_no_cell_was_found(cells, tmp_path, monkeypatch):
    curated = Path(shutil.copy(cells, tmp_path / "curated.h5"))
    shape = (6, 64, 200)
    photonloom.curate(curated, reject=range(1, len(field_in(curated, shape).neurons) + 1))
    monkeypatch.setattr(Finder, "take", lambda *_: field_in(curated, shape))
    monkeypatch.setattr("app.live.neurons.watcher._check_time_to_find", lambda *_: None)
    outcome = recorded(tmp_path / "a.h5", 10, live_cells="find", live_spots=SPOT)
    assert "No live cell was found" in outcome.warnings[0]
