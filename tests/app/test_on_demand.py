"""A job's planes are the same in any order, and the first needs little of the file."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
import torch

import photonloom
from app.errors import Cancelled
from app.jobs.catalogue import JOBS
from app.jobs.destinations import OnDemand
from app.jobs.previews import previews_for
from app.jobs.previews.planes import RecentPlanes
from app.jobs.running import run_job
from app.lazy_images import LazyImages
from app.networks.files import NETWORKS, About, Model, save_model
from app.opening import open_series
from reconstruction.volumes.slim import Slim
from tests.reconstruction.test_flaws import counted, on, scene
from tests.results import pixels_of, series_from

OPTICS = {"excitation_nm": 640, "emission_nm": 660, "na": 1.4, "pixel_nm": 50}


def show(job, source, look, **options):
    """What `look` returns when it is given the job's result."""
    seen = []
    shown = OnDemand(job, lambda result: seen.append(look(result)))
    with pytest.raises(Cancelled):
        run_job(JOBS[job], source, shown, **options)
    return seen[0]


def check_any_order(job, source, **options):
    """Returns the result's provenance."""
    whole = JOBS[job](source, **options).images.series
    expected = pixels_of(whole)
    places = list(np.ndindex(expected.shape[:2]))[::-1]
    places += np.random.default_rng(0).permutation(places)[:4].tolist()

    def look(result):
        for time, z in places:
            np.testing.assert_array_equal(result.read(time, z), expected[time, z])
        return result.provenance

    facts = show(job, source, look, **options)
    assert facts.inferred_planes == whole.provenance.inferred_planes
    assert facts.simulated == whole.provenance.simulated
    return facts


def watched(series, read_places):
    def read(time, z):
        read_places.add((time, z))
        return series.read(time, z)

    return LazyImages(series.with_images(read))


def repeated(scan, count):
    """A movie of one scan (y, x, element), which takes no memory."""
    one = series_from(np.moveaxis(scan, -1, 0)[None, None])
    return one.choose_times([0] * count)


def random_model(name, path):
    torch.manual_seed(0)
    network = NETWORKS[name](2)
    torch.nn.init.normal_(network.tail.weight, std=0.3)
    about = About(network=name, factor=2, loss="mae", steps=0, trained_on=())
    save_model(Model(network, about), path)
    return path


@pytest.mark.parametrize("name", ["slim", "tdnn"])
def test_filling_in_with_gaps_colours_and_a_memory(name, tmp_path):
    values = np.random.default_rng(0).poisson(200, (4, 7, 2, 9, 14)).astype(np.float32)
    blank = np.zeros((4, 7, 2), bool)
    blank[1, 5:] = blank[2, 2, 1] = True
    values[blank] = 0
    movie = LazyImages(series_from(values, blank=blank))
    facts = check_any_order("densify", movie, model=random_model(name, tmp_path / "m"))
    assert facts.inferred_planes == (1, 3, 5, 7, 9, 11)


def test_a_cancelled_plane_leaves_nothing_in_the_networks_memory(tmp_path):
    values = np.random.default_rng(0).poisson(200, (2, 2, 2, 9, 14)).astype(np.float32)
    options = {"axes": "TZCYX", "model": random_model("tdnn", tmp_path / "m")}
    limits = [1.0]

    def cancel_past_limit(share):
        if share > limits[-1]:
            limits.pop()
            raise Cancelled

    def look(result):
        result.read(0, 1)
        limits.append(0.6)  # after the first colour
        with suppress(Cancelled):
            result.read(1, 1)
        assert limits == [1.0]
        return result.read(1, 1)

    shown = show("densify", values, look, on_progress=cancel_past_limit, **options)
    np.testing.assert_array_equal(shown, photonloom.densify(values, **options).image[1, 1])


@pytest.mark.parametrize("name", ["slim", "tinn"])
def test_some_gaps_are_filled_as_in_the_whole_volume(name):
    torch.manual_seed(0)
    network, sparse = NETWORKS[name](3), torch.rand(2, 6, 11, 18)
    torch.nn.init.normal_(network.tail.weight)
    whole, _ = network(sparse)
    torch.testing.assert_close(network(sparse, gaps=range(3, 4))[0], whole[:, 9:13])


