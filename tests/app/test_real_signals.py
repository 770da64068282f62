"""Stimuli and inputs in whole recordings, through the NI driver over its stand-in."""

import re

import h5py
import numpy as np
import pytest

import photonloom
from acquisition.run import Run
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig, rig_text
from drivers.errors import DeviceError
from simulators.bench import Playback
from tests.support import experiment_on, wait_for

TRIGGER = "port0/line0"
REAL_DAQ = {'[daq]\ndriver = "simulated"': '[daq]\ndriver = "ni-daqmx"'}
SMALL = {
    "transim": {"laser_mw": 0, "rows": 8},
    "cameras": {"laser_mw": 0, "rows": 16, "columns": 16, "exposure_ms": 5},
}
LED_PIN = {"transim": "dev2/ao0", "cameras": "ao0"}


def examples(template):
    """Its commented-out outputs and inputs, and the same switched on."""
    text = re.search(r"(?s)# \[outputs\..*?\n\n", rig_text(template))[0]
    return text, re.sub(r"(?m)^# ", "", text) + '[inputs.light]\nchannel = "ai1"\n\n'


@pytest.fixture(params=["transim", "cameras"])
def kind(request):
    return request.param


@pytest.fixture
def parts(kind, instrument, edited_rig):
    commented, tables = examples(kind)
    if kind == "transim":
        parts = instrument("transim", {commented: tables})
    else:
        parts = instrument("transim")
        text = re.sub(r"(?ms)^\[(out|in)puts\..*?\n\n|^cables = .*?\n", "", rig_text("sim-cameras"))
        edits = {rig_text("sim-cameras"): text, **REAL_DAQ, "[optics]": f"{tables}[optics]"}
        parts.rig = edited_rig("sim-cameras", edits)
    parts.card.cables = {"ai0": "pfi12", "ai1": LED_PIN[kind]}
    return parts


def record_and_compare(parts, path, frames, settings, train):
    """Both timed outputs give that train, whose edges are then looked for in the inputs."""
    stimuli = [{"output": "stimulus", **train}, {"output": "led", "volts": 4, **train}]
    settings = {**settings, "stimuli": stimuli}
    outcome = photonloom.record(parts.rig, path, frames=frames, settings=settings)
    assert (outcome.status, outcome.reason) == ("complete", "")

    onsets_s = train["start_s"] + train["every_s"] * np.arange(train["count"])
    planned_s = np.column_stack([onsets_s, onsets_s + train["duration_s"]]).ravel()
    triggers_s = played_triggers_s(parts, frames)
    half_sample_s = 0.5 / load_rig(parts.rig).rig.daq.sample_rate_hz + 1e-9  # a plan is rounded
    with h5py.File(path) as file:
        assert file["cameras/camera1/trigger"][:].tolist() == list(range(frames))
        for output, wired in (("stimulus", "loopback"), ("led", "light")):
            signal = file["signals"][wired]
            rate_hz = signal.attrs["rate_hz"]
            edges = np.flatnonzero(np.diff(signal[:] > 2, prepend=False))
            np.testing.assert_allclose(edges, np.round(planned_s * rate_hz, 6), rtol=0, atol=1)
            logged = file["outputs"][output][:]
            np.testing.assert_allclose(logged["time_s"], planned_s, rtol=0, atol=half_sample_s)
            during = np.searchsorted(triggers_s, edges / rate_hz, side="right") - 1
            np.testing.assert_array_equal(logged["trigger"], during)
    assert parts.card.tasks == []


def played_triggers_s(parts, frames):
    """When the card raised the first camera's trigger."""
    waveforms = next(
        playback.waveforms
        for playback in reversed(parts.bench.playbacks)
        if playback.repeats == frames and playback.waveforms.digital[TRIGGER].any()
    )
    first = waveforms.digital[TRIGGER].argmax()
    return (first + waveforms.samples * np.arange(frames)) / waveforms.sample_rate_hz


def test_each_edge_is_recorded_where_it_was_planned(kind, parts, tmp_path):
    train = {"start_s": 0, "duration_s": 0.01234, "every_s": 0.0567, "count": 4}
    record_and_compare(parts, tmp_path / "a.h5", 10, SMALL[kind] | {"rate_hz": 40}, train)


def test_nothing_has_drifted_after_ten_minutes(kind, parts, tmp_path, monkeypatch):
    monkeypatch.setattr("acquisition.ring._RECORDING_RING_S", 600)  # the frames come in bursts
    read = parts.card.read_analog_f64
    skips_s = [20] * 30
    twins = []  # simulated cameras follow a simulated twin of the card, which has to keep up

    def twins_playback(*arguments):
        twins.append(Playback(*arguments))
        return twins[-1]

    def read_and_skip(*call):
        answer = read(*call)
        if skips_s:
            skip_s = skips_s.pop()
            parts.card.skip(skip_s)
            for twin in twins:
                twin.started_s -= skip_s
        return answer

    monkeypatch.setattr(parts.card, "read_analog_f64", read_and_skip)
    monkeypatch.setattr("simulators.daq.Playback", twins_playback)
    train = {"start_s": 1.23456, "duration_s": 0.05, "every_s": 2.99713, "count": 200}
    record_and_compare(parts, tmp_path / "a.h5", 300, SMALL[kind] | {"rate_hz": 0.5}, train)


def test_a_failure_during_a_pulse_leaves_every_output_safe(kind, parts, tmp_path):
    stimuli = "output=stimulus duration_s=500; output=led duration_s=500 volts=4"
    settings = SMALL[kind] | {"rate_hz": 40, "stimuli": stimuli}
    pins = ("pfi12", "pfi1", LED_PIN[kind])
    with open_microscope(load_rig(parts.rig)) as microscope:
        run = Run(experiment_on(microscope, settings, None), tmp_path / "a.h5")
        run.start()
        wait_for(lambda: run.set_output("reward", 1))
        wait_for(lambda: [parts.card.pin_v(pin) for pin in pins] == [5, 5, 4])
        parts.card.error_code = -200621
        assert run.wait(60).status == "failed"
        assert [parts.card.pin_v(pin) for pin in pins] == [0, 0, 0]


def test_the_triggers_terminal_is_never_driven_as_an_output(instrument):
    tables = '[trigger]\ndriver = "ni-daqmx"\n[outputs.puff]\nterminal = "port2/line0"\n[optics]'
    parts = instrument("transim", {"[optics]": tables})
    parts.card.leave_pin("pfi8", 5)
    clash = r"the \[trigger\] and the output 'puff' both use"
    with pytest.raises(DeviceError, match=clash), open_microscope(parts.file):
        pass
    assert parts.card.pin_v("pfi8") == 5
