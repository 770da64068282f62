"""Which view `fuse` takes: for several colours, through time, from four, and in sparse samples."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import photonloom
from simulators.light_sheet_views import blobs, in_a_medium, recorded

SHAPE = (3, 150, 260)
OFFSET = 100
CUT_PX = (150 + 40 * np.sin(np.arange(150) / 40))[:, None]


def texture(shape, seed=0):
    grain = np.random.default_rng(seed).normal(size=shape)
    smooth = ndimage.gaussian_filter(grain, 1.3)
    return (500 + 150 * smooth / smooth.std()).clip(0)


def rms(values):
    return np.sqrt(np.mean(np.square(values, dtype=float)))


@pytest.fixture
def fuse(tmp_path):
    def run(*views, axes="ZYX", **options):
        options = {"light_from": "left", "overwrite": True, "axes": axes, **options}
        run.found = photonloom.fuse(list(views), tmp_path / "out.ome.tif", **options)
        run.boundary = tifffile.imread(tmp_path / "out_boundary.tif")
        return tifffile.imread(tmp_path / "out.ome.tif").astype(float)

    return run


def colours(*stacks):
    return np.stack(stacks, axis=1).astype(np.float32)


@pytest.mark.parametrize("kind", ["zeros", "noise", "louder noise in one view", "dim and contrary"])
def test_a_poor_colour_neither_decides_nor_spoils_the_cut(fuse, kind):
    pair = in_a_medium(texture(SHAPE), CUT_PX, loss=0.3)
    good = recorded(pair.first, 1), recorded(pair.second, 2)
    fuse(*good)
    alone = fuse.boundary
    assert abs(alone - CUT_PX.T).mean() < 4
    dim = in_a_medium(texture(SHAPE, 1) / 20, 40, loss=0.3)
    nothing = np.zeros(SHAPE)
    poor = {
        "zeros": (nothing, nothing),
        "noise": (recorded(nothing, 3), recorded(nothing, 4)),
        "louder noise in one view": (recorded(nothing + 2e4, 3), recorded(nothing, 4)),
        "dim and contrary": (recorded(dim.first, 3), recorded(dim.second, 4)),
    }[kind]
    fused = fuse(*map(colours, poor, good), axes="ZCYX")
    assert abs(fuse.boundary - alone).mean() < 1.5
    if kind.startswith("dim"):  # by itself it would be the second view's here
        np.testing.assert_array_equal(fused[:, 0, :, 42:48], poor[0][..., 42:48])


def test_colours_in_different_places_share_one_cut_and_its_weights(fuse):
    in_top = (np.arange(150) < 75)[:, None]
    top, bottom = (in_a_medium(texture(SHAPE) * rows, CUT_PX, 0.3) for rows in (in_top, ~in_top))
    views = [colours(top[view], bottom[view], top[view] + 3 * bottom[view]) for view in (0, 1)]
    fused = fuse(*views, axes="ZCYX")
    assert abs(fuse.boundary - CUT_PX.T).mean() < 4
    clear_rows = np.r_[:30, 120:150]
    mixed = fused[:, 0] + 3 * fused[:, 1]
    np.testing.assert_allclose(fused[:, 2, clear_rows], mixed[:, clear_rows], atol=0.5)


def test_one_registration_serves_all_colours_though_the_first_is_empty(fuse):
    whole = texture((20, 70, 90)) + blobs((20, 70, 90), 30, 4, seed=0)
    front, back = whole[2:18, 4:60, :80], whole[1:17, 7:63, 5:85]
    views = [
        colours(recorded(0 * view + 400, seed), recorded(view, seed + 2), view / 2)
        for seed, view in enumerate((front, back[..., ::-1]))
    ]
    fused = fuse(*views, axes="ZCYX", along="detection", flip="x", reduce=2)
    shift = np.array(fuse.found["registration"]["matrix"]) @ (8, 28, 40, 1) - (8, 28, 40, 1)
    assert shift[:3] == pytest.approx((1, -3, -5), abs=0.2)
    assert rms(fused[:, 2] - front / 2) < 8


def test_the_cut_holds_still_through_noise_and_follows_a_change(fuse):
    truth = blobs(SHAPE, 25, 7, seed=1)
    still, changed = (in_a_medium(truth, cut, loss=0.3) for cut in (CUT_PX, CUT_PX - 70))
    left, right = (recorded(np.stack([still[view]] * 3 + [changed[view]]), view) for view in (0, 1))
    right = right + 0.5  # so that the views never tie
    fused = fuse(left, right, axes="TZYX")
    cuts_px = (abs(fused - left) < abs(fused - right)).sum(axis=-1)
    assert abs(np.diff(cuts_px[:3], axis=0)).mean() < 2
    is_clear = (truth > 150) & (abs(np.arange(260) - CUT_PX + 70) > 20)
    assert rms((fused[3] - OFFSET - truth)[is_clear]) < 50


@pytest.mark.parametrize(("apart", "order"), [(0, 1), (6, 1), (6, -1)])
def test_each_side_of_the_light_has_its_own_depth(fuse, apart, order):
    truth = texture((20, 48, 150))
    sides = in_a_medium(truth, np.linspace(15, 135, 20)[:, None, None], loss=0.3)
    left = in_a_medium(sides.first, 9.5 + apart, loss=0.3, axis=0)
    right = in_a_medium(sides.second, 9.5 - apart, loss=0.3, axis=0)
    backs = [left.second[::-1, :, ::-1], right.second[::-1, :, ::-1]][::order]
    views = [view.astype(np.float32) for view in (left.first, right.first, *backs)]
    fused = fuse(*views, registered=True, flip="xz")
    best = np.where(sides.first_is_better, left.best, right.best)
    assert rms(fused - truth) < 1.4 * rms(best - truth)
    assert fuse.found["back_light_from"] == ("right" if order == 1 else "left")
    assert fuse.boundary.shape == (48, 150)
    assert fuse.boundary[:, :10].mean() == pytest.approx(9.5 + apart, abs=1)
    assert fuse.boundary[:, -10:].mean() == pytest.approx(9.5 - apart, abs=1)


@pytest.mark.parametrize("loss", [0, 1])
@pytest.mark.parametrize(("half_px", "gain", "haze"), [(2, 1, 0), (12, 0.3, 150)])
def test_each_of_several_objects_on_a_ray_gets_its_view(fuse, loss, half_px, gain, haze):
    shape = (2, 230, 400)
    cut_px = np.repeat([385, 15, 260, 110], 60)[:230, None]
    places = [(y, x) for y in (30, 90, 150, 210) for x in (50, 170, 330)]
    objects = np.zeros(shape)
    for y, x in places:
        objects[:, y - half_px : y + half_px, x - half_px : x + half_px] = 1
    truth = gain * ndimage.gaussian_filter(objects, (0, 1, 1)) * texture(shape)
    pair = in_a_medium(truth, cut_px, loss)
    left, right = recorded(pair.first, 1), recorded(pair.second + haze, 2) - haze
    error = fuse(left, right) - np.where(pair.first_is_better, left, right)
    assert abs(error[objects > 0]).max() < 20


def test_sparse_keeps_what_is_otherwise_a_ghost(fuse):
    pair = in_a_medium(texture((2, 90, 160)), 80, loss=0.3)
    left, right = np.pad(pair[:2], ((0, 0), (0, 0), (0, 0), (0, 240)))
    left[..., 200:380] = texture((2, 90, 180), 1)
    views = recorded(left, 1), recorded(right, 2)
    assert fuse(*views)[..., 200:380].mean() == pytest.approx(OFFSET, abs=1)
    assert fuse(*views, sparse=True)[..., 200:380].mean() == pytest.approx(OFFSET + 500, rel=0.03)


@pytest.mark.parametrize("count", [2, 4])
def test_identical_views_and_pure_noise_are_unharmed(fuse, count):
    shape = (10, 140, 300)
    options = {"light_from": None, "registered": count == 4}
    view = recorded(blobs(shape, 20, 6, seed=0), 0)
    np.testing.assert_array_equal(fuse(*[view] * count, **options), view)
    noises = [recorded(np.full(shape, 50.0), seed) for seed in range(count)]
    fused = fuse(*noises, **options)
    assert fused.mean() == pytest.approx(noises[0].mean(), abs=0.1)
    assert fused.std() == pytest.approx(noises[0].std(), rel=0.05)
    assert np.any(fused == noises, axis=0).mean() > 0.7
