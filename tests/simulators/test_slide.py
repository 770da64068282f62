"""Moves, drift and bleaching change each simulated picture by just as much as they should."""

import numpy as np
import pytest

from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from drivers.plain_camera import PlainCameraRequest
from drivers.scanner import Raster
from reconstruction.ism.detectors import DetectorPose, detector_named
from reconstruction.ism.optics import Optics
from reconstruction.ism.psf import element_psfs
from simulators.accessories import SimulatedStage
from simulators.bench import Bench, now_s
from simulators.bleaching import Bleaching
from simulators.following import REFRESH_S, Follower
from simulators.light_sheet import SheetImage
from simulators.plain_camera import SimulatedPlainCamera
from simulators.point_scan import PointScanOptics, photon_rates
from simulators.scanner import SimulatedScanner
from simulators.sensor import OFFSET_COUNTS
from simulators.specimen import Beads, Tissue
from simulators.widefield import View, WidefieldImage
from tests.support import experiment_on

PATH = PointScanOptics(Optics(640, 660, 1.4, 1.5), detector_named("spad5x5"), DetectorPose(167))
BEAD = Beads(((0.0, 0.61, 0.93),))
PIXEL_UM = 0.0625  # a whole number of the scanner's steps, at 1 µm a volt


def centre_of(image):
    return np.array([np.average(axis, weights=image) for axis in np.indices(image.shape)])


def armed_scanner(bench):
    bench.set_light_mw(0.1)
    scanner = SimulatedScanner(bench, {1: PATH}, um_per_volt=(1, 1), lag_s=0)
    scanner.dead_time_s = 0
    scanner.configure(Raster((0, 0), (PIXEL_UM, PIXEL_UM), (20, 30), 1, 1e-3, 0, True, 5))
    scanner.arm()
    return scanner


def scanned(scanner, at_s):
    lines = np.zeros((20, 30, 1, 27), np.uint16)
    for number, line in enumerate(lines):
        scanner.count_line(number, at_s, line)
    return lines.sum(axis=(2, 3))


def test_a_rig_file_sets_what_the_read_backs_do_not_show(edited_rig):
    keys = "drift_um_per_s = [0.1, -0.2, 0.3]\nbleaching_dose_j_per_cm2 = 5\nstage_error_um = 2"
    with open_microscope(load_rig(edited_rig("sim-ism", simulation=keys))) as microscope:
        stage = microscope.accessories.stage
        bench = stage.bench
        assert bench.drift_um(bench.created_s + 10) == pytest.approx((1, -2, 3))
        assert bench.field_um(bench.created_s + 10) == pytest.approx((-1, 2, -3))
        assert (stage.position_um(), microscope.accessories.focus.position_um()) == ((0, 0), 0)
        assert bench.bleaching and bench.stage_error_um == 2


def test_each_move_misses_anew_and_the_seed_repeats_it():
    def misses_um(seed):
        stage = SimulatedStage(Bench(BEAD, seed, stage_error_um=0.4))
        found = []
        for step in range(1, 400):
            stage.move_to(step, -3)
            reached_um = stage.bench.field_um()
            stage.move_to(step, -3)
            assert (stage.bench.field_um(), stage.position_um()) == (reached_um, (step, -3))
            found.append(np.subtract(reached_um, (0, step, -3)))
        return np.array(found)

    assert misses_um(1).std(axis=0) == pytest.approx((0, 0.4, 0.4), rel=0.12)
    assert (misses_um(1) == misses_um(1)).all() and (misses_um(1) != misses_um(2)).any()


def test_a_jump_shows_at_once_and_drift_in_steps():
    bench = Bench(BEAD, created_s=0)
    follower = Follower(bench)
    assert [follower.needs_rendering(at_s) for at_s in (0, 100)] == [True, False]
    bench.drift = lambda age_s: (age_s, 0, 0)
    assert [follower.needs_rendering(at_s) for at_s in (101, 101.1)] == [True, False]
    bench.jump(x_um=2)
    assert follower.needs_rendering(101.1) and follower.field_um == (-101.1, 0, -2)


def test_a_bead_drifts_by_a_part_of_a_pixel_within_a_running_scan():
    bench = Bench(BEAD)
    scanner = armed_scanner(bench)
    before = centre_of(scanned(scanner, now_s()))
    bench.drift = lambda age_s: (0, 0.3 * PIXEL_UM, -0.7 * PIXEL_UM)
    after = centre_of(scanned(scanner, now_s() + REFRESH_S))
    assert after - before == pytest.approx((0.3, -0.7), abs=0.03)


