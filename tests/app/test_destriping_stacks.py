"""The destriper does nothing without evidence, and takes neighbouring slices into account."""

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

import photonloom
from acquisition.errors import SettingsError
from app.jobs.lightsheet.neighbours import Given, StackDestriper
from reconstruction.lightsheet.destripe import Destriper
from reconstruction.lightsheet.shadows.found import Shadows, agreed
from reconstruction.metrics import psnr_db
from reconstruction.progress import Progress
from simulators.light_sheet_damage import thin_shadows, wide_shadows
from tests.light_sheets import needs_data, tissue
from tests.results import series_from
from tests.support import SHARED

SHAPE = (150, 210)


def counts(light, seed=0):
    return (100 + np.random.default_rng(seed).poisson(light)).astype(np.uint16)


def large_nuclei(seed):
    """On a dark ground, so that the gaps between them line up by chance."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(SHAPE)
    inside = np.zeros(SHAPE)
    for row in range(20, SHAPE[0], 45):
        for column in range(20, SHAPE[1], 50):
            dy, dx = rng.normal(0, 4, 2)
            radius = np.hypot((y - row - dy) / rng.uniform(14, 19), (x - column - dx) / 20)
            inside = np.maximum(inside, rng.uniform(0.5, 1) * (radius < 1))
    return 8 + ndimage.gaussian_filter(inside * tissue(SHAPE, seed), 1)


def on_a_coverslip(seed):
    """Seen from the side, so that all cells end on one row."""
    y, x = np.indices(SHAPE)
    heights = 40 * abs(np.sin(x / 23 + seed)) ** 0.5
    return 5 + ndimage.gaussian_filter(((y < 110) & (y > 110 - heights)) * tissue(SHAPE, seed), 1)


def fading(seed):
    y, x = np.indices(SHAPE)
    return tissue(SHAPE, seed) * np.exp(-x / 150 - ((y - 60) / 90) ** 2)


def only_noise(seed):
    return np.full(SHAPE, 3.0)


@pytest.mark.parametrize("side", [None, "left", "bottom"])
@pytest.mark.parametrize("specimen", [large_nuclei, on_a_coverslip, fading, only_noise])
def test_a_slice_with_no_stripes_stays_as_it_is(specimen, side):
    for seed in range(2):
        image = counts(specimen(seed), seed)
        assert psnr_db(photonloom.destripe(image, light_from=side).image, image) > 45


def test_the_dim_yolk_of_a_long_embryo_is_no_shadow():
    y, x = np.indices((512, 460))
    radius = np.hypot((y - 250 - 0.05 * x) / 75, (x - 230) / 205)
    embryo = tissue(y.shape) * (0.5 + 0.5 * radius**3)
    image = counts(ndimage.gaussian_filter(np.where(radius < 1, embryo, 40), 1))
    assert psnr_db(photonloom.destripe(image).image, image) > 45


@needs_data
@pytest.mark.parametrize("name", ["calcium_mouse", "nuclei_confocal", "chromosomes"])
def test_a_measured_stack_with_no_stripes_stays_as_it_is(name):
    stack = tifffile.imread(SHARED / f"stacks/{name}.tif")[5:25]
    clean = photonloom.destripe(stack).image
    assert min(map(psnr_db, clean, stack)) > 45


MISSED = pytest.mark.xfail(reason="the network sees too little evidence in one dark row")


@pytest.mark.parametrize("rows", [pytest.param(1, marks=MISSED), 3, 10])
def test_a_lone_sharp_stripe_goes(rows):
    light = tissue(SHAPE)
    striped = light.copy()
    striped[40 : 40 + rows] /= 2
    clean = photonloom.destripe(striped, light_from="left").image
    assert clean[40 : 40 + rows].mean() == pytest.approx(light[40 : 40 + rows].mean(), rel=0.1)


def test_shadows_that_begin_among_large_nuclei_go():
    light = large_nuclei(0)
    passed = wide_shadows(light, 0) * thin_shadows(SHAPE, 0, inside=True)
    striped = counts(light * passed)
    clean = photonloom.destripe(striped, light_from="left").image
    assert psnr_db(clean, light + 100) > psnr_db(striped, light + 100) + 6


def destriped_on_an_offset(stated, seed=0):
    light = tissue(SHAPE)
    light[:, 150:] = 0
    striped = 900 + counts(light * thin_shadows(SHAPE, seed, inside=False))
    return photonloom.destripe(striped, light_from="left", offset=stated).image, light


@pytest.mark.parametrize("stated", [None, 1000])
def test_the_cameras_offset_is_not_multiplied(stated):
    clean, _ = destriped_on_an_offset(stated)
    assert abs(clean[:, 160:].mean(axis=1) - 1000).max() < 15


UNEVEN = pytest.mark.xfail(reason="these shadows leave rows that differ by 16 to 17 counts")


@pytest.mark.parametrize("seed", [pytest.param(0, marks=UNEVEN), 1, 2])
@pytest.mark.parametrize("stated", [None, 1000])
def test_rows_come_out_even_on_a_large_offset(stated, seed):
    clean, light = destriped_on_an_offset(stated, seed)
    assert (clean - light)[:, :140].mean(axis=1).std() < 15


@settings(max_examples=25, derandomize=True, deadline=None)
@given(
    st.tuples(st.integers(16, 70), st.integers(16, 70)),
    st.sampled_from(["striped", "constant", "one hot pixel", "negative", "two levels"]),
    st.sampled_from([1e-20, 1e-3, 1, 1e20]),
    st.sampled_from([(), (-20, 45)]),
)
def test_any_slice_of_numbers_gives_numbers(shape, kind, scale, angles_deg):
    striped = tissue((70, 70))[: shape[0], : shape[1]] * thin_shadows(shape, 0, inside=False)
    image = {
        "striped": striped,
        "constant": np.full(shape, 7.0),
        "one hot pixel": striped == striped.max(),
        "negative": striped - 2000,
        "two levels": striped > 300,
    }[kind] * np.float32(scale)
    clean = photonloom.destripe(image.astype(np.float32), angles_deg=angles_deg).image
    assert np.isfinite(clean).all()


def test_the_unit_of_the_counts_does_not_matter():
    striped = (tissue(SHAPE) * thin_shadows(SHAPE, 0, inside=True)).astype(np.float32)
    plain, tiny = (Destriper("left")(striped * unit) / unit for unit in (1, 2.0**-40))
    np.testing.assert_allclose(tiny, plain, rtol=1e-3)


def test_an_offset_is_accepted_though_most_slices_are_padding():
    stack = np.zeros((12, *SHAPE), np.uint16)
    stack[-1] = counts(tissue(SHAPE))
    assert psnr_db(photonloom.destripe(stack, offset=100).image, stack) > 45


def test_an_offset_above_the_image_is_refused():
    with pytest.raises(SettingsError, match="--offset is 5000"):
        photonloom.destripe(counts(tissue(SHAPE)), offset=5000)


def test_leonardos_options_are_refused_for_the_other_method():
    with pytest.raises(SettingsError, match="--wedge-deg needs --method leonardo"):
        photonloom.destripe(counts(tissue(SHAPE)), wedge_deg=10)


@pytest.mark.parametrize("axes", ["TYX", "ZYX", "TZYX"])
def test_the_gain_is_steadier_than_that_of_each_slice_alone(axes):
    light = tissue((80, 120)) / 10 * thin_shadows((80, 120), 0, inside=True)
    movie = np.random.default_rng(0).poisson(light, (6, *light.shape)).astype(np.float32) + 1
    shape = (3, 2, *light.shape) if axes == "TZYX" else movie.shape
    together = photonloom.destripe(movie.reshape(shape), axes=axes, light_from="left").image
    alone = np.array([Destriper("left")(image) for image in movie])
    flicker = [(each.reshape(movie.shape) / movie).std(axis=0).mean() for each in (together, alone)]
    assert flicker[0] < 0.7 * flicker[1]


def test_slices_with_shadows_of_their_own_do_not_get_each_others():
    truth = np.array([tissue((80, 120), z) for z in range(5)])
    striped = truth * [thin_shadows((80, 120), z, inside=False) for z in range(5)]
    striped[3] = truth[3]
    found = photonloom.destripe(striped, axes="ZYX", light_from="left")
    assert "removed from 4 of 5" in found["remarks"]
    together = found.image
    assert psnr_db(together[3], truth[3]) > 45
    for z in (0, 1, 2, 4):
        assert (
            psnr_db(together[z], truth[z]) > psnr_db(Destriper("left")(striped[z]), truth[z]) - 0.5
        )


@pytest.mark.parametrize(
    ("own", "others", "share"), [(3, -5, 0), (7, -9, 1), (2, 6, 1), (-1, 9, 0)]
)
def test_neighbours_outvote_only_a_doubtful_slice(own, others, share):
    def seen(evidence):
        ones = np.ones((20, 4), np.float32)
        return Shadows(0.3 * ones, 0.05 * ones, offset=0, evidence=evidence, cell_px=8)

    assert agreed(seen(own), [seen(others)] * 4).share == share


def test_each_slice_is_read_and_looked_at_once_and_in_any_order_gives_the_same(monkeypatch):
    stack = (tissue((12, 40, 64)) * thin_shadows((40, 64), 0, inside=False))[None, :, None]
    series = series_from(stack)
    looks = []
    find = Destriper.find
    monkeypatch.setattr(Destriper, "find", lambda *given: looks.append(1) or find(*given))
    with StackDestriper(series, Destriper("left"), Given(), in_order=True) as destriper:
        in_order = [destriper.read(0, z, Progress(None)) for z in range(12)]
    assert len(looks) == 12
    with StackDestriper(series, Destriper("left"), Given(), in_order=False) as destriper:
        for z in (9, 0, 5):
            np.testing.assert_array_equal(destriper.read(0, z, Progress(None)), in_order[z])


def test_a_tall_and_wide_slice_loses_wide_and_thin_shadows():
    truth = tissue((700, 620))
    bands = ndimage.zoom(wide_shadows(truth[::4, ::4], 0), 4, order=1)
    striped = truth * bands * thin_shadows(truth.shape, 0, inside=False)
    clean = photonloom.destripe(striped, light_from="left").image
    assert psnr_db(clean, truth) > psnr_db(striped, truth) + 10


@needs_data
def test_fusing_with_defaults_lifts_the_shadow_of_the_zebrafishs_lens():
    views = [
        tifffile.imread(SHARED / f"light-sheet/zebrafish_{side}.tif") for side in ("top", "bottom")
    ]

    def shadow_over_its_sides(**options):
        fused = photonloom.fuse(views, **options).image.astype(float)
        in_retina = fused[235:262].mean(axis=0)
        return in_retina[214:226].mean() / in_retina[np.r_[195:207, 235:247]].mean()

    assert shadow_over_its_sides() < 0.7
    assert shadow_over_its_sides(destripe=True) > 0.85


@needs_data
@pytest.mark.parametrize("name", ["pystripe_brain", "smartspim_brain"])
def test_the_stripes_of_a_measured_brain_fade_with_defaults(name):
    def stripiness(image):
        return ndimage.uniform_filter1d(np.diff(image.astype(float), axis=0), 100, axis=1).std()

    brain = tifffile.imread(SHARED / f"light-sheet/{name}.tif")
    found = photonloom.destripe(brain)
    assert found["light_from"] == "left-right"
    assert stripiness(found.image) < 0.8 * stripiness(brain)
