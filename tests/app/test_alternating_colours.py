"""Two colours that take turns from frame to frame, from the gates to the file and the live view."""

import json
import shutil

import h5py
import numpy as np
import pytest

import photonloom
from acquisition.errors import SettingsError
from acquisition.run import Run
from app.opening import open_series
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from app.rigs.settings_files import for_live_view, in_first_colour
from simulators.laser import SimulatedLaser
from simulators.sensor import OFFSET_COUNTS
from tests.support import experiment_on, wait_for
from tests.watched_laser import WatchedLaser

PERIOD_S = 0.02
BOTH = {"colours": "green,red", "alternate_colours": True, "colour_mw": (4, 16), "rate_hz": 50}
SMALL = {
    "sim-transim": BOTH | {"rows": 64},
    "sim-cameras": BOTH | {"rows": 48, "columns": 80, "exposure_ms": 5},
}
EDITS = {
    "sim-transim": {"columns = 1200": "columns = 360"},
    "sim-cameras": {"filter_slot = 1": "filter_slot = 0"},
}
GATES = ("port0/line2", "port0/line3")
RED_LASER = '{ driver = "simulated", max_power_mw = 100, gate_line = "port0/line3" }'
each_kind = pytest.mark.parametrize("kind", SMALL)


@pytest.fixture
def record(edited_rig, tmp_path):
    def take(kind, frames, faults=None, simulation="", **changes):
        rig, path = edited_rig(kind, EDITS[kind], simulation), tmp_path / "pair.h5"
        settings = SMALL[kind] | changes
        return path, photonloom.record(rig, path, frames=frames, settings=settings, faults=faults)

    return take


@pytest.fixture
def lasers(monkeypatch, tmp_path):
    monkeypatch.setattr(SimulatedLaser, "set_emission", SimulatedLaser.set_emission)  # to undo it
    return WatchedLaser(tmp_path).install()


def read(path):
    """The light above the offset and the times, both as (t, colour), and the provenance."""
    with open_series(path) as series:
        t, z, *_ = series.shape
        pixels = np.array([[series.read(time, plane) for plane in range(z)] for time in range(t)])
        light = pixels.swapaxes(1, 2).reshape(t, 2, -1).mean(axis=2) - OFFSET_COUNTS
        facts = series.provenance
        return light, facts.times_s[:, 0].reshape(t, 2, -1)[..., 0], facts


@each_kind
def test_each_trigger_opens_only_its_own_gate(edited_rig, kind):
    with open_microscope(load_rig(edited_rig(kind, EDITS[kind]))) as microscope:
        alone = {"colours": "green", "colour_mw": 4, "alternate_colours": False}
        one = experiment_on(microscope, SMALL[kind] | alone, 3).first_sequencer.waveforms
        experiment = experiment_on(microscope, SMALL[kind], 3)
        no_green = experiment_on(microscope, SMALL[kind] | {"colour_mw": (0, 16)}, 3)
    two, gate = experiment.first_sequencer.waveforms, one.digital[GATES[0]]
    assert gate.any()
    assert np.array_equal(two.digital[GATES[0]], np.r_[gate, np.zeros_like(gate)])
    assert np.array_equal(two.digital[GATES[1]], np.r_[np.zeros_like(gate), gate])
    assert np.array_equal(two.digital["port0/line0"], np.tile(one.digital["port0/line0"], 2))
    for channel, volts in one.analog_v.items():
        assert np.array_equal(two.analog_v[channel], np.tile(volts, 2))
    assert (experiment.plan.frames, experiment.plan.frame_period_s) == (6, PERIOD_S)
    assert no_green.lit_lasers == {"red"} and no_green.plan.point.light
    assert not no_green.first_sequencer.waveforms.digital[GATES[0]].any()


