"""What autofocus concludes from pictures whose focus is known."""

import numpy as np
import pytest

from acquisition.errors import SettingsError
from app.live.focus_search import Span
from reconstruction.focusing.scores import Score, central_excess, detail_power
from tests.focus_replays import replay

SHAPE = (48, 72)
SPOTS_PX = [(14, 20), (30, 47), (22, 33)]
PLANES_UM = tuple(20.0 * plane for plane in range(6))


def spots(defocus_um, places_px=SPOTS_PX):
    """Each has a light of 1, and blurs as in a widefield microscope."""
    y, x = np.indices(SHAPE)
    variance = 1.3**2 + (0.5 * defocus_um) ** 2
    each = [np.exp(-((y - at_y) ** 2 + (x - at_x) ** 2) / 2 / variance) for at_y, at_x in places_px]
    return sum(each) / (2 * np.pi * variance)


def camera(truth_um=3.3, photons=5000, background=20, fading=1.0, hot=0, seed=0, **where):
    rng = np.random.default_rng(seed)
    hot_pixels = rng.choice(np.prod(SHAPE), hot)

    def score_at(depth_um, number):
        light = (photons * spots(depth_um - truth_um, **where) + background) * fading**number
        image = rng.poisson(light) + rng.normal(100, 2, SHAPE)
        image.flat[hot_pixels] = 4095
        return [detail_power(image.clip(0, 4095), full_scale=4095)]

    return score_at


def test_noise_adds_nothing_to_the_detail_and_its_error_is_not_understated():
    rng = np.random.default_rng(0)
    clean = 2000 * spots(0)
    noisy = [detail_power(clean + rng.normal(0, 30, SHAPE)) for _ in range(100)]
    values, errors, *_ = np.transpose(noisy)
    assert values.mean() == pytest.approx(detail_power(clean).value, rel=0.05)
    assert 0.5 < values.std() / errors.mean() < 1.2


@pytest.mark.parametrize("fault", [{}, {"hot": 12}, {"fading": 0.93}, {"photons": 1000}])
@pytest.mark.parametrize("truth_um", [-8.1, 3.3])
def test_spots_are_focused(truth_um, fault):
    focus_um, _, visited_um = replay(camera(truth_um, **fault), step_um=2)
    assert focus_um == pytest.approx(truth_um, abs=0.2) and len(visited_um) == 23


@pytest.mark.parametrize("fault", [{}, {"hot": 12}, {"background": 2000, "fading": 0.9}])
def test_a_blank_field_has_no_focus(fault):
    for seed in range(10):
        assert replay(camera(photons=0, seed=seed, **fault), step_um=2)[0] is None


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"photons": 3e5}, "saturated"),
        ({"truth_um": 14}, "edge of the range, 12.00 µm"),
        ({"truth_um": 0, "photons": 2e5, "places_px": [(-6, 30)]}, "rim of the field"),
    ],
)
def test_what_would_mislead_is_named(fault, reason):
    focus_um, message, _ = replay(camera(**fault), step_um=2)
    assert focus_um is None and reason in message


def test_one_flash_is_not_a_focus():
    found = replay(lambda depth_um, number: [Score(9 if number in (5, 15) else 1, 0.01)], 2)
    assert found[0] is None and "did not repeat" in found[1]


def test_it_keeps_to_the_range_and_the_travel():
    focus_um, _, visited_um = replay(camera(), 2, start_um=2, range_um=3, travel=Span(0, 100))
    assert focus_um == pytest.approx(3.3, abs=0.2)
    assert (min(visited_um), max(visited_um)) == (0, 5)
    assert "end of the focus's travel" in replay(camera(), 2, travel=Span(-9, 1))[1]


@pytest.mark.parametrize("range_um", [0, -1, np.nan, np.inf, 900])
def test_a_range_that_cannot_work_is_refused(range_um):
    with pytest.raises(SettingsError, match="range_um"):
        replay(camera(), 2, range_um=range_um)


def test_unknown_optics_need_a_range():
    with pytest.raises(SettingsError, match="give range_um"):
        replay(camera(), None)
    assert replay(camera(), None, range_um=20)[0] == pytest.approx(3.3, abs=0.2)


def test_of_two_layers_the_nearer_is_taken_and_the_other_is_named():
    def score_at(depth_um, number):
        return [Score(np.exp(-((depth_um + 6) ** 2) / 4) + 0.8 * np.exp(-(depth_um**2) / 4), 0.01)]

    focus_um, message, _ = replay(score_at, 2)
    assert focus_um == pytest.approx(0, abs=0.05) and "another layer lies near -" in message


@pytest.mark.parametrize("hot_element", [None, 3, 12])
@pytest.mark.parametrize("photons", [0, 1e5])
def test_a_hot_element_does_not_mislead_an_array(hot_element, photons):
    rng = np.random.default_rng(0)
    radii = np.hypot(*np.mgrid[-2:3, -2:3]).ravel()
    dark = np.where(np.arange(25) == hot_element, 2000, 10)

    def score_at(depth_um, number):
        variance = 1 + ((depth_um - 0.4) / 0.2) ** 2
        light = photons * np.exp(-(radii**2) / 2 / variance) / (2 * np.pi * variance)
        return [central_excess(rng.poisson(light + dark), central=12)]

    focus_um, *_ = replay(score_at, 0.3)
    if photons == 0 or (hot_element == 12 and focus_um is None):
        assert focus_um is None
    else:
        assert focus_um == pytest.approx(0.4, abs=0.02)


def planes_in(lowest_um, highest_um):
    def score_at(depth_um, number):
        seen_um = depth_um + np.array(PLANES_UM)
        outside_um = seen_um - seen_um.clip(lowest_um, highest_um)
        return [Score(power, 0.001) for power in np.exp(-(outside_um**2) / 18)]

    return score_at


def test_a_thin_specimen_goes_to_the_nearest_plane():
    focus_um, message, _ = replay(planes_in(46, 46), 3, planes_um=PLANES_UM)
    assert focus_um == pytest.approx(6, abs=0.01) and "plane 2" in message


def test_a_thick_specimen_is_centred_in_the_planes_but_only_within_the_range():
    focus_um, _, visited_um = replay(planes_in(45, 95), 3, planes_um=PLANES_UM)
    assert focus_um == pytest.approx(20, abs=1.5) and len(visited_um) == 12
    focus_um, message, _ = replay(planes_in(45, 95), 3, range_um=16, planes_um=PLANES_UM)
    assert focus_um is None and "would be centred at" in message


@pytest.mark.parametrize(
    ("extent_um", "reason"),
    [((-99, 300), "fills all"), ((-99, 50), "lower"), ((50, 300), "higher")],
)
def test_a_specimen_whose_ends_are_not_seen_is_not_centred(extent_um, reason):
    focus_um, message, _ = replay(planes_in(*extent_um), 3, planes_um=PLANES_UM)
    assert focus_um is None and reason in message
