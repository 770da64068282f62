"""The live ISM reconstruction: strips, calibration on the way, falling behind, and sums."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import photonloom
from acquisition.plan import Segment
from app.kinds.ism import live_methods, strips
from app.kinds.ism.preview import ScanLines
from app.live.mail import LiveMail
from app.live.piece_runner import PieceRunner
from app.live.reports import Orders, Report, Tally
from app.processes.mailbox import Mailbox, Reader
from reconstruction.ism.deconvolution import Deconvolution
from reconstruction.ism.detail import fine_detail
from reconstruction.ism.optics import Optics
from reconstruction.ism.recipe import METHODS
from tests.optics import scan_through

SCAN = {"pixels_y": 300, "pixels_x": 72, "pixel_nm": 60, "time_bins": 1, "laser_mw": 0.2}
BLOCK_LINES = 7


@pytest.fixture(scope="module")
def scan(tmp_path_factory):
    """A recording, with its counts and plan as the live view got them."""
    path, shown = tmp_path_factory.mktemp("scan") / "a.h5", []
    photonloom.record("sim-ism", path, frames=1, settings=SCAN, preview=shown.append)
    pieces = [each for each in shown if isinstance(each, ScanLines)]
    counts = np.concatenate([piece.counts for piece in pieces])
    return SimpleNamespace(path=path, counts=counts, piece=pieces[0])


@pytest.fixture
def in_strips(monkeypatch):
    monkeypatch.setattr(strips, "_LARGEST_ONE_PIECE_PX", 64)
    monkeypatch.setattr(strips, "_STRIP_PIXELS", 1)


class Live:
    """The reconstruction at work in this process, with all that it has reported."""

    def __init__(self, piece, options):
        self._piece = piece
        self.mail, self._results = LiveMail(), Mailbox()
        self._reader = Reader(self._results)
        self.reports, self.failures = [], []
        tell, orders = self.failures.append, Orders("ism", first_run=1)
        self.runner = PieceRunner("reconstruction", orders, self.mail.pieces, self._results, tell)
        self.runner.use(options)

    def scan(self, counts, number=0, *, run=1, z_slice=0, lines=None, lose=None, steps=100):
        """After each block it gets up to so many steps."""
        point = Segment(frames=None, z_um=0, light=True, z_slice=z_slice)
        plan = self._piece.plan.model_copy(update={"point": point})
        for first in lines or range(0, len(counts), BLOCK_LINES):
            block = counts[first : first + BLOCK_LINES]
            own = {"counts": block, "nbytes": block.nbytes, "scan_lines": len(counts)}
            if first != lose:
                piece = replace(self._piece, number=number, plan=plan, first_line=first, **own)
                self.mail.post(run, piece)
            self.work(steps)

    def work(self, steps=100):
        for _ in range(steps):
            if not self.runner.step():
                break
            for news in self._reader.take_newest():
                if isinstance(news, Report):
                    self.reports.append(news)
                elif isinstance(news, Tally):
                    self.tally = news

    @property
    def picture(self):
        assert not self.failures
        return self.reports[-1].result

    @property
    def analysis(self):
        (only,) = self.runner._started.values()
        return only

    def on_whole(self, counts):
        """What the method that it ended with gives in one piece."""
        return self.analysis._methods.of(self._piece.plan).method(counts.astype(np.float32))

    def close(self):
        self.mail.remove()
        self._results.remove()


@pytest.fixture
def live(scan):
    made = []
    yield lambda **options: made.append(Live(scan.piece, options)) or made[-1]
    for each in made:
        each.close()


def distance(image, reference):
    return np.linalg.norm(image - reference) / np.linalg.norm(reference)


@pytest.mark.parametrize("method", METHODS)
def test_strips_grow_into_what_the_whole_scan_gives(live, scan, in_strips, method):
    view = live(method=method)
    view.scan(scan.counts)
    shares = [report.result.share_made for report in view.reports]
    assert 0 < shares[0] < shares[-1] == 1 and shares == sorted(shares)
    whole = view.on_whole(scan.counts)
    assert distance(view.picture.image, whole) < 0.02
    by_line = np.linalg.norm(view.picture.image - whole, axis=1)
    assert by_line.max() < 0.03 * np.linalg.norm(whole, axis=1).max()  # no seam
    assert (view.tally.analysed, view.tally.is_busy) == (1, False)


def test_the_tiles_of_reconstruct_give_what_strips_and_the_whole_scan_give(live, scan, monkeypatch):
    view = live()
    view.scan(scan.counts)
    for side in (187, 213):
        monkeypatch.setattr(Deconvolution, "_tile_side", lambda *_, side=side: side)
        assert distance(view.on_whole(scan.counts), view.picture.image) < 0.01


def test_a_small_scan_is_one_piece(live, scan):
    view = live(method="sum")
    view.scan(scan.counts)
    assert len(view.reports) == 1
    np.testing.assert_array_equal(view.picture.image, scan.counts.sum(axis=-1))


def test_strips_from_before_the_calibration_are_made_again(live, scan, in_strips):
    # Too few photons to calibrate on, which reassignment would move if it knew the shifts.
    glass = np.zeros_like(scan.counts[:280])
    glass[100, 30, 0] = 1
    view = live(method="apr")
    counts = np.concatenate([glass, scan.counts])
    view.scan(counts)
    *_, unsure = (each.result for each in view.reports if "Too dim" in each.result.remarks)
    assert unsure.image[100, 30] == pytest.approx(1)
    assert "Too dim" not in view.picture.remarks
    assert view.picture.image[100, 30] < 0.1 and view.picture.image[:200].sum() > 0.9
    np.testing.assert_allclose(view.picture.image, view.on_whole(counts), atol=1e-3)


def test_bright_haze_does_not_keep_finer_lines_from_calibrating(live, scan, in_strips):
    # Its elements are shifted as by a detector that is turned half round, and much further.
    rows, columns = np.mgrid[:200, :72]
    y, x = 4 * (np.indices((5, 5)).reshape(2, 1, 1, 25) - 2)
    blob = 60 * np.exp(
        -((rows[..., None] - 100 + y) ** 2 + (columns[..., None] - 36 + x) ** 2) / 900
    )
    haze = np.random.default_rng(0).poisson(blob).astype(np.uint8)
    view = live(method="apr")
    view.scan(np.concatenate([haze, scan.counts]))
    ours = view.analysis._methods.of(scan.piece.plan).method.parameters["shifts_px"]
    theirs = photonloom.reconstruct(scan.path, method="apr")["shifts_px"]
    assert np.median(np.linalg.norm(np.subtract(ours, theirs), axis=1)) < 0.3


@pytest.mark.parametrize("mean", [0.001, 0.05, 2, 200])
def test_even_light_and_gradients_hold_no_detail(mean):
    light = mean * np.linspace(0.2, 2, 500)[:, None, None] * np.ones((500, 310, 2))
    assert fine_detail(np.random.default_rng(0).poisson(light), cell_px=3) == 0


def test_noise_gives_no_calibration(live, scan, in_strips):
    view = live(method="apr")
    view.scan(np.random.default_rng(0).poisson(2, scan.counts.shape).astype(np.uint8))
    assert "Too dim" in view.picture.remarks and view.picture.share_made == 1


def test_when_behind_it_finishes_its_frame_and_goes_on_to_the_newest(live, scan, in_strips):
    view = live(method="sum")
    view.scan(scan.counts, lines=range(0, 140, BLOCK_LINES))
    view.scan(scan.counts, lines=range(140, 300, BLOCK_LINES), steps=0)
    for number in (1, 2, 3):
        view.scan(scan.counts + number, number, steps=0)
    view.scan(scan.counts, 4, lines=range(0, 21, BLOCK_LINES), steps=0)
    view.work()
    whole = {each.number: each.result for each in view.reports if each.result.share_made == 1}
    assert list(whole) == [0, 3]
    for number, picture in whole.items():
        np.testing.assert_array_equal(picture.image, (scan.counts + number).sum(axis=-1))
    assert "Behind" not in whole[0].remarks and "skipped 2 of the last 3" in whole[3].remarks


def test_lost_lines_cost_only_their_strip_and_are_told(live, scan, in_strips):
    view = live(method="sum")
    view.scan(scan.counts, lose=287)
    assert 0.5 < view.picture.share_made < 1 and "did not reach" in view.picture.remarks
    assert view.tally.analysed == 0
    view.scan(scan.counts, 1)
    assert (view.picture.share_made, view.picture.remarks, view.tally.analysed) == (1, "", 1)


def test_a_scan_too_large_to_hold_is_made_as_it_passes(live, scan, in_strips, monkeypatch):
    free = SimpleNamespace(available=3 * scan.counts.nbytes)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: free)
    view = live(method="sum", sum_frames=5)
    for number in range(2):
        view.scan(scan.counts, number)
    np.testing.assert_array_equal(view.picture.image, scan.counts.sum(axis=-1))
    assert view.picture.remarks == "The sum holds 1 of 5 frames."
    assert sum(piece.nbytes for piece in view.analysis.held()) <= scan.counts.nbytes / 2


def test_a_very_large_picture_is_binned_for_the_screen(live, scan):
    view = live(method="sum")
    view.scan(np.ones((8, 4096, 25), np.uint8))
    assert view.picture.image.shape == (4, 2048) and (view.picture.image == 25).all()
    pixel_um = scan.piece.plan.geometry.pixel_size_um
    assert view.picture.pixel_size_um == pytest.approx(np.multiply(pixel_um, 2))


@pytest.mark.parametrize("steps", [100, 0], ids=["keeping up", "behind"])
@pytest.mark.parametrize("columns", [40, 72], ids=["one piece", "strips"])
def test_the_last_frames_of_one_place_are_summed(live, scan, in_strips, steps, columns):
    counts = scan.counts[: 50 if columns == 40 else 300, :columns]
    view = live(method="sum", sum_frames=3)

    def after(numbers, **where):
        for number in numbers:
            view.scan(counts + number, number, steps=steps, **where)
        view.work()
        held = view.picture.frames_summed
        assert f"holds {held} of 3" in view.picture.remarks
        added = (view.picture.image - held * counts.sum(axis=-1)) / 25
        return held, *np.unique(added)

    assert after([0, 1]) == (2, 0 + 1)
    assert after([2, 3, 4]) == (3, 2 + 3 + 4)
    assert after([5], z_slice=1) == (1, 5)
    assert after([6], z_slice=1) == (2, 5 + 6)
    assert after([1], z_slice=1, run=2) == (1, 1)


def test_new_options_make_the_last_frame_again_and_a_failure_costs_only_its_frame(live, scan):
    view = live(method="sum")
    view.scan(scan.counts)
    view.runner.use({"method": "confocal"})
    view.work()
    np.testing.assert_array_equal(view.picture.image, scan.counts[..., 12])
    view.scan(scan.counts[..., :5], 1)
    view.scan(scan.counts, 2)
    assert (len(view.failures), view.reports[-1].number, view.tally.failed) == (1, 2, 1)


def test_runs_that_replace_each_other_quickly_still_give_pictures(live, scan):
    view = live(method="sum")
    for run in (1, 2, 3):
        view.scan(scan.counts[:20], run=run, steps=0)
    view.scan(scan.counts[:20], run=4, lines=[0], steps=0)
    view.work()
    assert [report.run for report in view.reports] == [3]


def test_a_sum_of_frames_is_rid_of_a_hot_element_and_dead_time_as_one_frame_is(live, scan):
    counts = scan.counts[:50, :60].copy()
    counts[..., 6] += np.random.default_rng(0).poisson(30, counts.shape[:2]).astype(counts.dtype)
    view = live(method="mid", sum_frames=2)
    view.scan(counts)
    one = view.picture.image.sum()
    assert "hot element 6" in view.picture.remarks
    offline = photonloom.reconstruct(scan.path, method="mid", crop="0:50,0:60")
    assert offline["lost_to_dead_time"] > 0
    assert one == pytest.approx(offline.image.sum(), rel=0.03)
    view.scan(counts, 1)
    assert view.picture.image.sum() == pytest.approx(2 * one, rel=0.015)


def test_it_follows_a_detector_that_is_being_aligned(live, scan, monkeypatch):
    monkeypatch.setattr(live_methods, "_SHARE_OF_TIME_FOR_LOOKS", 1)
    optics = Optics(**scan.piece.plan.optics.model_dump())
    shape = {"shape": (96, 72), "pixel_nm": (60, 60), "optics": optics}
    view = live()
    steps = [(1, 0, (-0.8, 0.4)), (1, 1, (0.0, 0.0)), (2, 0, (0.0, -0.6))]  # the last is a new run
    for (run, number, offset), word in zip(steps, ("right", "centred", "left"), strict=True):
        view.scan(scan_through(offset, **shape).counts.astype(np.uint16), number, run=run)
        assert view.picture.trusted_pose.offset_pitches == pytest.approx(offset, abs=0.07)
        assert word in view.picture.alignment
    view.scan(np.zeros((96, 72, 25), np.uint16), run=3)
    assert "brighter scan" in view.picture.remarks and "too dim" in view.picture.alignment
