"""Trials that each start on an edge, in whole recordings on the simulated card and the NI's."""

import re
import time
from contextlib import contextmanager
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

import photonloom
from acquisition.errors import SettingsError
from acquisition.progress import Light, State
from acquisition.run import Run
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig, rig_text
from simulators.daq import SimulatedDaq
from tests.support import experiment_on, wait_for

GATE = "port0/line2"
PFI8 = "/Dev1/PFI8"
EACH = {"trigger_each_trial": True}
CAMERAS = {"rows": 16, "columns": 16, "exposure_ms": 5, "rate_hz": 50}
TRANSIM = {"laser_mw": 20, "rows": 16, "binning": 4, "rate_hz": 50}
PERIOD_S = 0.02
REAL_DAQ = {'[daq]\ndriver = "simulated"': '[daq]\ndriver = "ni-daqmx"'}
REAL_TRIGGER = {'[trigger]\ndriver = "simulated"': '[trigger]\ndriver = "ni-daqmx"'}
TEMPLATE_TRIGGER = {"# [trigger]\n# driver": "[trigger]\ndriver"}
ONE_FILTER = {"filter_slot = 1": "filter_slot = 0"}
SIGNALS = (
    '[outputs.puff]\nterminal = "PFI12"\ncounter = "ctr1"\n\n[inputs.back]\nchannel = "ai0"\n\n'
)


@pytest.fixture
def wired_cameras(edited_rig):
    """Writes the simulated cameras' rig, with only one output, which is wired to an input."""
    original = rig_text("sim-cameras")
    plain = re.sub(r"(?ms)^\[(out|in)puts\..*?\n\n|^cables = .*?\n", "", original)

    def write(edits=()):
        edits = {original: plain, "[optics]": f"{SIGNALS}[optics]", **ONE_FILTER, **dict(edits)}
        return edited_rig("sim-cameras", edits, 'cables = { back = "puff" }')

    return write


@pytest.fixture
def simulated(wired_cameras):
    with open_microscope(load_rig(wired_cameras())) as microscope:
        cable = microscope.daq._bench.trigger_cable
        cable.is_scripted = True
        yield SimpleNamespace(microscope=microscope, cable=cable, send=cable.send, settings=CAMERAS)


@pytest.fixture
def ni_with_simulated_cameras(instrument, wired_cameras):
    card = instrument("transim").card
    card.cables = {"ai0": "pfi12"}
    with open_microscope(load_rig(wired_cameras(REAL_DAQ | REAL_TRIGGER))) as microscope:
        yield SimpleNamespace(
            microscope=microscope, send=lambda: card.send_edge(PFI8), settings=CAMERAS
        )


@pytest.fixture
def ni_transim(instrument):
    edits = {"# [colours.red]": f"{SIGNALS}# [colours.red]", "watchdog_s = 2": "watchdog_s = 0.5"}
    parts = instrument("transim", TEMPLATE_TRIGGER | edits)
    parts.card.cables = {"ai0": "pfi12"}
    parts.send = lambda: parts.card.send_edge(PFI8)
    parts.settings = TRANSIM
    with open_microscope(parts.file) as parts.microscope:
        yield parts


@contextmanager
def running(setup, path, frames, **settings):
    experiment = experiment_on(setup.microscope, setup.settings | EACH | settings, frames)
    run = Run(experiment, path)
    run.start()
    try:
        yield run
    finally:
        run.finish()


def wait_until_armed(run, frames_before):
    def is_armed():
        progress = run.progress()
        is_waiting = progress.state is State.WAITING and progress.light is Light.BLANKED
        return is_waiting and progress.frames == frames_before

    wait_for(is_armed, timeout_s=20)


def warnings_of(path):
    return " ".join(photonloom.info(path)["warnings"])


