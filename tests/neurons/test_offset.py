"""The offset that ΔF/F stands on: estimated from noise, measured by a recording, or given."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import ndimage, signal

import photonloom
from acquisition.calibrations import AlignedPlane, Alignment
from acquisition.dark_frames import dark_level_of
from acquisition.files.parts import Cut, part_of
from acquisition.files.provenance import StaggeredPlanes
from acquisition.files.series import Series, Shape
from acquisition.run import Run
from app.jobs.neurons.offset import NoiseSample, offset_of
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from app.viewing.aligned import as_volume
from drivers.errors import DeviceError
from simulators.plain_camera import SimulatedPlainCamera
from tests.support import experiment_on

SMALL = {"rows": 48, "columns": 80, "exposure_ms": 2, "laser_mw": 10}


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture(scope="module")
def light():
    """About one photon a pixel of tissue that fires, moves and bleaches, and is nowhere dark."""
    rng = np.random.default_rng(1)
    y, x = np.indices((62, 75))
    centres = rng.uniform(0, 62, (20, 2))
    cells = np.array([np.exp(-((y - a) ** 2 + (x - b) ** 2) / 18) for a, b in centres])
    dff = signal.lfilter([1], [1, -0.88], rng.random((240, 20)) < 0.02, axis=0)
    movie = (0.6 + np.tensordot(1 + dff, cells, 1)) * np.linspace(1, 0.7, 240)[:, None, None]
    return np.array([np.roll(frame, rng.integers(-1, 2, 2), (0, 1)) for frame in movie])


def series_of(movie, **facts):
    movie = movie if movie.ndim == 4 else movie[:, None]
    series = Series(
        path=Path("movie.tif"),
        format="",
        shape=Shape(*movie.shape[:2], 1, *movie.shape[2:]),
        dtype=movie.dtype,
        read=lambda time, z: movie[time, z][None],
    )
    return series.with_facts(**facts)


def camera(photons, rng, read_noise=1.6):
    electrons = rng.poisson(photons) + rng.normal(0, read_noise, photons.shape)
    return (2.2 * electrons + rng.normal(100, 2, photons.shape[-2:])).round().astype(np.uint16)


def low_rank(movie):
    left, strengths, right = np.linalg.svd(movie.reshape(len(movie), -1), full_matrices=False)
    return (left[:, :12] * strengths[:12] @ right[:12]).reshape(movie.shape)


def photomultiplier(photons, rng, offset):
    pulses = rng.gamma(2.0 * rng.poisson(photons), 150) + rng.normal(offset, 30, photons.shape)
    return ndimage.gaussian_filter1d(pulses, 0.7).round().astype(np.int16)


@pytest.mark.parametrize(
    ("detect", "true"),
    [
        (lambda light, rng: camera(8 * np.tile(light, (1, 2, 2)), rng), 100),
        (lambda light, rng: camera(60 * light, rng).clip(max=400), 100),
        (lambda light, rng: photomultiplier(0.5 * light, rng, -200), -200),
        (lambda light, rng: photomultiplier(3 * light, rng, -50).clip(0), -50),
    ],
    ids=["dim camera", "saturated camera", "signed photomultiplier", "clipped photomultiplier"],
)
def test_noise_tells_the_offset_and_errs_low(light, rng, detect, true):
    movie = detect(light, rng)
    offset = offset_of(series_of(movie), 0)
    assert -0.2 < (offset.counts[0] - true) / (movie.mean() - true) < 0.1
    assert (offset.origin, offset.warning) == ("estimated", None)


def test_bright_neuropil_is_not_taken_for_the_offset(rng):
    y, x = np.indices((96, 96))
    cells = np.hypot(y % 23 - 12, x % 23 - 12) < 4.5
    dff = signal.lfilter([1], [1, -0.87], rng.random((600, 5, 5)) < 0.01, axis=0)
    movie = rng.poisson(200 + cells * (10 + 60 * dff[:, y // 23, x // 23]))
    assert offset_of(series_of(movie), 0).counts == pytest.approx([0], abs=20)


def test_dark_frames_tell_the_offset_of_a_noisy_camera(light, rng):
    photons = 50 * light
    photons[:25] = 0
    offset = offset_of(series_of(camera(photons, rng, read_noise=8)), 0)
    assert offset.counts == pytest.approx([100], abs=0.5)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda movie: ndimage.gaussian_filter(movie.astype(float), (0, 1.5, 1.5)),
        lambda movie: ndimage.uniform_filter1d(movie.astype(float), 5, axis=0),
        lambda movie: np.random.default_rng(0).permuted(movie.ravel()).reshape(movie.shape),
        low_rank,
        lambda movie: np.full_like(movie, 7),
        lambda movie: movie[:3],
        lambda movie: movie[:, :3],
    ],
    ids=["smoothed", "running mean", "even", "denoised", "constant", "three frames", "three rows"],
)
def test_a_movie_that_cannot_tell_understates_and_asks(light, rng, spoil):
    offset = offset_of(series_of(spoil(camera(30 * light[:60], rng))), 0)
    assert offset.counts.tolist() == [0]
    assert "--offset" in offset.warning


def test_a_sample_that_was_fed_reads_nothing_again_and_passes_over_blanks(light, rng):
    movie = camera(20 * light[:100], rng)
    blank = np.zeros((100, 1, 1), bool)
    blank[::17] = True
    movie[::17] = 0
    series = series_of(movie, blank=blank)
    expected = offset_of(series, 0).counts
    sample = NoiseSample(series, 0)
    for time in rng.permutation(np.flatnonzero(~blank)).tolist():
        sample.on_frame(time, 0, movie[time])
    movie[:] = 0
    assert offset_of(series, 0, sample=sample).counts == expected == pytest.approx([100], abs=10)


def test_given_comes_before_measured_before_aligned_and_all_are_of_one_frame(light, rng):
    planes = tuple(AlignedPlane(z_um=z, matrix=np.eye(3).tolist(), dark=(99 + z,)) for z in (0, 2))
    alignment = Alignment(plane_shape=(62, 75), pixel_size_um=(1, 1), planes=planes)
    series = series_of(
        np.stack([camera(20 * light[:40], rng)] * 2, axis=1),
        staggered=StaggeredPlanes(alignment=alignment, measured=True),
        dark_counts=((100.0,), (103.0,)),
    )
    summed = part_of(series, Cut(range(40), range(1), range(8, 60), range(70), summed=2))
    assert offset_of(summed, 0, 90).counts.tolist() == [180, 180]
    assert offset_of(summed, 0).counts.tolist() == [200, 206]
    assert offset_of(summed.with_facts(dark_counts=()), 0).counts.tolist() == [198, 202]
    assert as_volume(series).provenance.dark_counts == ((100,), (101,))
    assert series.choose_planes([1]).provenance.dark_counts == ((103,),)
    assert series.map_images(np.sqrt).provenance.dark_counts == ()


@pytest.mark.parametrize(("even_photons", "claimed"), [(0, 170.0), (300, 760.0)])
def test_a_level_that_holds_light_is_not_believed(light, rng, even_photons, claimed):
    movie = camera(40 * light + even_photons, rng)
    offset = offset_of(series_of(movie, dark_counts=((claimed,),)), 0)
    assert offset.origin == "estimated" and offset.counts < 140
    assert "too high" in offset.warning


def test_only_frames_that_look_dark_give_a_level(light, rng):
    dark = camera(0 * light[:3], rng)
    assert dark_level_of(list(dark)).columns.mean() == pytest.approx(100, abs=0.2)
    assert dark_level_of(list(camera(50 * light[:3], rng))) is None
    assert dark_level_of([dark[0] + 20, dark[1], dark[2]]) is None  # a shutter that closes late
    assert dark_level_of(list(dark.clip(101) - 101)) is None


@pytest.mark.parametrize(
    ("rig", "lit"),
    [("sim-cameras", {}), ("sim-cameras-free", {"laser_mw": 0, "open_shutter": True})],
)
def test_a_recording_measures_its_offset_and_a_result_keeps_it(tmp_path, rig, lit):
    photonloom.record(rig, tmp_path / "a.h5", frames=2, settings=SMALL | lit)
    with h5py.File(tmp_path / "a.h5") as file:
        assert set(file["dark"]) == set(file["cameras"])
        for name, columns in file["dark"].items():
            assert columns[:] == pytest.approx(np.full(80, 100), abs=1.5)
            assert file["cameras"][name]["trigger"][:].tolist() == [0, 1]
    photonloom.export(tmp_path / "a.h5", tmp_path / "b.h5", channel=1, sum_frames=2)
    with h5py.File(tmp_path / "b.h5") as file:
        facts = json.loads(file["photonloom_result"].attrs["provenance"])["facts"]
    assert facts["dark_counts"] == [[pytest.approx(100, abs=0.2)]]


def test_the_real_drivers_take_dark_frames_with_no_light_and_no_move(instrument, tmp_path):
    parts = instrument("transim")
    settings = {"laser_mw": 20, "rows": 32, "rate_hz": 40, "exposure_ms": 0.5}
    outcome = photonloom.record(parts.rig, tmp_path / "a.h5", frames=2, settings=settings)
    assert outcome.status == "complete"
    dark = parts.bench.playbacks[0]
    assert not dark.waveforms.analog_v and not dark.waveforms.digital["port0/line2"].any()
    assert all(when_s > dark.stopped_s for when_s, mw in parts.bench.light_changes if mw)
    with h5py.File(tmp_path / "a.h5") as file:
        levels = [columns[:].mean() for columns in file["dark"].values()]
    assert levels == pytest.approx([100, 100], abs=0.1)


def recorded(path, settings):
    """Gives the run before it starts, and then its outcome and whether it has dark levels."""
    with open_microscope(load_rig("sim-cameras")) as microscope:
        run = Run(experiment_on(microscope, settings, 2), path)
        yield run
        run.start()
        outcome = run.wait(30)
    with h5py.File(path) as file:
        yield outcome.status, outcome.account.delivered, "dark" in file


@pytest.mark.parametrize(
    ("mishap", "expected"), [("error", ("complete", 2, False)), ("stop", ("stopped", 0, False))]
)
def test_dark_frames_may_fail_or_be_stopped(tmp_path, monkeypatch, mishap, expected):
    steps = recorded(tmp_path / "a.h5", SMALL)
    run = next(steps)

    def read_into(*_):
        monkeypatch.undo()
        if mishap == "error":
            raise DeviceError("no frame")
        run.stop()

    monkeypatch.setattr(SimulatedPlainCamera, "read_into", read_into)
    assert next(steps) == expected


def test_a_run_that_lights_nothing_claims_no_dark_level(tmp_path):
    _, ending = recorded(tmp_path / "a.h5", SMALL | {"laser_mw": 0})
    assert ending == ("complete", 2, False)
