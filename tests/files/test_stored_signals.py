import json
import time

import h5py
import numpy as np
import pytest

import photonloom
from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.events import Event
from app.jobs.neurons.events import events_of
from app.jobs.neurons.options import TraceOptions
from app.jobs.neurons.retiming import retimed
from app.opening import open_series
from app.viewing.playing import markers_by_time
from app.wording import describe_file
from reconstruction.neurons.stretches import stretches_of
from reconstruction.neurons.timeline import Timeline
from tests.known_signals import add_signals, pulses
from tests.recordings import RELEASED, Taken

# Points of 1 s begin at 0 and 1.5 s, with a frame every 20 ms.
TWICE = Taken("transim", times=2, repeats=50)
CHANGES = {
    "puff": pulses([0.1, 0.35, 0.7, 1.6], 0.05),
    "lumière": [(0.2, 2.5), (0.3, 0), (0.5, -1), (1.7, 2.5), (1.8, -1)],
}


def recorded(folder, taken, changes):
    return add_signals(taken.write(folder / "fish.h5"), taken, changes)


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    return recorded(tmp_path_factory.mktemp("signals"), TWICE, CHANGES)


def test_close_pulses_are_one_stimulus_and_levels_are_conditions(twice):
    with photonloom.open_file(twice) as fish:
        assert set(fish.stimuli) == {"puff", "lumière 0 V", "lumière 2.5 V"}
        puff, bright = fish.stimuli["puff"], fish.stimuli["lumière 2.5 V"]
        assert (puff.onsets_s, puff.durations_s) == ((0.1, 0.7, 1.6), (0.3, 0.05, 0.05))
        assert (puff.pulses, puff.triggers, puff.volts) == ((2, 1, 1), (5, 35, 55), None)
        assert (bright.onsets_s, bright.durations_s, bright.volts) == ((0.2, 1.7), (0.1, 0.1), 2.5)
        shown = markers_by_time(fish.series)
    assert [shown[frame] for frame in (5, 15, 35, 55)] == ["puff", "lumière 0 V", "puff", "puff"]


def test_inputs_come_with_their_times(twice):
    with photonloom.open_file(twice) as fish:
        clock = fish.inputs["clock"]
        assert (clock.rate_hz, clock.samples) == (1000, 2000)
        np.testing.assert_allclose(clock.volts, clock.times_s, atol=1e-6)
        part = clock.between(0.998, 1.502)
        np.testing.assert_allclose([part.volts, part.times_s], [[0.998, 0.999, 1.5, 1.501]] * 2)
        assert clock.between(1.1, 1.2).volts.size == clock.between(2, 1).times_s.size == 0
    with pytest.raises(FileError, match="has been closed"):
        clock.read(0, 1)


def test_each_position_has_the_signals_of_its_own_points(tmp_path):
    taken = Taken("transim", times=2, positions=2, repeats=5)
    path = recorded(tmp_path, taken, {"puff": pulses([0.02, 1.52, 4.54], 0.01)})
    with photonloom.open_file(path, 1) as second:
        assert second.stimuli["puff"].onsets_s == (1.52, 4.54)
        clock = second.inputs["clock"]
        np.testing.assert_allclose(clock.volts[[0, 99, 100, -1]], [1.5, 1.599, 4.5, 4.599])
        np.testing.assert_allclose(clock.volts, clock.times_s, atol=1e-6)


def test_a_killed_recording_ends_its_pulse_and_its_inputs_where_it_ends(tmp_path):
    taken = Taken("transim", times=2, repeats=10, stop=15, ending=Status.INTERRUPTED)
    path = recorded(tmp_path, taken, {"puff": [(1.54, 1)]})
    with h5py.File(path, "r+") as file:
        file["signals/tail"].resize(150, axis=0)
    with photonloom.open_file(path) as killed:
        assert killed.stimuli["puff"].durations_s == (0.06,)
        assert [len(each.volts) for each in killed.inputs.values()] == [150, 150]


