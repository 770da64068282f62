import json

import numpy as np
import pytest
import tifffile
from scipy import ndimage, special
from scipy.spatial.transform import Rotation

from acquisition.errors import AcquisitionError
from reconstruction.lightsheet.cuts import SIDES
from reconstruction.lightsheet.directions import lit_from_left, turned_back
from reconstruction.metrics import information_content, psnr_db
from simulators.light_sheet_damage import thin_shadows, two_views
from tests.light_sheets import job_runner, needs_data, tissue
from tests.support import SHARED, call_command


@pytest.fixture
def run(tmp_path):
    return job_runner(tmp_path)


@pytest.mark.parametrize("side", SIDES)
def test_fusion_finds_the_cut_through_noise_and_a_ghost(run, tmp_path, side):
    truth = tissue((6, 160, 300))
    *views, boundary = two_views(truth)
    run("fuse", *(turned_back(view, side) for view in views))
    assert run.found["light_from"] == side
    views = np.pad(views, ((0, 0), (0, 0), (0, 0), (0, 200)))
    views[0, ..., 320:] = truth[..., :180]  # refracted, beyond the sample
    left, right = np.random.default_rng(0).poisson(views.clip(0) + 100).astype(np.uint16)
    fused = run("fuse", turned_back(left, side), turned_back(right, side), light_from=side)
    fused, ideal = (
        lit_from_left(fused, side),
        np.where(np.arange(500) < boundary[..., None], left, right),
    )
    assert fused[..., 310:].max() < 170
    assert psnr_db(fused[..., :300], truth + 100) > psnr_db(ideal[..., :300], truth + 100) - 0.3
    assert information_content(fused[2, :, :290]) > 1.2 * information_content(right[2, :, :290])
    if side == "left":
        assert abs(tifffile.imread(tmp_path / "out_boundary.tif") - boundary).mean() < 6


def test_four_views_are_registered_fused_and_destriped(run, tmp_path):
    truth, voxel_um = tissue((32, 96, 128)), np.array([2.0, 1, 1])
    near = special.expit((15 - np.arange(32)) / 2)[:, None, None]
    blurred = ndimage.gaussian_filter(truth, (0, 2.5, 2.5))
    front, back = blurred + near * (truth - blurred), truth + near * (blurred - truth)
    matrix, scale = np.eye(4), np.diag([*voxel_um, 1])
    matrix[:3, :3] = Rotation.from_rotvec([3, 1, -1], degrees=True).as_matrix() * [1.01, 0.98, 1.02]
    matrix[:3, 3] = (1.5, 7, -8)
    back = ndimage.affine_transform(
        back, np.linalg.inv(matrix @ scale) @ scale, order=1, mode="nearest"
    )
    back = back[::-1, :, ::-1]
    options = {"flip": "xz", "voxel_um": "2,1,1"}
    inner = np.s_[3:-3, 12:-12, 12:-12]

    fused = run("fuse", front, back, along="detection", reduce=2, **options)
    found = np.array(json.loads((tmp_path / "out_registration.json").read_text())["matrix"])
    corners = np.vstack([np.indices((2, 2, 2)).reshape(3, -1) * [[62], [95], [127]], np.ones(8)])
    assert np.linalg.norm(((found - matrix) @ corners)[:3].T / voxel_um, axis=1).max() < 0.5
    assert psnr_db(fused[inner], truth[inner]) > psnr_db(front[inner], truth[inner]) + 4

    saved = (tmp_path / "out_registration.json").rename(tmp_path / "saved.json")
    stripes = thin_shadows(truth.shape[1:], 0, inside=False).astype(np.float32)
    views = [*two_views(front * stripes, 8)[:2], *two_views(back, 8)[:2]]
    plain = run("fuse", *views, reduce=2, **options)
    found = np.array(run.found["registration"]["matrix"])
    misses_voxels = np.linalg.norm(((found - matrix) @ corners)[:3].T / voxel_um, axis=1)
    assert misses_voxels.max() < 1.3  # only the front has stripes
    clean = run("fuse", *views, registration=saved, destripe=True)
    assert psnr_db(clean[inner], truth[inner]) > psnr_db(plain[inner], truth[inner]) + 3


def test_blank_views_fuse_and_mismatched_ones_are_refused(run):
    stack = tissue((5, 40, 60)).astype(np.uint16)
    stack[1], stack[3] = 0, 65535
    np.testing.assert_array_equal(run("fuse", stack, stack, light_from="left"), stack)
    np.testing.assert_array_equal(run("fuse", 0 * stack, 0 * stack), 0 * stack)
    with pytest.raises(AcquisitionError, match="the views must match"):
        run("fuse", stack, stack[:, :, :50])
    with pytest.raises(AcquisitionError, match="takes 2 or 4 files, not 3"):
        run("fuse", stack, stack, stack)
    with pytest.raises(AcquisitionError, match=r"spots|overlap"):
        run("fuse", tissue((16, 64, 80), 1), tissue((16, 64, 80), 2), along="detection")


@needs_data
def test_the_reference_case_from_the_command_line(tmp_path):
    *files, truth = (SHARED / f"light-sheet/fuse_{name}.tif" for name in ("left", "right", "truth"))
    done = call_command("fuse", *files, "-o", tmp_path / "out.ome.tif", "--light-from", "left")
    assert done.returncode == 0, done.stderr
    assert psnr_db(tifffile.imread(tmp_path / "out.ome.tif"), tifffile.imread(truth)) > 57