def test_a_plane_costs_one_gap_and_its_volume_each_gap_once(monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    filled = []
    fill_gaps = Slim.fill_gaps

    def counting(network, sparse, state, gaps, survey):
        filled.extend(gaps)
        return fill_gaps(network, sparse, state, gaps, survey)

    def look(result):
        result.read(0, 19)
        assert len(filled) == 1
        for place in RecentPlanes(result).likely_after((0, 19)):
            result.read(*place)

    monkeypatch.setattr(Slim, "fill_gaps", counting)
    show("densify", np.random.default_rng(0).poisson(200, (6, 9, 14)), look, axes="ZYX")
    assert len(filled) == 5


@pytest.mark.parametrize("best", [0, 4])
def test_scans_whose_flaws_change(best, monkeypatch):
    monkeypatch.setattr("app.jobs.ism.changing_flaws._MOST_COUNTS_BEFORE_A_PREVIEW", 0)
    light = 100 * scene()[0]
    frames = [light + on({6: dark}) for dark in (0, 0, 0, 60, 120, 200)]
    frames[best] = frames[best] + light
    counts = counted(frames)
    assert photonloom.reconstruct(counts, axes="TYXC", method="apr")["changed_elements"]
    check_any_order("reconstruct", counts, axes="TYXC", method="apr")


def test_a_deconvolution_with_its_layers_and_a_hot_element():
    light = 100 * scene()[0][:40, :48]
    counts = counted([1.5 * light, light + on({6: 60}), light + on({6: 150})])
    options = {"axes": "TYXC", "iterations": 3, "background": True, **OPTICS}
    assert "Element 6 is hot" in check_any_order("reconstruct", counts, **options).steps[0].remarks


@pytest.mark.parametrize("is_dark", [False, True])
def test_the_first_picture_of_a_long_series_of_scans_needs_few_of_them(is_dark):
    scan = counted(np.full_like(scene()[0], 0.5) if is_dark else 100 * scene()[0])
    read_places = set()
    movie = watched(repeated(scan, 20_000), read_places)

    def look(result):
        assert result.read(12_345, 0).sum() == pytest.approx(scan.sum(), rel=0.05)
        return result.provenance.warnings

    warnings = show("reconstruct", movie, look, method="apr")
    assert len(read_places) == (34 if is_dark else 6)
    assert any("its result may differ" in sentence for sentence in warnings) == is_dark


@pytest.mark.parametrize(("job", "most"), [("densify", 40), ("destripe", 31)])
def test_a_plane_of_a_long_series_of_stacks_needs_few_others(job, most):
    values = np.random.default_rng(0).poisson(200, (1, 50, 1, 20, 30)).astype(np.uint16)
    read_places = set()
    movie = watched(series_from(values).choose_times([0] * 20_000), read_places)
    assert show(job, movie, lambda result: result.read(12_345, 21)).mean() > 150
    assert len(read_places) <= most


def test_a_transim_recording_is_aligned_and_filled_in(tmp_path):
    path = tmp_path / "a.h5"
    photonloom.record("sim-transim", path, frames=2, settings={"rows": 32})
    with open_series(path) as series:
        assert previews_for(series) == [("Filled in", "densify")]
    assert check_any_order("densify", path, factor=2).simulated


def test_lifetimes_are_offered_where_the_file_has_decays(tmp_path, monkeypatch):
    monkeypatch.setattr("app.jobs.ism.lifetimes.overview.draw_lifetimes", lambda *arguments: b"")
    path = tmp_path / "a.h5"
    photonloom.record("sim-flim", path, frames=2, settings={"pixels_y": 20, "pixels_x": 28})
    with open_series(path) as series:
        assert [preview.job for preview in previews_for(series)] == ["lifetime", "reconstruct"]
        no_rate = replace(series.decays, laser_mhz=None)
        assert len(previews_for(replace(series, decays=no_rate))) == 1
        assert len(previews_for(replace(series, decays=None))) == 1
    check_any_order("lifetime", path, method="sum")
    assert list(tmp_path.iterdir()) == [path]
