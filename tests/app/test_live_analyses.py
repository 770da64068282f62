"""Live analyses without a window: their frames, their counts, their failures and `record`."""

import os
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import photonloom
from acquisition.errors import SettingsError
from acquisition.geometry import Stream
from acquisition.kinds.ism.geometry import ScanGeometry
from acquisition.plan import Segment
from acquisition.preview import CameraPreview, Frame, Onlooker
from acquisition.ring import Ring
from app.analysis import Curve, Picture, Result
from app.cli.analyses import parse_analyses
from app.kind import KINDS
from app.kinds.ism.preview import ScanPreview
from app.live.mail import LiveMail
from app.live.reports import Orders, Report, Tally
from app.live.results import checked_result, ready_to_show
from app.live.runner import FrameRunner
from app.processes.mailbox import Mailbox, Reader
from drivers.spad_words import full_counts
from reconstruction.errors import ReconstructionError
from tests import toy_package
from tests.support import ENVIRONMENT, ROOT, SMALL_SCAN, run_command, wait_for


@pytest.fixture
def toy(tmp_path, monkeypatch):
    toy_package.install(tmp_path, monkeypatch)
    return toy_package.write_rig(tmp_path / "toy.toml", ("a", 200, 300, None, 0.5))


@pytest.fixture
def frame(toy):
    with photonloom.open_rig(toy) as rig, rig.run(frames=1) as run:
        (only,) = run
    return only


class Bench:
    """One analysis at work in this process."""

    def __init__(self, name, options):
        self.mail = LiveMail()
        self.mail.frames.every_message_wanted = True
        self._results = Mailbox()
        self.reader = Reader(self._results)
        self.failures = []
        orders = Orders("toy", first_run=5)
        tell = self.failures.append
        self.runner = FrameRunner(name, orders, self.mail.frames, self._results, tell)
        self.runner.use(options)

    def after(self, run, frame, numbers):
        """Its last report and its tally, once it has caught up with these frames."""
        for number in numbers:
            self.mail.post(run, replace(frame, number=number))
        while self.runner.step():
            pass
        news = {type(item): item for item in self.reader.take_newest()}
        return news.get(Report), news.get(Tally)

    def close(self):
        self.mail.remove()
        self._results.remove()


@pytest.fixture
def bench(toy):
    made = []
    yield lambda name, **options: made.append(Bench(name, options)) or made[-1]
    for each in made:
        each.close()


@pytest.mark.parametrize(
    ("rig", "settings", "shape", "image_shape"),
    [
        ("sim-ism", SMALL_SCAN, (44, 56, 25), (44, 56)),
        ("sim-transim", {"rows": 64}, (6, 32, 200), (32, 200)),
    ],
)
def test_a_frame_says_the_same_things_on_every_kind(rig, settings, shape, image_shape):
    settings = settings | {"time_points": 2, "focus_um": 1.5}
    with photonloom.open_rig(rig) as opened, opened.run(**settings) as run:
        *_, last = run
    assert (last.number, last.time_point, last.z_um, last.colour) == (1, 1, 1.5, 0)
    assert last.data.shape == shape and last.image.shape == last.image_shape == image_shape
    assert last.pixel_size_um == last.plan.geometry.pixel_size_um
    assert last.arrival_s > last.time_s > last.plan.frame_period_s


@pytest.mark.parametrize("every_frame", [False, True])
def test_only_like_cameras_on_one_trigger_share_a_frame(every_frame):
    plan = Mock(turns=1, at=lambda frame, point: Mock(alternates=False))
    plan.geometry.streams = [
        Stream(name="left", block_shape=(2, 3)),
        Stream(name="large", block_shape=(4, 5)),
        Stream(name="right", block_shape=(2, 3)),
        Stream(name="free", block_shape=(2, 3), free_running=True),
    ]
    rings = {s.name: Ring(s.block_shape, 8, keep_all=False) for s in plan.geometry.streams}
    for name, count in {"left": 3, "large": 1, "right": 2, "free": 5}.items():
        for number in range(count):
            rings[name].publish(number, arrival_s=number / count)
    shown = []
    preview = CameraPreview(plan, rings, Onlooker(shown.append, lambda: every_frame))
    preview.update()
    preview.update()
    last = {frame.source: (frame.number, frame.arrival_s, frame.data.shape) for frame in shown}
    assert last == {
        "left, right": (1, 0.5, (2, 2, 3)),
        "large": (0, 0, (1, 4, 5)),
        "free": (4, 0.8, (1, 2, 3)),
    }
    assert len(shown) == (8 if every_frame else 3)