@pytest.mark.parametrize("name", ["simulated", "ni_with_simulated_cameras", "ni_transim"])
def test_frames_stimuli_and_inputs_begin_at_each_edge(name, request, tmp_path):
    setup, path = request.getfixturevalue(name), tmp_path / "a.h5"
    stimuli = "output=puff start_s=0.025 duration_s=0.01"
    edges_s = []
    with running(setup, path, 3, time_points=3, stimuli=stimuli) as run:
        for trial, pause_s in enumerate([0.03, 0.11, 0.0]):
            wait_until_armed(run, frames_before=3 * trial)
            run.mark(f"before {trial}")
            time.sleep(pause_s + 0.02)
            edges_s.append(setup.send())
        outcome = run.wait(60)
    assert outcome.status == "complete"
    assert not re.search("started no trial|started late", " ".join(outcome.warnings))

    with h5py.File(path) as file:
        starts = file["trial_triggers/starts"][:]
        starts_s = starts["time_s"]
        assert starts["time_point"].tolist() == [0, 1, 2]
        wrong_s = abs(starts_s - np.subtract(edges_s, edges_s[0]))
        assert (wrong_s <= starts["error_s"] + starts["error_s"][0]).all()
        assert starts["error_s"].min() < 0.001

        frames_s = np.add.outer(starts_s, PERIOD_S * np.arange(3)).ravel()
        np.testing.assert_allclose(file["cameras/camera1/time_s"], frames_s, atol=1e-9)
        onsets = file["outputs/puff"][::2]
        np.testing.assert_allclose(onsets["time_s"], starts_s + 0.025, atol=1e-9)
        assert onsets["trigger"].tolist() == [1, 4, 7]

        back = file["signals/back"]
        rises = np.flatnonzero(np.diff(back[:] > 2, prepend=False))[::2]
        assert file["signal_starts"]["time_s"].tolist() == starts_s.tolist()
        after_start = rises - file["signal_starts"]["sample"]
        np.testing.assert_allclose(after_start, 0.025 * back.attrs["rate_hz"], atol=1)

        markers = file["photonloom/markers"][:]
        assert markers["trigger"].tolist() == [-1] * 3
        assert np.searchsorted(starts_s, markers["time_s"]).tolist() == [0, 1, 2]


def test_a_long_wait_is_dark_and_is_neither_a_stall_nor_a_freeze(ni_transim, monkeypatch, tmp_path):
    monkeypatch.setattr("acquisition.flow.STALL_S", 0.6)
    card, bench = ni_transim.card, ni_transim.bench
    with running(ni_transim, tmp_path / "a.h5", 3, time_points=2) as run:
        wait_until_armed(run, frames_before=0)
        for _ in range(40):
            time.sleep(0.02)
            assert bench.light_mw(time.perf_counter()) > 0 and not card.line(GATE)
        assert run.progress().light is Light.BLANKED
        ni_transim.send()
        wait_until_armed(run, frames_before=3)
        run.stop()
        assert run.wait(5).status == "stopped"
    ni_transim.send()
    assert run.progress().light is Light.OFF and bench.light_mw(time.perf_counter()) == 0
    assert not card.line(GATE) and card.pin_v("pfi12") == 0
    assert not [task for task in card.tasks if task.rate_hz]
    summary = photonloom.info(tmp_path / "a.h5")
    assert (summary["frames"], summary["lost"]) == (3, [])


def test_the_light_is_on_from_the_edge(simulated):
    with running(simulated, None, None) as run:
        wait_until_armed(run, frames_before=0)
        simulated.send()
        wait_for(lambda: run.progress().state is State.RUNNING)
        assert run.progress().light is Light.ON


def test_slices_and_colours_follow_their_trials_edge(simulated, tmp_path):
    settings = {"time_points": 2, "z_slices": 2, "colours": "green,red"}
    with running(simulated, tmp_path / "a.h5", 1, **settings) as run:
        for trial in range(2):
            wait_until_armed(run, frames_before=4 * trial)
            simulated.send()
        assert run.wait(60).status == "complete"


def test_colours_alternate_within_each_trial(ni_with_simulated_cameras, tmp_path):
    setup = ni_with_simulated_cameras
    settings = {"time_points": 2, "colours": "green,red", "alternate_colours": True}
    with running(setup, tmp_path / "a.h5", 2, **settings) as run:
        for trial in range(2):
            wait_until_armed(run, frames_before=4 * trial)
            setup.send()
        assert run.wait(60).status == "complete"


def test_edges_during_a_trial_or_its_interval_are_counted(simulated, tmp_path):
    path = tmp_path / "a.h5"
    with running(simulated, path, 10, time_points=2, interval_s=1) as run:
        wait_until_armed(run, frames_before=0)
        first_s = simulated.send()
        wait_for(lambda: run.progress().frames > 0)
        simulated.send()
        wait_for(lambda: run.progress().state is State.WAITING)
        simulated.send()
        wait_for(lambda: simulated.cable._waiting)  # the state is the same in the interval
        assert simulated.send() - first_s > 0.99
        outcome = run.wait(60)
    assert outcome.status == "complete"
    for warnings in (" ".join(outcome.warnings), warnings_of(path)):
        assert "2 of the trigger's edges started no trial" in warnings
        assert "2 after the start of time point 0" in warnings and "late" not in warnings


