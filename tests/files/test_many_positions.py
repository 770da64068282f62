"""Nothing that a position carries grows with the rest of the file."""

import h5py
import numpy as np
import pytest

import photonloom
from acquisition.accounting import Account, Outcome, Status
from acquisition.files.point_table import point_row
from acquisition.files.writer import RecordingWriter
from acquisition.flow import Start
from acquisition.ring import Stamp
from app import hdf5_files
from app.napari.reader import read_layers
from app.opening import axis_hints, open_positions
from app.wording import describe_file, describe_result
from tests.long_recordings import HELD, write_long
from tests.recordings import RELEASED, Taken

SCAN = RELEASED / "ism-1.h5"


def test_info_describes_a_few_of_thousands_and_names_them_all(tmp_path):
    path = write_long(tmp_path / "a.h5", SCAN, positions=3000)
    found = photonloom.info(path, position=1234)
    assert found["position_names"].index("cell 2999") == 2999
    assert [each["position"] for each in found["position_list"]] == list(range(1234, 1254))
    said = describe_file(found)
    assert "cell 1234; at x=34, y=12 µm" in said and "and 2980 more" in said
    assert len(said.splitlines()) < 70


def test_corrections_are_summed_up_and_a_result_keeps_few(tmp_path):
    path = write_long(tmp_path / "a.h5", SCAN, positions=2, times=1500, held=True)
    photonloom.export(path, tmp_path / "b.h5", times="0:1")
    for file, listed in ((path, 1000), (tmp_path / "b.h5", 10)):
        found = photonloom.info(file, position=1)
        summed = [(each["setting"], each["count"], each["last"]) for each in found["corrections"]]
        assert summed == [(setting, 1500, pytest.approx(14.99)) for setting in HELD]
        assert len(found["changes"]) == len(HELD) * listed
        assert found["changes"][-1]["value"] == pytest.approx(14.99)
        said = describe_file(found)
        assert said.count("holding:") == len(HELD) and "change:" not in said


@pytest.mark.parametrize(("markers", "kept"), [(3, [0, 149, 299]), (300, [6, 7, 8])])
def test_markers_are_repeated_only_while_they_are_few(tmp_path, markers, kept):
    path = write_long(tmp_path / "a.h5", SCAN, positions=300, markers=markers)
    assert [each["trigger"] for each in photonloom.info(path, position=7)["markers"]] == kept


def test_so_are_lost_frames_whose_warning_stays_that_of_the_file(tmp_path):
    run = Taken("transim", times=60, positions=2, lost=frozenset(range(2, 110)))
    found = photonloom.info(run.write(tmp_path / "a.h5"), position=1)
    assert found["lost"] == list(range(3, 110, 2))
    assert any("108 frames were lost" in sentence for sentence in found["warnings"])


def test_napari_is_not_given_thousands_of_layers(tmp_path):
    path = write_long(tmp_path / "a.h5", SCAN, positions=1000)
    with pytest.warns(UserWarning, match="first 400 of the 1000"):
        assert len(read_layers(str(path))) == 400


def test_a_message_has_no_line_for_each_position(tmp_path):
    own = {number: {"remarks": f"Found {number}."} for number in range(500)}
    answer = {"simulated": False, "warnings": ["a"] * 500, "by_position": own}
    assert len(describe_result(tmp_path / "b.h5", answer).splitlines()) < 50


def test_a_kill_during_the_first_frame_of_a_new_shape_is_one_warning(tmp_path):
    run = Taken("transim", positions=2)
    path, plan = run.write(tmp_path / "a.h5"), run.plan()
    begun = RecordingWriter(tmp_path / "shape.h5", plan)
    point = plan.point.model_copy(update={"position": 2})
    begun.add_rows(point_row(Start(2, point, 9.0), 0, 0, 1.0, 0.0))
    begun.finish(Outcome(Status.INTERRUPTED))
    with h5py.File(path, "r+") as file, h5py.File(tmp_path / "shape.h5") as shape:
        shape.copy("/", file, "shapes/1")
        file["photonloom"].attrs["status"] = "interrupted"
        file["photonloom/position_names"].resize((3,))
    found = photonloom.export(path, tmp_path / "b.h5")
    assert found["warnings"] == [
        "a.h5: The recording was interrupted, so its end is missing. "
        "It has only 2 of the experiment's 3 positions."
    ]


def test_a_growing_recording_is_opened_once_for_all_positions(tmp_path, monkeypatch):
    plan = Taken("transim", positions=30).plan()
    writer = RecordingWriter(tmp_path / "a.h5", plan, Taken("transim", positions=30).segments())
    for frame in range(20):
        for stream in plan.geometry.streams:
            block = np.full(stream.block_shape, frame, np.uint16)
            writer.append(stream.name, Stamp(0, frame, 0.0, frame, frame), block, hurry=False)
    writer.commit(Account(clocked=20))
    openings, opened = [], hdf5_files.opened
    monkeypatch.setattr(hdf5_files, "opened", lambda *given: openings.append(1) or opened(*given))
    with open_positions(tmp_path / "a.h5", axis_hints()) as series_at:
        assert [series_at(each).read(0, 0).max() for each in range(20)] == list(range(20))
        (warning,) = series_at(19).provenance.warnings
    writer.finish(Outcome(Status.STOPPED))
    assert "still going on" in warning and "20 of the experiment's 30" in warning
    assert len(openings) == 1