def test_a_slow_script_gets_the_last_frame_of_each_free_running_camera(toy, tmp_path):
    cameras = [("fast", 8, 9, 200, None), ("slow", 9, 8, 50, None)]
    rig = toy_package.write_rig(tmp_path / "two.toml", *cameras)
    with photonloom.open_rig(rig) as opened, opened.run(frames=5) as run:
        wait_for(lambda: run._run.wait(0))
        last = sorted((frame.source, frame.number, frame.data[0, 0, 0]) for frame in run)
    assert last == [("fast", 4, 4), ("slow", 4, 4)]


def test_every_frame_is_analysed_until_the_backlog_is_full_and_skips_are_counted(bench, frame):
    counter = bench("counter")
    report, tally = counter.after(5, frame, range(200))  # two seconds' worth
    assert (report.result.values, tally.analysed, tally.skipped) == ({"sum": 19900}, 200, 0)
    report, tally = counter.after(5, frame, range(200, 800))
    assert (report.number, tally.analysed, tally.skipped) == (799, 201, 599)


def test_cameras_with_their_own_frames_share_no_history(bench, frame):
    counter = bench("counter")
    counter.after(5, frame, range(10))
    report, _ = counter.after(5, replace(frame, streams={"b": frame.streams["a"]}), range(4))
    assert (report.source, report.result.values) == ("b", {"sum": 6})


def test_an_analysis_begins_anew_with_each_run_and_option_and_sees_no_older_rig(bench, frame):
    counter = bench("counter")
    assert counter.after(4, frame, range(3))[0] is None
    counter.after(5, frame, range(10))
    report, tally = counter.after(6, frame, range(4))
    assert (report.run, report.result.values, tally.analysed) == (6, {"sum": 6}, 4)
    counter.runner.use({"gain": "2"})
    report, tally = counter.after(6, frame, [])
    assert (report.result.values, tally.first_number, tally.analysed) == ({"sum": 6}, 3, 1)
    assert report.result.images["scaled"].pixel_size_um == (0.5, 0.5)


@pytest.mark.parametrize(("how", "said"), [("raise", "at frame 0"), ("nonsense", "'line' must be")])
def test_a_failure_is_told_once_a_run(bench, frame, how, said):
    trouble = bench("trouble", how=how)
    for run, number in ((5, 0), (5, 1), (6, 0), (6, 1)):
        assert trouble.after(run, frame, [number])[0] is None
    assert [said in failure.message for failure in trouble.failures] == [True, True]


def test_a_large_picture_is_binned_truly_and_keeps_its_saturated_pixels():
    pixels = np.indices((2303, 3200), np.uint16).sum(axis=0, dtype=np.uint16)
    picture = Picture(pixels, (0.1, 0.2), saturated=pixels == pixels.max())
    shown = ready_to_show(Result(images={"a": picture}), Mock()).images["a"]
    assert (shown.binning, shown.pixels.shape, shown.pixels[1, 2]) == (3, (767, 1066), 11)
    assert shown.pixel_size_um == pytest.approx((0.3, 0.6))
    assert np.argwhere(shown.saturated).tolist() == [[766, 1065]]


