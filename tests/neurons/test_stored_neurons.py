import h5py
import numpy as np
import pytest

import photonloom
from acquisition.errors import FileError
from acquisition.files.neurons.reading import NeuronResult
from tests.neuron_results import BOXES, DARK, known_traces, write_known


def test_a_result_reads_back_as_it_was_written(tmp_path):
    result = NeuronResult(write_known(tmp_path / "Poisson zèbre.h5"))
    traces = known_traces()
    np.testing.assert_array_equal(result.traces(3), traces[3])
    np.testing.assert_array_equal(result.at_time(21), [each.dff[21] for each in traces])
    np.testing.assert_array_equal([*result.each_trace([1, 4])], [traces[1].dff, traces[4].dff])
    assert result.neurons.centre_px[2].tolist() == [13, 23]
    assert result.array("position_um")[3].tolist() == [12, 5, 2.875]
    assert result.trials.conditions == ("Lumière, 5 s",)
    assert np.flatnonzero(result.spoilt[:, 1]).tolist() == list(DARK)
    for row, box in enumerate(BOXES):
        assert (result.array("labels")[box] == row + 1).all()
    assert result.series.read(21, 1)[1, 10, 11] == traces[3].dff[21]


@pytest.mark.parametrize("times", [range(20_001), range(3000, 9000), range(20, 80)])
def test_a_raster_holds_the_means_of_equal_parts(tmp_path, times):
    result = NeuronResult(write_known(tmp_path / "long.h5", 20_001))
    dff = np.array([each.dff for each in known_traces(20_001)])[:, times]
    expected = np.nanmean(np.reshape(dff, (5, 3, -1)), axis=-1)
    # The parts of a long stretch end at the stored raster's bins, a frame or two from their places.
    tolerance = 5e-5 if len(times) > 10_000 else 1e-6
    np.testing.assert_allclose(result.raster(3, times), expected, atol=tolerance)


def test_a_result_that_was_replaced_or_is_newer_is_not_misread(tmp_path):
    path = write_known(tmp_path / "traces.h5")
    result = NeuronResult(path)
    write_known(tmp_path / "other.h5", 300).replace(path)
    with pytest.raises(FileError, match="replaced by another result"):
        result.trace(0)
    with h5py.File(path, "r+") as file:
        file.attrs["traces_version"] = 3
    with pytest.raises(FileError, match="newer Photonloom"):
        photonloom.info(path)
