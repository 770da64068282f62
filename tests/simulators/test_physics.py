"""The simulated microscopes answer their controls as real ones would."""

import dataclasses
import itertools

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

import photonloom
from acquisition.run import Run
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from drivers.scanner import Raster
from reconstruction.ism.detectors import DetectorPose, detector_named
from reconstruction.ism.optics import Optics
from simulators.bench import Bench
from simulators.diodes import DARK_COUNTS_PER_S, counted, not_hidden
from simulators.dyes import SLOW_FILAMENT
from simulators.point_scan import PointScanOptics
from simulators.scanner import SimulatedScanner
from simulators.sensor import OFFSET_COUNTS
from simulators.specimen import Emitters
from tests import photon_counter
from tests.support import SMALL_SCAN, centroid, experiment_on


@pytest.fixture
def take(tmp_path):
    names = itertools.count()

    def record(rig, frames=1, **settings):
        path = tmp_path / f"{next(names)}.h5"
        assert photonloom.record(rig, path, frames=frames, settings=settings).status == "complete"
        return path

    return record


@pytest.fixture
def scan(take):
    def counts(rig="sim-ism", **settings):
        with h5py.File(take(rig, **{**SMALL_SCAN, **settings})) as file:
            return file["data"][0, 0].astype(float)

    return counts


def frames_of(path, camera="camera1"):
    with h5py.File(path) as file:
        return file["cameras"][camera]["frames"][:].astype(float)


def test_photons_follow_power_and_dwell_and_the_dark_has_only_dark_counts(scan):
    usual = scan().sum()
    assert scan(laser_mw=0.2).sum() == pytest.approx(2 * usual, rel=0.03)
    assert scan(dwell_us=21).sum() == pytest.approx(usual / 2, rel=0.03)
    dark = scan(laser_mw=0)
    assert dark.sum() == pytest.approx(DARK_COUNTS_PER_S * 14e-6 * dark.size, rel=0.15)


def test_time_bins_carry_independent_shot_noise_and_the_seed_repeats_it(scan, edited_rig):
    counts = scan()
    assert counts.var(axis=2, ddof=1).mean() == pytest.approx(counts.mean(), rel=0.03)
    np.testing.assert_array_equal(scan(), counts)
    assert (scan(edited_rig("sim-ism", {"seed = 1": "seed = 2"})) != counts).any()


def test_defocus_dims_a_bead_and_flattens_its_fingerprint(scan, edited_rig):
    rig = edited_rig("sim-ism", simulation="beads_um = [[0.7, 0, 0]]")
    dim = {"laser_mw": 0.1, "dwell_us": 126, "time_bins": 9}  # so that dead time costs little
    sharp, blurred = (scan(rig, focus_um=z, **dim).sum(axis=(0, 1, 2)) for z in (0.7, 0))
    assert blurred.sum() / sharp.sum() == pytest.approx(0.2, abs=0.06)
    assert sharp[12] / sharp[0] > 10 * blurred[12] / blurred[0]


