"""Positions of one file that differ in size, in kind, or in having anything to see."""

import numpy as np
import ome_types
import pytest
import zarr

import photonloom
from app.napari.reader import read_layers
from app.wording import describe_file, describe_result

FINE = {"pixels_y": 40, "pixels_x": 48, "pixel_nm": 50, "lifetime": False}
TAKES = {
    "overview": FINE | {"stage_x_um": 0, "pixels_y": 24, "pixel_nm": 300},
    "empty": FINE | {"stage_x_um": 1000},
    "cell <é>": FINE | {"stage_x_um": 0},
    "neighbour": FINE | {"stage_x_um": 1.5},
    "decays": FINE | {"stage_x_um": 0, "pixels_y": 12, "pixels_x": 16, "lifetime": True},
}


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    path = tmp_path_factory.mktemp("unlike") / "a.h5"
    with photonloom.open_rig("sim-flim") as rig, rig.recording(path) as recording:
        for name, settings in TAKES.items():
            recording.take(name, **settings)
    return path


@pytest.mark.parametrize("ending", [".h5", ".ome.tif", ".ome.zarr"])
def test_info_lists_them_in_the_recording_and_in_its_export(scripted, ending, tmp_path):
    out = tmp_path / f"b{ending}"
    photonloom.export(scripted, out)
    for found in map(photonloom.info, (scripted, out)):
        assert found["position_names"] == list(TAKES)
        for listed, taken in zip(found["position_list"], TAKES.values(), strict=True):
            assert listed["stage_um"] == [0, taken["stage_x_um"]]
            assert listed["shape"]["y"] == taken["pixels_y"]
        assert "neighbour; at x=1.5, y=0 µm; t=1, z=1, channel=25, y=40" in describe_file(found)
    if ending == ".h5":
        return
    is_tiff = ending == ".ome.tif"
    if is_tiff:
        ome = ome_types.from_tiff(out)
    else:
        ome = ome_types.from_xml((out / "OME/METADATA.ome.xml").read_text())
    for number, (image, (name, taken)) in enumerate(zip(ome.images, TAKES.items(), strict=True)):
        assert (image.name, image.stage_label.x) == (name, taken["stage_x_um"])
        assert image.pixels.physical_size_x == pytest.approx(taken["pixel_nm"] / 1e3, rel=0.01)
        with photonloom.open_file(scripted, number) as images:
            assert image.pixels.planes[0].delta_t == pytest.approx(images.times_s[0])
            if not is_tiff:
                stored = zarr.open_array(out / f"{number}/0")[0, :, 0]
                np.testing.assert_array_equal(stored, images[0, 0])


def test_alike_scans_share_one_set_up_and_a_coarse_one_borrows_it(scripted, tmp_path):
    out = tmp_path / "b.h5"
    found = photonloom.reconstruct(scripted, out, upsample=True, iterations=3)
    overview, *tiles, _ = found["by_position"].values()
    assert [each["calibration"] for each in (overview, *tiles)] == ["borrowed", *["data"] * 3]
    assert len({each["pitch_nm"] for each in (overview, *tiles)}) == 1
    assert [each["upsampling"] for each in (overview, *tiles)] == [1, 2, 2, 2]
    said = describe_result(out, found)
    assert "without --upsample. (At position 0.)" in said and "Position 1, 2, 3: " in said
    alone = photonloom.reconstruct(scripted, position=1, upsample=True, iterations=3)
    np.testing.assert_array_equal(alone.images, photonloom.open_file(out, 1))


@pytest.mark.usefixtures("reports_not_rendered")
@pytest.mark.parametrize(
    ("job", "options", "left_out", "kept"),
    [
        ("lifetime", {"method": "sum"}, "0, 1, 2, 3", ["decays"]),
        ("export", {"crop": "0:30,0:30"}, "0, 4", ["empty", "cell <é>", "neighbour"]),
    ],
)
def test_a_job_leaves_out_what_it_cannot_take(scripted, tmp_path, job, options, left_out, kept):
    out = tmp_path / "b.h5"
    found = getattr(photonloom, job)(scripted, out, **options)
    assert any(f"at position {left_out}, which the result lacks" in w for w in found["warnings"])
    names = [photonloom.info(out, position=number)["position_name"] for number in range(len(kept))]
    assert names == kept and photonloom.info(out)["positions"] == len(kept)


def test_napari_lays_fields_of_one_place_around_the_same_middle(scripted):
    middles_um = []
    for data, options, _ in read_layers(str(scripted)):
        field_um = np.multiply(data.shape[2:], options["scale"][2:])
        middles_um.append(options["translate"][2:] + field_um / 2)
    places_um = [(0, taken["stage_x_um"]) for taken in TAKES.values()]
    np.testing.assert_allclose(middles_um - middles_um[0], places_um, atol=1e-9)


def test_what_fits_no_position_is_still_refused(scripted, tmp_path):
    with pytest.raises(photonloom.SettingsError, match="reaches past"):
        photonloom.export(scripted, tmp_path / "b.h5", crop="0:300,0:30")
