"""Each plane keeps the place at which it was taken, through jobs and in every format."""

import h5py
import numpy as np
import pytest
import tifffile
from ome_types import from_xml

import photonloom
from acquisition.files.point_table import POINTS, read_points
from tests.recordings import Taken
from tests.results import ENDINGS, counting, series_from

MOVE_UM = np.array([3.0, -7.0, 1000.0])


def steered(folder, kind, from_row):
    """Three time points of two slices and two colours, moved from that point on."""
    run = Taken(kind, times=3, slices=2, colours=2)
    path = run.write(folder / "steered.h5")
    with h5py.File(path, "r+") as file:
        points = read_points(file, [each.model_dump() for each in run.segments()])
        for name, move_um in zip(("z_um", "stage_y_um", "stage_x_um"), MOVE_UM, strict=True):
            points[name][from_row:] += move_um
        file.pop(POINTS, None)
        file[POINTS] = points
    return path


def stated_um(path):
    """By the OME-XML, as (t, z, channel, [z, y, x])."""
    if path.is_dir():
        xml = (path / "OME" / "METADATA.ome.xml").read_text(encoding="utf-8")
    else:
        xml = tifffile.tiffcomment(path)
    pixels = from_xml(xml).images[0].pixels
    places_um = [(each.position_z, each.position_y, each.position_x) for each in pixels.planes]
    return np.reshape(places_um, (pixels.size_t, pixels.size_z, pixels.size_c, 3))


@pytest.mark.parametrize(("kind", "ending"), [("ism", ".h5"), *[("transim", e) for e in ENDINGS]])
def test_a_move_within_a_stack_reaches_a_result_and_its_own_result(tmp_path, kind, ending):
    path = steered(tmp_path, kind, from_row=7)  # the last plane of the second time point
    with photonloom.open_file(path) as images:
        places_um = images.places_um
        np.testing.assert_allclose(images.moves_um, [0 * MOVE_UM, 0 * MOVE_UM, MOVE_UM])
    np.testing.assert_allclose(places_um[1, -1, -1] - places_um[0, -1, -1], MOVE_UM)
    np.testing.assert_array_equal(places_um[1, -1, 0], places_um[0, -1, 0])

    photonloom.export(path, first := tmp_path / f"first{ending}")
    photonloom.export(first, second := tmp_path / f"second{ending}", times="1:")
    with photonloom.open_file(second) as images:
        np.testing.assert_array_equal(images.places_um, places_um[1:])
    if ending != ".h5":
        np.testing.assert_allclose(stated_um(second), places_um[1:])


def test_what_never_moved_has_no_table(tmp_path):
    photonloom.export(steered(tmp_path, "ism", from_row=8), tmp_path / "early.h5", times=":2")
    with h5py.File(tmp_path / "early.h5") as file:
        assert "plane_move_um" not in file["photonloom_result"]
    with photonloom.open_file(tmp_path / "early.h5") as images:
        assert images.moves_um is None


def test_moves_follow_the_planes_and_channels_of_a_series():
    moves_um = counting((2, 3, 4, 3), float)
    series = series_from(counting((2, 3, 4, 5, 6)), moves_um=moves_um)
    between = series.resample_planes([0.5], series.read)
    np.testing.assert_allclose(between.moves_um[:, 0], moves_um[:, :2].mean(axis=1))
    joined = series.with_channels([("sum", [2, 3])], series.read)
    np.testing.assert_array_equal(joined.moves_um, moves_um[:, :, 2:3])
