"""Large slices are worked on in strips and tiles, which must leave no trace."""

import weakref

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from reconstruction.lightsheet import seams
from reconstruction.lightsheet.evidence import compared, surveyed
from reconstruction.lightsheet.resampling import resampled
from reconstruction.lightsheet.stacks import Stack
from reconstruction.progress import ignore_progress


def test_strips_join_as_the_whole_slice_does(monkeypatch):
    first, second = np.random.default_rng(0).integers(0, 999, (2, 2, 300, 340), np.uint16)
    cuts_px = (170 + 175 * np.sin(np.arange(300) / 30)).clip(-0.5, 339.5).astype(np.float32)
    depths = np.add.outer(np.arange(300), np.arange(340)).astype(np.float32) / 50

    def both():
        in_rows = seams.joined_in_rows(first, second, cuts_px)
        return in_rows, seams.joined_in_depth(first, second, depths, 2)

    in_strips = both()
    monkeypatch.setattr(seams, "_STRIP_ROWS", 300)
    np.testing.assert_allclose(in_strips, both(), atol=0.2)


def test_tiles_resample_every_colour_and_hold_few_slices():
    volume = np.random.default_rng(0).integers(0, 999, (12, 2, 270, 300), np.uint16)
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.from_rotvec([3, 0.2, -0.3], degrees=True).as_matrix()
    matrix[:3, 3] = (0.4, 5, -7)
    held = []

    def read(z):
        images = volume[z].copy()
        held.append(weakref.ref(images))
        assert sum(each() is not None for each in held) < 7
        return images

    moved = resampled(Stack((12, 270, 300), read), matrix, np.ones(3), (11, 280, 290))
    found = np.stack([moved.read(z)[1] for z in range(11)])
    wanted = ndimage.affine_transform(
        volume[:, 1], matrix, output_shape=found.shape, output=float, order=1, cval=np.nan
    )
    inside = np.isfinite(wanted)
    np.testing.assert_allclose(found[inside], wanted[inside], atol=0.01)
    assert np.isnan(found[:, -1, 0]).all()


def test_noise_is_no_evidence_at_any_reduction():
    noises = np.random.default_rng(0).normal(100, 9, (2, 1, 1, 400, 560))
    views = [Stack((1, 400, 560), noise.__getitem__) for noise in noises]
    for shape in ((1, 100, 140), (1, 50, 70)):
        first, second = (surveyed(view, shape, ignore_progress) for view in views)
        assert abs(first.saliency.mean() / first.noise.mean() - 1) < 0.06
        assert compared(first, second).presence.mean() < 0.01
