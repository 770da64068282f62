"""A killed experiment with every axis keeps its positions, names and times through every job."""

import h5py
import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from ome_zarr_models.v05.image import Image

import photonloom
from acquisition.errors import FileError
from tests.support import call_command, start_command, wait_for

# (y, x, focus)
PLACES_UM = {"Zelle ä=1": (-4, 3, 1), "Position 1": (6, -8, -1.5), "b; <c>": (11, 20, 0.25)}
SETTINGS = {
    "positions": "name='Zelle ä=1' y=-4 x=3 z=1; y=6 x=-8 z=-1,5; name='b; <c>' y=11 x=20 z=250 nm",
    "z_slices": 5,
    "z_step_um": 0.2,
    "colours": "red,green",
    "time_points": 4,
    "pixels_y": 20,
    "pixels_x": 28,
    "dwell_us": 30,
    "time_bins": 1,
}


def times_begun(path):
    try:
        return photonloom.info(path)["frames"]
    except FileError:
        return 0


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    path = tmp_path_factory.mktemp("killed") / "night.h5"
    options = [word for key, value in SETTINGS.items() for word in ("--set", f"{key}={value}")]
    with start_command("record", "sim-ism", "-o", path, *options) as process:
        try:
            wait_for(lambda: process.poll() is not None or times_begun(path) > 1)
        finally:
            process.kill()
    said = call_command("recover", path).stdout
    assert "holds 3 positions" in said and "(interrupted)" in said
    for ending in ".ome.tif", ".ome.zarr":
        photonloom.reconstruct(path, path.with_suffix(ending), method="sum")
    return path


def taken_at(path, position):
    """The time and the photons of each frame, by its (time, z, colour), read with h5py alone."""
    with h5py.File(path) as file:
        points = file["photonloom/points"][:]
        times_s = file["photonloom/frames/time_s"][:]
        assert 30 < len(times_s) < 120
        return {
            (point["time_point"], point["z_slice"], point["colour"]): (
                times_s[frame],
                file["data"][frame].sum(),
            )
            for frame, point in enumerate(points[: len(times_s)])
            if point["position"] == position
        }


def check_image(image, pixels, name, taken):
    """Of OME's description, and its pixels (t, z, colour, y, x)."""
    y_um, x_um, focus_um = PLACES_UM[name]
    assert (image.name, image.stage_label.y, image.stage_label.x) == (name, y_um, x_um)
    assert pixels.shape == (max(taken)[0] + 1, 5, 2, 20, 28)
    assert len(image.pixels.planes) == np.prod(pixels.shape[:3])
    for plane in image.pixels.planes:
        index = plane.the_t, plane.the_z, plane.the_c
        time_s, photons = taken.get(index, (None, 0))
        assert plane.delta_t == pytest.approx(time_s)
        assert plane.position_z == pytest.approx(focus_um + 0.2 * (plane.the_z - 2))
        assert pixels[index].sum() == pytest.approx(photons, rel=0.15)  # dead time is corrected


def test_another_reader_finds_each_position_in_the_tiff(killed):
    result = killed.with_suffix(".ome.tif")
    images = ome_types.from_tiff(result).images
    with tifffile.TiffFile(result) as file:
        for position, (name, image) in enumerate(zip(PLACES_UM, images, strict=True)):
            pixels = file.series[position].asarray().reshape(-1, 5, 2, 20, 28)
            check_image(image, pixels, name, taken_at(killed, position))


def test_another_reader_finds_each_position_in_the_zarr(killed):
    result = killed.with_suffix(".ome.zarr")
    root = zarr.open_group(result, mode="r")
    images = ome_types.from_xml((result / "OME" / "METADATA.ome.xml").read_bytes()).images
    for position, (name, image) in enumerate(zip(PLACES_UM, images, strict=True)):
        taken = taken_at(killed, position)
        group = root[str(position)]
        check_image(image, group["0"][:].swapaxes(1, 2), name, taken)
        (multiscale,) = Image.from_zarr(group).attributes.ome.multiscales
        _, shift = multiscale.datasets[0].coordinateTransformations
        y_um, x_um, focus_um = PLACES_UM[name]
        assert multiscale.name == name
        assert shift.translation[2:] == pytest.approx([focus_um - 0.4, y_um, x_um])
        if multiscale.axes[0].unit:  # a lone time point has no step, so only the XML times it
            assert shift.translation[0] == pytest.approx(taken[0, 0, 0][0])