@pytest.mark.parametrize(("pixel_nm", "pixels"), [(10, 280), (40, 70), (90, 50)])
def test_ism_beads_lie_where_the_metadata_says(take, edited_rig, tmp_path, pixel_nm, pixels):
    beads_um = np.array([[2.5, -1.9], [1.4, -0.2], [2.6, 0.0]])
    rig = edited_rig("sim-ism", simulation=f"beads_um = {[[0, *b] for b in beads_um.tolist()]}")
    sizes = {"pixels_x": pixels, "pixels_y": pixels - 9, "pixel_nm": pixel_nm}
    path = take(rig, pan_y_um=2, pan_x_um=-1, laser_mw=1, dwell_us=4, **sizes)
    photonloom.reconstruct(path, tmp_path / "out.ome.tif", iterations=8)
    photonloom.export(path, tmp_path / "raw.ome.tif")
    for name in ("out.ome.tif", "raw.ome.tif"):
        image = tifffile.imread(tmp_path / name).reshape(-1, pixels - 9, pixels).sum(axis=0)
        pixel_um = np.array(photonloom.info(tmp_path / name)["pixel_size_um"])
        expected = (beads_um - [2, -1]) / pixel_um + (np.array(image.shape) - 1) / 2
        found = np.array([centroid(image, at, 250 // pixel_nm + 1) for at in expected])
        np.testing.assert_allclose(
            (found - found[0]) * pixel_um, beads_um - beads_um[0], atol=0.015
        )
        np.testing.assert_allclose(found * pixel_um, expected * pixel_um, atol=0.045)


@pytest.mark.parametrize("open_share", [0.25, 0.6, 1.0])
def test_dead_time_steadies_the_counts_and_keeps_their_mean(open_share):
    columns, noise = np.zeros(20_000, int), np.random.default_rng(0)
    counts = counted(np.array([[30.0]]), np.array([[open_share]]), columns, noise)
    assert counts.mean() == pytest.approx(30, rel=0.005)
    assert counts.std() == pytest.approx(open_share * 30**0.5, rel=0.06)


@given(st.lists(st.integers(0, 300), max_size=60), st.integers(0, 40))
def test_a_count_hides_the_photons_within_its_dead_time_and_they_hide_none(times, dead_time):
    times = np.sort(np.array(times, np.int64))
    expected = photon_counter.counted_ns(times, dead_time)
    np.testing.assert_array_equal(times[not_hidden(times, dead_time)], expected)


@dataclasses.dataclass(frozen=True)
class OneDye:
    emitters = Emitters.alike(np.zeros((1, 3)), brightness=1, dye=SLOW_FILAMENT)


def parked_decay(power_mw, dead_time_ns):
    """The central element's counts (pixel, bin). The pulse is at the same place each time."""
    bench = Bench(OneDye())
    bench.set_light_mw(power_mw)
    path = PointScanOptics(Optics(640, 660, 1.4, 1.5), detector_named("spad5x5"), DetectorPose(167))
    scanner = SimulatedScanner(bench, {1: path}, (17.3, 17.3), 0, photon_counter.DFD)
    scanner.dead_time_s = dead_time_ns * 1e-9
    scanner.configure(Raster((0, 0), (0, 0), (1, 150), 91, 1e-6, 1, True, 5, lifetime=True))
    scanner.arm()
    line = np.zeros((150, 91, 27), np.uint16)
    scanner.count_line(0, np.inf, line)
    return line[..., 12].astype(float)


@pytest.mark.parametrize("dead_time_ns", [12, 25, 91.7])
def test_decays_pile_up_as_when_photons_are_followed_one_at_a_time(dead_time_ns):
    arrived, kept = (parked_decay(25, each) for each in (0, dead_time_ns))
    per_pulse = arrived.sum() / (150 * 3640)
    assert 0.2 < per_pulse < 0.4
    times_ns = photon_counter.arrivals_ns(np.random.default_rng(0), 150 * 3640, per_pulse, 3.6)
    all_of_them, expected = (
        photon_counter.histograms(each, 150, 3640, dfd=True)
        for each in (times_ns, photon_counter.counted_ns(times_ns, dead_time_ns))
    )
    assert kept.sum() / arrived.sum() == pytest.approx(expected.sum() / len(times_ns), rel=0.01)
    assert kept.sum(axis=1).std() == pytest.approx(expected.sum(axis=1).std(), rel=0.25)
    error_ns = photon_counter.lifetime_error_ns(expected, all_of_them, 3.6)
    assert photon_counter.lifetime_error_ns(kept, arrived, 3.6) == pytest.approx(error_ns, abs=0.05)


def test_transim_beads_lie_where_the_metadata_says(take, edited_rig, tmp_path):
    """With binning 2, a piezo of 10 µm a volt, and a bead in each of four planes."""
    beads_um = np.array([[7, -30, -50], [27, 10, 35], [67, 100, 5], [107, 90, -20]])
    path = take(
        edited_rig("sim-transim", simulation=f"beads_um = {beads_um.tolist()}"), 3, focus_um=7
    )
    photonloom.reconstruct(path, tmp_path / "aligned.ome.tif")
    photonloom.export(path, tmp_path / "raw.ome.tif")
    for name, stagger_um in (("aligned.ome.tif", 0), ("raw.ome.tif", 21.4)):
        with tifffile.TiffFile(tmp_path / name) as file:
            assert file.series[0].axes == "TZYX"
            volume = file.asarray()[1].astype(float).clip(OFFSET_COUNTS) - OFFSET_COUNTS
            sizes = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
        for z, y, x in beads_um:
            plane = round((z - 7) / sizes["PhysicalSizeZ"])
            at = np.array([y - plane * stagger_um, x]) / sizes["PhysicalSizeX"] + [127.5, 99.5]
            np.testing.assert_allclose(centroid(volume[plane], at, 5), at, atol=0.15)
        assert volume[2].max() < 40


def test_dark_cameras_show_offset_and_read_noise(take):
    dark = frames_of(take("sim-transim", 2, laser_mw=0, binning=1))
    assert dark.mean() == pytest.approx(OFFSET_COUNTS, abs=0.05)
    assert dark.std() == pytest.approx(2 * 1.6, rel=0.02)


def test_neurons_flash(take):
    movie = frames_of(take("sim-transim", 8, rate_hz=5)) - OFFSET_COUNTS
    bright = movie.min(axis=0) > 400
    assert (movie.max(axis=0)[bright] / movie.min(axis=0)[bright]).max() > 1.8


@pytest.mark.parametrize("spoiled", ["port0/line2", "ao1"])
def test_cameras_see_the_waveform_that_is_played(tmp_path, spoiled):
    """A closed gate, or a rescan out of step with the shutter, leaves the frame dark."""
    with open_microscope(load_rig("sim-transim")) as microscope:
        experiment = experiment_on(microscope, {}, 1)
        waveforms = experiment.first_sequencer.waveforms
        if spoiled in waveforms.digital:
            waveforms.digital[spoiled][:] = False
        else:
            waveforms.analog_v[spoiled][:] += 0.2
        run = Run(experiment, tmp_path / "run.h5")
        run.start()
        run.wait(60)
    assert frames_of(tmp_path / "run.h5").max() < 140
    assert (frames_of(tmp_path / "run.h5", "camera2").max() > 1000) == (spoiled == "ao1")


@pytest.mark.usefixtures("short_stall")
def test_a_trigger_that_comes_too_early_is_ignored(tmp_path):
    with open_microscope(load_rig("sim-transim")) as microscope:
        experiment = experiment_on(microscope, {"rate_hz": 100}, 6)
        sequencer = experiment.first_sequencer
        hurried = dataclasses.replace(sequencer.waveforms, sample_rate_hz=400e3)
        experiment.sequencer = lambda *point: dataclasses.replace(sequencer, waveforms=hurried)
        run = Run(experiment, tmp_path / "run.h5")
        run.start()
        run.wait(60)
    assert photonloom.info(tmp_path / "run.h5")["lost"] == [1, 3, 5]
