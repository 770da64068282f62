"""Clipped beads read too wide and equally bright, so `beads` and `align` leave them out."""

import numpy as np
import pytest

import photonloom
from acquisition.errors import AcquisitionError
from reconstruction.volumes.beads import FWHM_PER_SIGMA, bead_widths
from tests.volumes import bead_scan, corner_error_px, plane_matrices

SHAPE = (21, 64, 100)
SIGMAS = (2.2, 1.6, 1.3)
PLACES = [(9.3, 14.2, 15.6), (11.1, 16.7, 49.1), (10.4, 13.4, 84.3), (9.8, 48.9, 17.4)]
PLACES += [(10.7, 46.3, 51.8), (11.6, 49.6, 82.2)]
DARK_COLUMNS = np.random.default_rng(1).normal(100, 2, SHAPE[-1])
# The level that clips, and what is made of the counts afterwards.
FILES = {
    "8 bits": (255, lambda counts: counts.astype(np.uint8)),
    "12 bits": (4095, lambda counts: counts.astype(np.uint16)),
    "16 bits": (65535, lambda counts: counts.astype(np.uint16)),
    "dark level taken off": (4095, lambda counts: (counts - 103).astype(np.int16)),
    "dark frame taken off": (4095, lambda counts: (counts - DARK_COLUMNS).astype(np.float32)),
    "scaled": (4095, lambda counts: (counts / 7000).astype(np.float32)),
}


def light(heights, sigmas=SIGMAS, places=PLACES):
    volume = np.zeros(SHAPE)
    grid = np.indices(SHAPE, sparse=True)
    for place, height in zip(places, heights, strict=False):
        squares = sum(
            ((at - mid) / sigma) ** 2 for at, mid, sigma in zip(grid, place, sigmas, strict=True)
        )
        volume += height * np.exp(-squares.clip(0, 80) / 2)
    return volume


def counts(heights, sigmas=SIGMAS):
    return np.random.default_rng(0).poisson(light(heights, sigmas) + 10) + 20


def measured(stack, tmp_path):
    options = {"z_step_um": 1, "pixel_um": 1, "axes": "ZYX", "overwrite": True}
    return photonloom.beads(stack, tmp_path / "beads.csv", **options)


@pytest.mark.parametrize("kind", FILES)
def test_clipped_beads_are_left_out_and_counted(tmp_path, kind):
    level, stored = FILES[kind]
    heights = level * np.array([0.6, 2, 1.3, 0.7, 3, 4])
    found = measured(stored(counts(heights).clip(0, level)), tmp_path)
    (plane,) = found["planes"]
    assert (plane["beads"], found["clipped_beads"]) == (2, 4)
    assert plane["fwhm_um"] == pytest.approx(np.multiply(SIGMAS, FWHM_PER_SIGMA), rel=0.08)
    assert "4 beads are clipped" in found["warnings"][-1]


@pytest.mark.parametrize(
    ("heights", "sigmas", "message"),
    [
        ([9000], SIGMAS, "1 bead is clipped"),
        ([4e5] * 6, SIGMAS, "6 beads are clipped"),
        ([9000] * 6, (0.8, 0.8, 0.7), "6 beads are clipped"),
    ],
)
def test_only_clipped_beads_are_refused_in_one_message(tmp_path, heights, sigmas, message):
    stack = counts(heights, sigmas).clip(0, 4095) - np.float32(30)
    with pytest.raises(AcquisitionError, match=message):
        measured(stack, tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("sigmas", [(0.8, 0.8, 0.7), (4, 1, 1.1), (3, 3.5, 3)])
def test_rounded_tops_are_not_taken_for_clipped(sigmas):
    between_voxels = np.floor(PLACES) + 0.5
    stacks = [counts([height] * 6, sigmas) for height in (60, 3000, 50_000)]
    for stack in (*stacks, light([1000] * 6, sigmas, between_voxels)):
        assert bead_widths(stack).clipped == 0


@pytest.mark.parametrize("level", [1023, 400])
def test_align_takes_brightness_from_unclipped_beads_or_warns(tmp_path, level):
    shape = (100, 140)
    matrices = plane_matrices(np.random.default_rng(0), shape, 2, stagger_px=10)
    scan = bead_scan(0, matrices, [0, 8], shape, area_px=300).clip(0, level)
    found = photonloom.align(scan, tmp_path / "a.json", z_step_um=2, axes="ZCYX")
    assert corner_error_px(found, matrices, shape) < 0.2
    assert found["planes"][1]["z_um"] == pytest.approx(8, abs=0.1)
    if level == 400:
        assert "brightness does not" in found["warnings"][-1]
    else:
        assert found["planes"][1]["brightness"] == pytest.approx(0.9, abs=0.03)
        assert not found["warnings"]
