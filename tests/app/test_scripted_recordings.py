"""A script chooses each point after seeing the last, and all go into one file."""

import shutil

import h5py
import numpy as np
import pytest
from scipy import ndimage

import photonloom
from acquisition.files.writer import RecordingWriter
from app.opening import open_series

WIDE = {"pixels_y": 20, "pixels_x": 28, "pixel_nm": 100}
FINE = {"pixels_y": 12, "pixels_x": 10, "pixel_nm": 40}
SHAPES = {
    "sim-ism": (WIDE, FINE),
    "sim-transim": ({"rows": 32, "binning": 4}, {"rows": 16, "binning": 4}),
    "sim-cameras": ({"rows": 40, "columns": 48}, {"rows": 16, "columns": 24}),
}


def as_stored(frame):
    """As (z, channel, y, x)."""
    if frame.plan.geometry.microscope == "ism":
        return np.moveaxis(frame.data, -1, 0)[None]
    return frame.data[:, None] if frame.plan.geometry.microscope == "transim" else frame.data[None]


@pytest.mark.parametrize("rig_name", SHAPES)
def test_each_position_has_its_own_shape_and_the_frames_that_the_script_saw(rig_name, tmp_path):
    wide, fine = SHAPES[rig_name]
    path = tmp_path / "a.h5"
    with photonloom.open_rig(rig_name) as rig, rig.recording(path) as recording:
        seen = recording.take("overview é", **wide)
        seen += recording.take("cell", stage_x_um=3, focus_um=1, z_slices=2, **fine)
        seen += recording.take(stage_x_um=-2, **wide)
        seen += recording.take("cell", stage_x_um=4, focus_um=1, z_slices=2, **fine)
    assert recording.outcome.status == "complete"
    places = [(frame.position, frame.time_point, frame.z_slice) for frame in seen]
    assert places == [(0, 0, 0), (1, 0, 0), (1, 0, 1), (2, 0, 0), (1, 1, 0), (1, 1, 1)]
    assert (np.diff([frame.time_s for frame in seen]) > 0).all()
    for frame in seen:
        images, expected = photonloom.open_file(path, position=frame.position), as_stored(frame)
        planes = slice(frame.z_slice * len(expected), (frame.z_slice + 1) * len(expected))
        np.testing.assert_array_equal(images[frame.time_point, planes], expected)
        assert images.pixel_size_um == frame.pixel_size_um
        if frame.z_slice == 0:
            assert images.times_s[frame.time_point] == pytest.approx(frame.time_s, abs=0.01)
    found = [photonloom.info(path, position=number) for number in range(3)]
    assert [each["position_name"] for each in found] == ["overview é", "cell", ""]
    assert {each["status"] for each in found} == {"complete"} and found[2]["stage_um"] == [0, -2]
    with h5py.File(path) as file:
        assert file["photonloom"].attrs["format_version"] == 2 and list(file["shapes"]) == ["1"]


def test_inputs_stay_with_their_own_points(tmp_path):
    path, volumes = tmp_path / "a.h5", SHAPES["sim-transim"][1]
    with photonloom.open_rig("sim-transim") as rig, rig.recording(path) as recording:
        for start_s in (0.02, 0.06):
            stimuli = [{"output": "stimulus", "start_s": start_s, "duration_s": 0.02}]
            recording.take(frames=10, rate_hz=100, stimuli=stimuli, **volumes)
    for position, start_s in enumerate((0.02, 0.06)):
        with open_series(path, position=position) as series:
            loopback, (given,) = series.inputs["loopback"], series.provenance.stimuli
            volts = loopback.read_stored(
                loopback.stored_at[0], loopback.stored_at[0] + loopback.counts[0]
            )
            assert np.argmax(volts > 1) / loopback.rate_hz == pytest.approx(start_s, abs=0.002)
            assert given.onsets_s[0] - series.provenance.times_s.min() == pytest.approx(start_s)


def test_a_refusal_leaves_the_recording_open_and_a_mistake_leaves_it_whole(tmp_path):
    path = tmp_path / "a.h5"
    with photonloom.open_rig("sim-ism") as rig:
        with pytest.raises(ZeroDivisionError), rig.recording(path) as recording:
            recording.take("cell", **FINE)
            for wrong, said in (WIDE, "other settings before"), ({"focus_um": 900}, "travel"):
                with pytest.raises(photonloom.SettingsError, match=said):
                    recording.take("cell", **wrong)
            recording.take("cell", **FINE)
            raise ZeroDivisionError
        with pytest.raises(photonloom.AcquisitionError, match="has ended"):
            recording.take(**FINE)
        with pytest.raises(photonloom.FileError, match="already exists"), rig.recording(path):
            pass
        with rig.recording(tmp_path / "b.h5") as nothing:
            pass
    found = photonloom.info(path)
    assert (found["status"], found["frames"], found["positions"]) == ("stopped", 2, 1)
    assert nothing.outcome.status == "stopped" and not (tmp_path / "b.h5").exists()


def test_a_crash_at_any_commit_leaves_a_file_that_recovers(tmp_path, monkeypatch):
    path, commit, copies = tmp_path / "a.h5", RecordingWriter.commit, []

    def commit_and_copy(writer, account):
        commit(writer, account)
        copies.append(shutil.copy(path, tmp_path / f"crashed {len(copies)}.h5"))

    monkeypatch.setattr(RecordingWriter, "commit", commit_and_copy)
    with photonloom.open_rig("sim-ism") as rig, rig.recording(path) as recording:
        recording.take(**FINE)
        recording.take(dwell_us=300, **WIDE)
        recording.take(**FINE)
    for copy in copies:
        found = photonloom.recover(copy)
        assert found["status"] == "interrupted"
        for position in range(found["positions"]):
            kept = np.asarray(photonloom.open_file(copy, position=position))
            whole = photonloom.open_file(path, position=position)
            np.testing.assert_array_equal(kept, whole[: len(kept)])
    assert found["positions"] == 3


@pytest.mark.parametrize(
    ("rig_name", "plane", "wide", "pan"),
    [
        ("sim-ism", 0, {"pixels_y": 30, "pixels_x": 44, "pixel_nm": 90}, {"pan_x_um": 0.4}),
        ("sim-cameras", 0, {"rows": 64, "columns": 96}, {}),
        ("sim-transim", 1, {"rows": 256, "binning": 2}, {"pan_y_um": 3}),
    ],
)
def test_the_place_of_a_pixel_brings_it_to_the_middle(
    rig_name, plane, wide, pan, edited_rig, tmp_path
):
    depth_um = 20 * plane
    bead = f"beads_um = [[{depth_um}, 0.7, -0.5]]"
    with photonloom.open_rig(edited_rig(rig_name, simulation=bead)) as rig:
        with rig.recording(tmp_path / "a.h5") as recording:
            frame, *_ = recording.take(stage_y_um=0.2, **wide, **pan)
        image = frame.image if rig_name == "sim-ism" else frame.data[plane]
        smooth = ndimage.gaussian_filter(image.astype(float), 1)
        place = frame.place_of(*np.unravel_index(smooth.argmax(), smooth.shape), plane)
    expected = {
        "stage_y_um": 0.7 - pan.get("pan_y_um", 0),
        "stage_x_um": -0.5 - pan.get("pan_x_um", 0),
    }
    assert place == pytest.approx(expected, abs=max(frame.pixel_size_um))