@pytest.mark.parametrize(("frames", "is_known"), [(40, True), (2, False)])
def test_a_start_that_is_noticed_late_is_worked_back_or_doubted(
    simulated, monkeypatch, tmp_path, frames, is_known
):
    edges_s = []
    samples_played = SimulatedDaq.samples_played

    def held_up(daq):
        if not edges_s:
            edges_s.append(simulated.send())
            time.sleep(0.15)
        return samples_played(daq)

    monkeypatch.setattr(SimulatedDaq, "samples_played", held_up)
    with running(simulated, tmp_path / "a.h5", frames) as run:
        assert run.wait(60).status == "complete"
    with h5py.File(tmp_path / "a.h5") as file:
        (error_s,) = file["trial_triggers/starts"]["error_s"]
    assert abs(run._flow.started_s - edges_s[0]) <= error_s
    assert error_s < 0.001 if is_known else error_s > 0.05
    assert ("held up" in warnings_of(tmp_path / "a.h5")) != is_known


def test_the_built_in_rig_gives_its_own_edge(tmp_path):
    outcome = photonloom.record("sim-cameras", tmp_path / "a.h5", frames=2, settings=CAMERAS | EACH)
    assert outcome.status == "complete" and "edges" not in warnings_of(tmp_path / "a.h5")


def refusal_of(rig, **settings):
    with open_microscope(load_rig(rig)) as microscope, pytest.raises(SettingsError) as refusal:
        experiment_on(microscope, EACH | settings, 1)
    assert "trigger_each_trial" in str(refusal.value)
    return str(refusal.value)


@pytest.mark.parametrize(
    ("edits", "settings", "reason"),
    [
        ({'[trigger]\ndriver = "simulated"': ""}, {}, "has no [trigger]"),
        (REAL_DAQ, {}, "on the [daq]'s card, and it is simulated"),
        (REAL_TRIGGER, {}, "on the [daq]'s card, and it is PFI8 of Dev1"),
        ({'\ngate_line = "port0/line2"': ""}, {}, "the [laser] to wait behind a closed gate"),
        ({', gate_line = "port0/line3"': ""}, {"colours": "red"}, "the laser of 'red' to wait"),
        (
            {'[laser]\ndriver = "simulated"': '[laser]\ndriver = "sapphire"\nport = "COM3"'},
            {},
            "a simulated [daq] blocks no real beam",
        ),
        (
            {
                "[laser]": "[shutter]",
                'max_power_mw = 100\ngate_line = "port0/line2"': "",
                "laser_mw = 10": "",
            },
            {"open_shutter": True},
            "a lamp has no gate",
        ),
    ],
)
def test_a_rig_that_cannot_wait_so_is_refused(instrument, wired_cameras, edits, settings, reason):
    instrument("transim")
    assert reason in refusal_of(wired_cameras(edits), **CAMERAS, **settings)


def test_a_laser_that_ignores_its_gate_is_refused(instrument):
    parts = instrument(
        "transim", TEMPLATE_TRIGGER | {'port = "COM3"': 'gated = false\nport = "COM3"'}
    )
    assert "the gate line does not block it" in refusal_of(parts.rig, **TRANSIM)


def test_a_rig_whose_clock_is_no_daq_is_refused(edited_rig):
    original = rig_text("sim-cameras")
    free = re.sub(r"(?ms)^\[(daq\]|outputs\.|inputs\.).*?\n\n|^cables = .*?\n", "", original)
    free = re.sub(r'(, )?(gate|trigger)_line = "[^"]*"', "", free)
    for rig in ("sim-ism", edited_rig("sim-cameras", {original: free})):
        assert "needs cameras that a [daq] triggers" in refusal_of(rig)
        assert "trigger_each_trial" in load_rig(rig).rig.idle_settings


def test_a_driver_without_the_method_is_refused(monkeypatch):
    monkeypatch.delattr(SimulatedDaq, "start_on_edge")
    assert "a [daq] that an edge can start" in refusal_of("sim-cameras")