@pytest.mark.parametrize(
    "result",
    [
        {"images": {}},
        Result(images={"a": np.zeros((2, 3, 4))}),
        Result(images={"a": np.zeros((0, 3))}),
        Result(images={"a": np.zeros((2, 3), complex)}),
        Result(images={"a": Picture(np.zeros((2, 3)), pixel_size_um=0.1)}),
        Result(images={"a": Picture(np.zeros((2, 3)), saturated=np.zeros((3, 2)))}),
        Result(curves={"a": Curve([1, 2], x=[1])}),
        Result(curves={"a": ["text"]}),
        Result(values={"a": [1, 2]}),
    ],
)
def test_what_cannot_be_drawn_is_refused_before_it_reaches_the_window(result):
    with pytest.raises(ReconstructionError, match=r"must|differ"):
        ready_to_show(checked_result(result), Mock(Frame))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("countr", "did you mean 'counter'"),
        ("counter.gian=2", "did you mean 'gain'"),
        ("counter.gain=much", "gain = 'much'"),
        ("counter=2", "NAME.KEY=VALUE"),
        ("counter.gain=", "NAME.KEY=VALUE"),
        ("only-ism", "is for ism, not for toy"),
        ("missing", "of the package toy cannot be loaded"),
    ],
)
def test_a_bad_analysis_or_option_is_refused(toy, text, said):
    with pytest.raises(SettingsError, match=said):
        parse_analyses(KINDS["toy"], [text])


def test_record_runs_the_analyses_that_are_named_and_sums_them_up(toy, tmp_path):
    environment = ENVIRONMENT | {"PYTHONPATH": f"{ROOT}{os.pathsep}{tmp_path}"}
    command = ("record", toy, "-o", tmp_path / "a.h5", "--frames", 40, "--preview")
    refused = run_command(*command, "--analysis", "countr", env=environment)
    assert refused.returncode and not (tmp_path / "a.h5").exists()

    named = ("--analysis", "Counter.Gain=0,5", "--analysis", "trouble")
    done = run_command(*command, *named, env=environment)
    assert done.returncode == 0
    assert "counter: 40 frames analysed, 0 skipped\n  sum = 390\n  <b>a</b>\n" in done.stdout
    assert "trouble: 0 frames analysed, 40 skipped" in done.stdout
    assert done.stdout.rstrip().endswith("complete")
    (warning,) = done.stderr.splitlines()
    assert warning.startswith("Warning: the analysis 'trouble' failed: unexpected ValueError")


def test_the_largest_scan_reaches_the_window_with_its_saturated_pixel():
    geometry = ScanGeometry(
        shape=(4096, 4096),
        pixel_size_um=(0.04, 0.05),
        centre_um=(0, 0),
        um_per_volt=(1, 1),
        time_bins=1,
        bin_us=1,
        detector="spad7x7",
        elements=49,
        block_lines=2,
    )
    (stream,) = geometry.streams
    ring = Ring(stream.block_shape, 4, keep_all=False)
    ring.lend()[1, 4093, 0] = full_counts(49)
    ring.publish(0, arrival_s=0)
    mail = LiveMail()
    try:
        onlooker = Onlooker(partial(mail.post, 1))
        point = Segment(frames=None, z_um=0, light=True)
        of_point = SimpleNamespace(block_period_s=0.04, point=point, colours=(), alternates=False)
        plan = Mock(geometry=geometry, at=lambda frame, point: of_point)
        ScanPreview(plan, {stream.name: ring}, onlooker).update()
        ((_, scan),) = Reader(mail.unfinished).take_newest()
    finally:
        mail.remove()
    assert (scan.image.shape, scan.pixel_size_um) == ((1024, 1024), (0.16, 0.2))
    assert np.argwhere(scan.saturated).tolist() == [[0, 1023]]


def test_several_large_cameras_each_reach_their_analysis(bench, tmp_path):
    sizes = {"a": 3200, "b": 3200, "c": 2304}
    cameras = [(name, size, size, 100, None) for name, size in sizes.items()]
    rig = toy_package.write_rig(tmp_path / "large.toml", *cameras)
    view = bench("view")
    photonloom.record(rig, tmp_path / "a.h5", frames=1, preview=partial(view.mail.post, 5))
    assert view.runner.step()
    *reports, tally = view.reader.take_newest()
    shapes = {each.source: each.result.images[each.source].pixels.shape for each in reports}
    assert shapes == {"a": (1066, 1066), "b": (1066, 1066), "c": (1152, 1152)}
    assert (tally.analysed, tally.skipped) == (3, 0)
