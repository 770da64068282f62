import numpy as np
import pytest
import tifffile

from acquisition.errors import AcquisitionError
from reconstruction.lightsheet.directions import turned_back
from reconstruction.metrics import psnr_db
from simulators.light_sheet_damage import thin_shadows, wide_shadows
from tests.light_sheets import job_runner, needs_data, tissue
from tests.support import SHARED, call_command


@pytest.fixture
def run(tmp_path):
    return job_runner(tmp_path)


@pytest.mark.parametrize(
    ("side", "shadows", "options"),
    [
        ("left", lambda t: wide_shadows(t, 0), {}),
        ("bottom", lambda t: thin_shadows(t.shape, 1, inside=True), {}),
        ("right", lambda t: thin_shadows(t.shape, 2, inside=False, angle_deg=-8), {}),
        ("top-bottom", lambda t: thin_shadows(t.shape, 3, inside=True)[:, ::-1], {}),
        ("left", lambda t: thin_shadows(t.shape, 4, inside=False) ** -0.6, {"bright": True}),
        ("top", lambda t: thin_shadows(t.shape, 5, inside=False, wave_px=1), {"wavy": True}),
    ],
)
def test_stripes_go_and_the_scale_stays(run, side, shadows, options):
    truth = tissue((200, 260))
    striped, truth = (turned_back(image, side) for image in (truth * shadows(truth), truth))
    clean = run("destripe", striped.astype(np.uint16), light_from=side.upper(), **options)
    assert clean.dtype == np.uint16
    assert psnr_db(clean, truth) > psnr_db(striped, truth) + 5


def test_the_direction_and_two_angles_are_found(run):
    truth = tissue((200, 260))
    for seed, angle_deg in enumerate((-9, 5)):
        truth = truth * thin_shadows(truth.shape, seed, inside=False, angle_deg=angle_deg)
    run("destripe", turned_back(truth, "top"))
    assert run.found["light_from"] == "top-bottom"
    assert sorted(run.found["angles_deg"]) == pytest.approx([-9, 5], abs=0.2)


@pytest.mark.parametrize("fibre", [0, 400])
def test_a_slice_without_stripes_comes_back_with_its_fibre(run, fibre):
    image = tissue((200, 260), 1)
    image[90:93, 30:] += fibre
    clean = run("destripe", image, light_from="left")
    assert psnr_db(clean, image) > 35
    assert clean[91, 30:].mean() - clean[[85, 97], 30:].mean() > 0.85 * fibre - 20


def test_masked_blank_and_saturated_parts_are_left_alone(run, tmp_path):
    striped = (tissue((90, 120)) * thin_shadows((90, 120), 0, inside=False)).astype(np.uint16)
    stack, mask = np.stack([striped, 0 * striped, 0 * striped + 65535]), np.zeros((90, 120), "u1")
    mask[20:50, 30:70] = 255
    tifffile.imwrite(tmp_path / "mask.tif", mask)
    clean = run("destripe", stack, light_from="left", mask=tmp_path / "mask.tif")
    np.testing.assert_array_equal(clean[1:], stack[1:])
    np.testing.assert_array_equal(clean[0][mask > 0], striped[mask > 0])
    assert clean[0].mean() > 1.03 * striped.mean()


@pytest.mark.parametrize("options", [{}, {"bright": True, "angles_deg": "0,6"}])
def test_leonardos_network_removes_stripes_too(run, monkeypatch, options):
    if options:  # the plain case goes through the whole fit
        monkeypatch.setattr("reconstruction.lightsheet.leonardo.fit.STEPS", 60)
        monkeypatch.setattr("reconstruction.lightsheet.leonardo.fit._PRIOR_STEPS", 200)
    truth = tissue((40, 60))
    striped = truth * thin_shadows(truth.shape, 0, inside=False)
    clean = run("destripe", striped, light_from="left", method="leonardo", **options)
    assert psnr_db(clean, truth) > psnr_db(striped, truth) + 3


def test_a_slice_without_numbers_is_refused(run):
    with pytest.raises(AcquisitionError, match="NaN"):
        run("destripe", np.full((40, 60), np.nan))


@needs_data
def test_the_reference_case_from_the_command_line(tmp_path):
    *files, truth = (SHARED / f"light-sheet/destripe_{name}.tif" for name in ("input", "truth"))
    done = call_command("destripe", *files, "-o", tmp_path / "out.ome.tif", "--light-from", "left")
    assert done.returncode == 0, done.stderr
    assert psnr_db(tifffile.imread(tmp_path / "out.ome.tif"), tifffile.imread(truth)) > 31