@each_kind
@pytest.mark.parametrize("lost", [2, 3])
def test_a_lost_frame_is_blank_and_moves_no_other(record, lasers, kind, lost):
    path, outcome = record(kind, 4, {"lose-frame": lost})
    assert outcome.status == "incomplete"
    assert lasers.was_lit() and not lasers.is_lit()
    light, times_s, facts = read(path)
    expected_s = PERIOD_S * np.arange(8.0)
    expected_s[lost] = np.nan
    np.testing.assert_allclose(times_s.ravel(), expected_s, atol=1e-9)
    second_s = facts.start_times_of(facts.colour_of_channel.index(1))  # as `traces` times trials
    np.testing.assert_allclose(second_s, np.fmax(times_s[:, 1], times_s[:, 0]))
    assert light.flat[lost] == -OFFSET_COUNTS
    green, red = light[[0, 2, 3]].T
    np.testing.assert_allclose(red / green, 16 / 4, rtol=0.3)  # the indicator may be active
    colours = [(each.name, each.optics.excitation_nm, each.laser_mw) for each in facts.colours]
    assert colours == [("green", 488, 4), ("red", 561, 16)]
    assert facts.lost == (lost,) and "swapped" not in str(facts.warnings)
    np.testing.assert_allclose(np.array(facts.dark_counts, float), OFFSET_COUNTS, atol=0.5)


def test_uncertain_triggers_are_said_to_put_the_colours_in_doubt(record, short_stall):
    path, outcome = record("sim-cameras", 3, {"lose-frame": 2}, "cameras_count_triggers = false")
    for warnings in (outcome.warnings, photonloom.info(path)["warnings"]):
        assert any("green and red may be swapped" in warning for warning in warnings)


def test_the_real_card_plays_the_pairs_and_ends_with_both_gates_low(
    instrument, edited_rig, tmp_path
):
    parts = instrument("transim")
    card = {'[daq]\ndriver = "simulated"': '[daq]\ndriver = "ni-daqmx"'}
    rig, path = edited_rig("sim-cameras", EDITS["sim-cameras"] | card), tmp_path / "pair.h5"
    assert (
        photonloom.record(rig, path, frames=2, settings=SMALL["sim-cameras"]).status == "complete"
    )
    assert not any(parts.card.line(gate) for gate in GATES)
    light, *_ = read(path)
    np.testing.assert_allclose(light[:, 1] / light[:, 0], [16 / 4] * 2, rtol=0.3)


def test_a_stack_has_both_colours_at_every_slice_and_time(record):
    path, outcome = record("sim-cameras", 2, z_slices=2, time_points=2)
    assert outcome.status == "complete"
    with open_series(path) as series:
        assert series.shape[:3] == (4, 2, 4)
        assert series.channel_names[::2] == ("green, camera1", "red, camera1")
        facts = series.provenance
    assert facts.blank is None and list(facts.time_points) == [0, 1, 2, 3]
    assert list(facts.triggers) == [0, 2, 8, 10]
    np.testing.assert_allclose(facts.times_s[..., 2] - facts.times_s[..., 0], PERIOD_S)


def test_a_crash_within_a_pair_leaves_the_pairs_before(record, tmp_path):
    path, _ = record("sim-transim", 3)
    whole, *_ = read(path)
    with h5py.File(path, "r+") as file:
        file["photonloom"].attrs["status"] = "interrupted"
        for name in ("trigger", "time_s", "arrival_s", "segment"):
            file["cameras/camera2"][name].resize(5, axis=0)
    recovered = shutil.copy(path, tmp_path / "recovered.h5")
    photonloom.recover(recovered)
    photonloom.export(path, tmp_path / "export.ome.tif")
    for each in (path, recovered, tmp_path / "export.ome.tif"):
        light, times_s, facts = read(each)
        assert np.array_equal(light, whole[:2])
        np.testing.assert_allclose(times_s.ravel(), PERIOD_S * np.arange(4), atol=1e-9)
        assert [colour.laser_mw for colour in facts.colours] == [4, 16]


