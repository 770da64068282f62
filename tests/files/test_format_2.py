"""Stored recordings of format 2, read with h5py alone as the manual says. Never regenerate them."""

import json

import h5py
import numpy as np
import pytest

import photonloom
from tests.recordings import RELEASED


def frames_of(file):
    """The name, point, time and counts (y, x, element) of every frame, of whichever shape."""
    names = file["photonloom/position_names"].asstr()[:]
    for shape in (file, *file.get("shapes", {}).values()):
        points, log = shape["photonloom/points"][:], shape["photonloom/frames"]
        for trigger, time_s in zip(log["trigger"], log["time_s"], strict=True):
            point = points[np.searchsorted(points["first_frame"], trigger, side="right") - 1]
            yield names[point["position"]], point, time_s, shape["data"][trigger, 0].sum(axis=2)


@pytest.mark.parametrize(
    ("name", "taken"),
    [
        (
            "scripted-2.h5",
            [
                ("overview é", 0, 0, 0),
                ("cell", 0, 0, 1),
                ("cell", 0, 1, 1),
                ("cell", 1, 0, 1.5),
                ("cell", 1, 1, 1.5),
            ],
        ),
        ("continued-2.h5", [("a", 1, 0, 5), ("b", 1, 0, -7), ("a", 2, 0, 5), ("b", 2, 0, -7)]),
    ],
)
def test_h5py_and_photonloom_find_the_same_frames(name, taken):
    with h5py.File(RELEASED / name) as file:
        assert file["photonloom"].attrs["format_version"] == 2
        assert "segments" not in json.loads(file["photonloom/plan"][()])
        frames = list(frames_of(file))
    found = [(own, at["time_point"], at["z_slice"], at["stage_x_um"]) for own, at, *_ in frames]
    assert found == taken
    first_time = taken[0][1]
    for own, point, time_s, counts in frames:
        time, z = point["time_point"] - first_time, point["z_slice"]
        with photonloom.open_file(RELEASED / name, point["position"]) as images:
            assert images.metadata["position_name"] == own and counts.any()
            assert images.series.provenance.times_s[time, z, 0] == time_s
            np.testing.assert_array_equal(images[time, z], np.moveaxis(counts, -1, 0))


def test_the_continued_one_names_the_earlier():
    assert photonloom.info(RELEASED / "continued-2.h5")["continues"]["file"] == "night.h5"