def test_the_fingerprint_follows_defocus_between_the_computed_planes():
    defocus_nm = np.arange(-60, 640, 20)
    pixel_um = (PIXEL_UM, PIXEL_UM)
    found = [
        photon_rates(BEAD.emitters, PATH, (z_nm / 1e3, -1.4, -1), pixel_um, (64, 62)).sum((0, 1))
        for z_nm in defocus_nm
    ]
    exact = element_psfs(PATH.optics, PATH.detector, PATH.pose, defocus_nm, (62.5, 62.5))
    np.testing.assert_allclose(found / found[0].sum(), exact.sum(axis=(1, 2)), atol=5e-4)


@pytest.mark.parametrize("pixel_um", [0.02, PIXEL_UM])
def test_a_small_scan_is_a_part_of_a_large_one(pixel_um):
    places_um = np.random.default_rng(0).uniform(-2, 5, (900, 3))
    emitters = Beads(tuple(map(tuple, places_um))).emitters
    pixel = (pixel_um, pixel_um)
    large = photon_rates(emitters, PATH, (0.03, 0, 0), pixel, (50, 60))
    small = photon_rates(emitters, PATH, (0.03, 7 * pixel_um, 31 * pixel_um), pixel, (16, 24))
    np.testing.assert_allclose(small, large[7:23, 31:55], atol=1e-3 * large.max())


def test_a_small_frame_is_a_part_of_a_large_one():
    cells = Tissue(1).cells
    large = WidefieldImage(cells, View(0, (0, 0), (200, 300), 0.5)).electrons(3, 1, 0)
    small = WidefieldImage(cells, View(0, (3.5, -6.5), (32, 48), 0.5)).electrons(3, 1, 0)
    np.testing.assert_allclose(small, large[91:123, 113:161], rtol=2e-3)


def test_a_scan_bleaches_its_own_field_alone():
    dose_j_per_cm2 = 0.1e-3 * 1e-3 / (PIXEL_UM * 1e-4) ** 2
    specimen = Beads(((0, 0.61, 0.93), (0, 0.61, 5.93)))
    bench = Bench(specimen, bleaching=Bleaching(2 * dose_j_per_cm2))
    first, second = (scanned(armed_scanner(bench), now_s()).sum() for _ in range(2))
    bench.move_stage(0, 5)
    beside = scanned(armed_scanner(bench), now_s()).sum()
    assert (second / first, beside / first) == pytest.approx((np.exp(-0.5), 1), rel=0.02)


def test_camera_tiles_are_dimmer_where_they_overlap():
    def frame(bench):
        camera = SimulatedPlainCamera("camera", bench, pixel_um=2)
        camera.configure(PlainCameraRequest(exposure_s=0.01, rows=32, columns=48))
        camera.arm()
        pixels = np.zeros((32, 48), np.uint16)
        camera.read_into(pixels, 10)
        return pixels - float(OFFSET_COUNTS)

    tiles = []
    for bleaching in (None, Bleaching(0.01)):  # 10 mW for 10 ms on a square millimetre
        bench = Bench(Tissue(1), bleaching=bleaching)
        bench.set_light_mw(10, line=2)
        frame(bench)
        bench.move_stage(0, 60)
        tiles.append(frame(bench))
    left = (tiles[1] / tiles[0]).mean(axis=0)
    assert left[:17] == pytest.approx(np.exp(-1), rel=0.01)
    assert left[19:] == pytest.approx(1, rel=0.01)


def test_transim_follows_the_specimen_smoothly_and_bleaches_it(edited_rig):
    rig = edited_rig("sim-transim", simulation="beads_um = [[2, 5, -9]]")
    with open_microscope(load_rig(rig)) as microscope:
        sequencer = experiment_on(microscope, {"rows": 128}, 1).first_sequencer
        camera = microscope.cameras["camera1"]
        bench, waveforms = camera._bench, sequencer.waveforms
        edge_s = waveforms.digital["port0/line0"].argmax() / waveforms.sample_rate_hz
        image = SheetImage(bench, camera._path, camera._setup, waveforms, edge_s)

    def seen():
        image.look_at(bench.field_um())
        return image.electrons(0, 1)

    before = seen()
    bench.jump(z_um=0.2, y_um=0.1, x_um=-0.3)
    after = seen()
    moved_um = (centre_of(after) - centre_of(before)) * 2 * 6.5 / 16
    assert moved_um == pytest.approx((0.1, -0.3), abs=0.002)
    assert after.sum() / before.sum() == pytest.approx(np.exp((2**2 - 2.2**2) / 20), rel=0.002)

    bench.bleaching = Bleaching(1.0)
    seen()
    image.bleach(20)
    once = seen().sum() / after.sum()
    image.bleach(40)
    assert once < 0.95 and seen().sum() / after.sum() == pytest.approx(once**3, rel=1e-3)
