"""From a recording with stimuli and inputs to a result, its curation and its NWB."""

import h5py
import numpy as np
import pytest

import photonloom
from acquisition.errors import FileError
from acquisition.files.neurons.reading import NeuronResult
from app.jobs.neurons import saving
from tests.known_signals import add_signals, pulses
from tests.neuron_results import write_known
from tests.neurons.test_handing_on import faults_in
from tests.recordings import Taken

# Points of 1 s begin at 0 and 1.5 s, with a frame every 20 ms.
TWICE = Taken("transim", times=2, repeats=50)
CHANGES = {"puff": pulses([0.1, 0.5, 0.6, 1.7, 25], 0.05), "lumière": [(0.8, 2.5), (0.9, -1)]}


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    random = np.random.default_rng(0)
    path = tmp_path_factory.mktemp("signals") / "fish.h5"
    TWICE.write(path, light=lambda frame, shape: 100 + random.poisson(50, shape))
    return add_signals(path, TWICE, CHANGES)


def with_neurons(recording, path, start_s, stop_s):
    """A result from 0 to 20 s, with known neurons and with the recording's signals."""
    with photonloom.open_file(recording) as fish:
        inputs = {name: each.between(start_s, stop_s) for name, each in fish.inputs.items()}
        stimuli = fish.series.provenance.stimuli
        return write_known(path, inputs=inputs, stimuli=stimuli)


def test_traces_keeps_the_inputs_of_its_frames_and_has_trials_at_the_stimuli(recording, tmp_path):
    out = tmp_path / "traces.h5"
    photonloom.traces(recording, out, times="20:80", still=True, offset=100)
    trials = NeuronResult(out).trials
    assert trials.conditions == ("lumière 2.5 V", "puff")
    assert trials.onset_s[-2:].tolist() == [0.5, 1.7]
    with h5py.File(out) as file:
        assert file["signals"].attrs["format_version"] == 1
        assert file["signal_starts"][:].tolist() == [(0, 0, 0.4), (1, 600, 1.5)]
        expected_s = np.r_[400:1000, 1500:2100] / 1000
        np.testing.assert_allclose(file["signals/clock"], expected_s, atol=1e-6)
    with photonloom.open_file(out) as result:
        np.testing.assert_allclose(result.inputs["tail"].times_s, expected_s)
    with h5py.File(out, "r+") as file:
        file["signals"].attrs["format_version"] = 2
    with pytest.raises(FileError, match="please upgrade"):
        photonloom.info(out)


def test_curation_keeps_them_in_place_and_in_a_copy(recording, tmp_path, monkeypatch):
    monkeypatch.setattr(saving, "update_companions", lambda *given: [])
    path = with_neurons(recording, tmp_path / "traces.h5", 0, 2)
    before = NeuronResult(path).series
    volts = before.inputs["tail"].volts
    photonloom.curate(path, merge="1+2")
    photonloom.curate(path, reject=3, out=tmp_path / "copy.h5")
    for after in (before, NeuronResult(path).series, NeuronResult(tmp_path / "copy.h5").series):
        np.testing.assert_array_equal(after.inputs["tail"].volts, volts)
        assert after.provenance.stimuli == before.provenance.stimuli != ()


@pytest.mark.parametrize(("stop_s", "samples"), [(1, 750), (2, 1250)], ids=["even", "with a gap"])
def test_nwb_has_stimuli_as_intervals_and_inputs_as_series(recording, tmp_path, stop_s, samples):
    import pynwb

    out = tmp_path / "fish.nwb"
    photonloom.neurons(with_neurons(recording, tmp_path / "traces.h5", 0.25, stop_s), out)
    assert faults_in(out, "CRITICAL") == []
    with pynwb.NWBHDF5IO(out) as reader:
        nwb = reader.read()
        stimuli = nwb.intervals["stimuli"].to_dataframe()
        assert stimuli.condition.tolist() == ["puff", "puff", "lumière 2.5 V", "puff"]
        assert stimuli.pulses.tolist() == [1, 2, 1, 1]
        np.testing.assert_array_equal(stimuli.volts, [np.nan, np.nan, 2.5, np.nan])
        np.testing.assert_allclose(stimuli.start_time, [0.1, 0.5, 0.8, 1.7])
        np.testing.assert_allclose(stimuli.duration, [0.05, 0.15, 0.1, 0.05])
        np.testing.assert_allclose(stimuli.stop_time, stimuli.start_time + stimuli.duration)
        clock, tail = nwb.acquisition["clock"], nwb.acquisition["tail"]
        assert (clock.unit, len(clock.data)) == ("volts", samples)
        np.testing.assert_allclose(clock.data[:], tail.get_timestamps()[:], atol=1e-6)
