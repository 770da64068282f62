import numpy as np
import pytest

from acquisition.errors import SettingsError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Origin
from app.jobs.neurons.curation import Curation, FarApart
from tests.neuron_results import OFFSET, RESTING, drawn_mask, known_traces, write_known


@pytest.fixture
def curation(tmp_path):
    return Curation(NeuronResult(write_known(tmp_path / "traces.h5")))


def test_a_merged_trace_is_what_the_whole_cell_would_have_given(curation):
    row = curation.merge([0, 1])
    left, right = known_traces()[:2]
    whole = (12 * left.fluorescence + 8 * right.fluorescence) / 20
    resting = (12 * RESTING[0] + 8 * RESTING[1]) / 20
    expected = np.where(np.isnan(left.dff), np.nan, (whole - OFFSET) / resting - 1)
    np.testing.assert_allclose(curation.trace(row), expected, atol=1e-5)
    np.testing.assert_allclose(curation.trace(row, "fluorescence"), whole, rtol=1e-6)
    neurons = curation.neurons
    assert (row, neurons.accepted_rows, neurons.origin[row]) == (5, [2, 3, 4, 5], Origin.MERGED)
    assert (neurons.labels[0, 2:6, 3:8] == 6).all()
    assert neurons.centre_px[row].tolist() == [3.5, 5]
    assert curation.at_time(21)[row] == pytest.approx(expected[21], abs=1e-5)
    assert curation.raster(10)[row, 1] == pytest.approx(expected[20:40].mean(), abs=1e-5)


def test_an_undone_row_leaves_its_number_to_the_next(curation):
    curation.merge([0, 1])
    assert str(curation.undo()) == "merge 1+2 into 6"
    assert (len(curation.neurons), curation.is_changed) == (5, False)
    curation.redo()
    assert curation.neurons.accepted_rows == [2, 3, 4, 5]
    curation.undo()
    row = curation.add_drawn(1, drawn_mask(), known_traces()[4], snr=7)
    assert (row, curation.undone, curation.neurons.labels[1, 17, 3]) == (5, [], 6)
    np.testing.assert_array_equal(curation.trace(row), known_traces()[4].dff)


@pytest.mark.parametrize(
    ("action", "rows", "message"),
    [
        ("reject", [2, 6], "no neuron 7: it has 6"),
        ("accept", [-1], "no neuron 0"),
        ("accept", [0], "reject 6 first"),
        ("merge", [2, 2], "two different"),
        ("merge", [2, 3], "not in one plane"),
        ("merge", [0, 2], "neuron 1 is not accepted"),
    ],
)
def test_a_decision_that_cannot_be_made_changes_nothing(curation, action, rows, message):
    curation.merge([0, 1])
    with pytest.raises(SettingsError, match=message):
        getattr(curation, action)(rows)
    assert (curation.neurons.accepted_rows, len(curation.decisions)) == ([2, 3, 4, 5], 1)


@pytest.mark.parametrize(
    ("lefts_px", "is_near"),
    [([0, 2], True), ([0, 8], True), ([0, 9], False), ([0, 16, 8], True), ([0, 4, 18, 22], False)],
)
def test_parts_with_room_for_a_cell_between_them_are_merged_only_on_request(
    curation, lefts_px, is_near
):
    rows = []
    for left_px in lefts_px:
        mask = np.zeros_like(drawn_mask())
        mask[15:19, left_px : left_px + 4] = True
        rows.append(curation.add_drawn(1, mask, known_traces()[4], snr=7))
    if not is_near:
        with pytest.raises(FarApart, match="more than a cell apart"):
            curation.merge(rows)
    assert curation.merge(rows, far_apart=not is_near) == rows[-1] + 1