def test_a_recording_is_read_while_it_is_written_and_warns_of_a_cut_pulse(tmp_path):
    path = tmp_path / "growing.h5"
    stimuli = "output=stimulus start_s=0.1 duration_s=100"
    with (
        photonloom.open_rig("sim-transim") as rig,
        rig.run(path, frames=3000, rows=64, stimuli=stimuli),
    ):
        deadline_s = time.monotonic() + 60
        while photonloom.info(path)["inputs"][0]["samples"] < 2000:
            assert time.monotonic() < deadline_s
            time.sleep(0.05)
        with photonloom.open_file(path) as growing:
            time.sleep(0.5)  # for a further commit
            loopback = growing.inputs["loopback"]
            assert loopback.times_s[loopback.volts > 2.5][0] == pytest.approx(0.1, abs=2e-4)
            assert growing.stimuli["stimulus"].onsets_s == pytest.approx([0.1], abs=1e-5)
            assert any("cuts the last pulse of 'stimulus'" in each for each in growing.warnings)


@pytest.mark.parametrize("group", ["signals", "outputs"])
def test_a_newer_format_is_refused(tmp_path, group):
    path = recorded(tmp_path, Taken("transim"), {})
    with h5py.File(path, "r+") as file:
        file[group].attrs["format_version"] = 2
    with pytest.raises(FileError, match=r"stimuli in format 2.*please upgrade$"):
        photonloom.info(path)


def test_info_lists_them_and_says_nothing_of_a_file_that_has_none(twice):
    summary = json.loads(json.dumps(photonloom.info(twice)))
    assert [each["count"] for each in summary["stimuli"] if each["name"] == "puff"] == [3]
    assert "name=tail, unit=V, rate_hz=1000, samples=2000, first_s=0" in describe_file(summary)
    earlier = photonloom.info(RELEASED / "transim-1.h5")
    assert earlier["stimuli"] == earlier["inputs"] == []
    assert "\nstimul" not in describe_file(earlier) and "\ninput" not in describe_file(earlier)


def test_info_stays_short_for_many_stimuli(tmp_path):
    path = recorded(tmp_path, Taken("transim"), {"puff": pulses(np.arange(100_000) / 2, 0.1)})
    summary = photonloom.info(path)
    assert summary["stimuli"][0]["count"] == 100_000
    assert len(json.dumps(summary)) < 5000


@pytest.mark.parametrize("name", ["part.h5", "part.ome.tif", "part.ome.zarr"])
def test_exports_inherit_the_stimuli(twice, tmp_path, name):
    photonloom.export(twice, tmp_path / name, times="4:7")
    with photonloom.open_file(twice) as fish, photonloom.open_file(tmp_path / name) as part:
        assert part.stimuli == fish.stimuli
        assert markers_by_time(part.series) == {1: "puff"}


def test_trials_are_around_stimuli_and_not_the_starts_of_stretches(twice):
    with open_series(twice) as series:
        times_s = series.provenance.start_times_s
        marked = [Event(trigger=frame, time_s=0, text="puff") for frame in (1, 2)]
        facts = series.with_facts(markers=marked).provenance
    timeline = Timeline(stretches_of(times_s), times_s)
    assert events_of(TraceOptions(), facts, timeline) == {
        "puff": [0.1, 0.7, 1.6],
        "lumière 0 V": [0.3],
        "lumière 2.5 V": [0.2, 1.7],
        "puff (marker)": [0.02, 0.04],
    }
    assert list(events_of(TraceOptions(marker="lumière 0 V"), facts, timeline)) == ["lumière 0 V"]


def test_on_a_given_rate_signals_stay_with_their_frames(twice):
    with open_series(twice) as series:
        slower = retimed(series, np.arange(100) / 10)
        puff = next(given for given in slower.provenance.stimuli if given.name == "puff")
        assert puff.onsets_s == pytest.approx([0.5, 3.5, 5.5])
        assert puff.durations_s == pytest.approx([1.5, 0.25, 0.25])
        assert slower.inputs["clock"].between(5.5, 6).volts[0] == pytest.approx(1.6)