@pytest.mark.parametrize(("alternates", "version"), [(False, 1), (True, 2)])
def test_only_such_a_recording_has_the_newer_format(record, alternates, version):
    path, _ = record("sim-cameras", 1, alternate_colours=alternates)
    with h5py.File(path) as file:
        assert file["photonloom"].attrs["format_version"] == version
        assert ("alternates" in json.loads(file["photonloom/plan"][()])) == alternates


@pytest.mark.parametrize("faults", [{}, {"camera-error": 3}])
def test_both_lasers_go_dark_at_a_stop_or_failure(edited_rig, lasers, faults):
    rig = load_rig(edited_rig("sim-cameras", EDITS["sim-cameras"]))
    with open_microscope(rig, faults) as microscope:
        run = Run(experiment_on(microscope, SMALL["sim-cameras"], None))
        run.start()
        wait_for(lambda: run.progress().frames > 4 or run.wait(0))
        assert run.progress().laser_mw == 16
        assert run.finish().status == ("failed" if faults else "stopped")
        assert lasers.was_lit() and not lasers.is_lit()


def test_an_onlooker_gets_the_newest_frame_of_each_colour(edited_rig):
    path = edited_rig("sim-cameras", EDITS["sim-cameras"])
    with photonloom.open_rig(path) as rig, rig.run(frames=3, **SMALL["sim-cameras"]) as run:
        run.wait()
        newest = {each.source: (each.number, each.colour, each.plan.laser_mw) for each in run}
    assert newest == {"camera1, camera2, green": (4, 0, 4), "camera1, camera2, red": (5, 1, 16)}


def test_live_keeps_both_colours_and_a_calibration_only_the_first():
    assert for_live_view(BOTH)["colours"] == ["green", "red"]
    assert for_live_view(BOTH)["alternate_colours"]
    assert in_first_colour(BOTH)["colours"] == ["green"]
    assert not in_first_colour(BOTH)["alternate_colours"]


def red_laser(keys):
    laser = f"{{ max_power_mw = 100, simulated = true, {keys} }}"
    return {RED_LASER: laser, "[trigger]": "[shutter]"}


@pytest.mark.parametrize(
    ("name", "edits", "colours", "said"),
    [
        ("sim-ism", {}, "green,red", r"a \[daq\]"),
        ("sim-cameras-free", {}, "", r"a \[daq\]"),
        ("sim-transim", {}, "", "exactly two colours, not 0"),
        ("sim-transim", {}, "red", "exactly two colours, not 1"),
        ("sim-transim", {}, "red,green,red", "exactly two colours, not 3"),
        ("sim-transim", {}, "red,red", "'red' and 'red' share"),
        ("sim-transim", {f"laser = {RED_LASER}": ""}, "green,red", "'green' and 'red' share"),
        ("sim-cameras", {}, "green,red", "filter_slot 0 and 'red' has 1"),
        ("sim-cameras", {"filter_slot = 0": ""}, "green,red", "filter_slot 0 and 'red' has 1"),
        ("sim-cameras", red_laser('driver = "simulated"'), "green,red", "gate_line for 'red'"),
        *(
            ("sim-cameras", red_laser(f'gate_line = "{GATES[1]}", {keys}'), "green,red", said)
            for keys, said in [
                ('driver = "obis", port = "COM4", modulation = "none"', "`modulation` no gate"),
                ('driver = "sapphire", port = "COM4", gated = false', "`gated` no gate"),
                ('driver = "shuttered", power_mw = 10', "`driver` no gate"),
            ]
        ),
    ],
)
def test_what_cannot_alternate_is_refused_in_the_dark(
    edited_rig, lasers, tmp_path, name, edits, colours, said
):
    settings = {"alternate_colours": True, "colours": colours}
    with pytest.raises(SettingsError, match=f"^alternate_colours .*{said}"):
        photonloom.record(edited_rig(name, edits), tmp_path / "no.h5", frames=1, settings=settings)
    assert not lasers.was_lit() and not (tmp_path / "no.h5").exists()
