"""A result that is saved with its recording: from live pictures, and from the file for the rest."""

import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

import photonloom
from app.cli.main import cli
from app.jobs.ism import images
from app.kind import KINDS
from app.kinds.ism.analysis import ScanOptions
from app.kinds.ism.live import LiveScans
from app.kinds.ism.live_methods import LiveMethods
from app.kinds.ism.preview import ScanLines
from app.live import headless
from app.live.result import PendingResult
from app.live.worker import Worker
from reconstruction.ism.methods import Method
from tests.support import ENVIRONMENT, SMALL_SCAN

EXPERIMENT = SMALL_SCAN | {"z_slices": 2, "time_points": 2, "colours": "red,green"}


@pytest.fixture(scope="module")
def experiment(tmp_path_factory):
    """A recording of eight frames, and their lines as the live view got them."""
    path, shown = tmp_path_factory.mktemp("experiment") / "a.h5", []
    photonloom.record("sim-ism", path, frames=1, settings=EXPERIMENT, preview=shown.append)
    return path, [each for each in shown if isinstance(each, ScanLines)]


@pytest.fixture
def no_pytorch(monkeypatch):
    """Loading it ahead takes seconds that these methods have no use for."""
    monkeypatch.setattr(
        headless, "Worker", lambda *given, load_pytorch: Worker(*given, load_pytorch=False)
    )


def saved(experiment, out, numbers, *, live, method):
    """The result, when the live view made only those frames with the options `live`."""
    path, pieces = experiment
    options = {"reconstruction": {"method": method}}
    with closing(PendingResult(KINDS["ism"], path, out, options)) as pending:
        analysis = LiveScans(ScanOptions(**live), None)
        for piece in pieces:
            if piece.number in numbers:
                analysis.take(ScanLines(**vars(piece) | {"keep_in": pending.folder}))
            while analysis.advance():
                pass
        found = pending.save(None, None)
    assert not pending.folder.exists()
    return found


def made_live(found):
    return [colour.get("frames_made_live", 0) for colour in found["colours"]]


def contents(path):
    with photonloom.open_file(path) as file:
        facts = (file.simulated, file.depths_um, file.stage_um, file.channel_names, file.warnings)
        return np.asarray(file), file.times_s, facts


@pytest.mark.parametrize(
    ("ending", "numbers", "live", "counts"),
    [
        (".ome.tif", range(8), {"method": "sum"}, [4, 4]),
        (".ome.zarr", [0, 3, 4, 6], {"method": "sum"}, [3, 1]),
        (".h5", [], {"method": "sum"}, [0, 0]),
        (".h5", range(8), {"method": "confocal"}, [0, 0]),
        (".h5", range(8), {"method": "sum", "exclude": [3]}, [0, 0]),
    ],
    ids=["all", "some", "none", "another method", "other elements"],
)
def test_it_holds_every_frame_as_reconstruct_would(
    experiment, tmp_path, ending, numbers, live, counts
):
    ours, theirs = tmp_path / f"live{ending}", tmp_path / f"offline{ending}"
    assert made_live(saved(experiment, ours, numbers, live=live, method="sum")) == counts
    photonloom.reconstruct(experiment[0], theirs, method="sum")
    np.testing.assert_equal(contents(ours), contents(theirs))
    assert contents(ours)[0].shape == (2, 2, 2, 44, 56)


def test_with_all_frames_made_live_no_scan_is_read_and_the_findings_are_saved(
    experiment, tmp_path, monkeypatch
):
    monkeypatch.setattr(images.ColourScans, "scan", None)
    monkeypatch.setattr(LiveMethods, "better", lambda *_: None)  # or earlier frames are made again
    out = tmp_path / "live.h5"
    saved(experiment, out, range(8), live={"method": "apr"}, method="apr")
    found = photonloom.info(out)["provenance"]["steps"][-1]["found"]
    assert (found["frames_made_live"], len(found["shifts_px"])) == (4, 25)


def test_frames_from_before_the_last_set_up_are_made_again(experiment, tmp_path, monkeypatch):
    def at_the_last_time_point(methods, plan, *_):
        current = methods.of(plan)
        if plan.point.time_point and current.key != "new":
            doubling = Method(lambda counts, *_: 2 * counts.sum(axis=-1))
            return replace(current, method=doubling, key="new")
        return None

    monkeypatch.setattr(LiveMethods, "better", at_the_last_time_point)
    found = saved(experiment, tmp_path / "a.h5", range(8), live={"method": "sum"}, method="sum")
    assert made_live(found) == [2, 2]


@pytest.mark.parametrize(
    ("rig", "name", "said"),
    [
        ("sim-ism", "old.ome.tif", "already exists"),
        ("sim-ism", "a.h5", "is the recording"),
        ("sim-ism", "a.png", "cannot tell the format"),
        ("sim-ism", "nowhere/b.h5", "does not exist"),
        ("sim-ism", f"{'b' * 300}.h5", "cannot write"),
        ("sim-cameras", "b.h5", "'cameras' has no reconstruction"),
    ],
)
def test_what_cannot_be_saved_is_refused_before_the_run(tmp_path, rig, name, said):
    (tmp_path / "old.ome.tif").write_text("old")
    with pytest.raises(photonloom.AcquisitionError, match=said):
        photonloom.record(rig, tmp_path / "a.h5", frames=1, result=tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"metod": "apr"}, "did you mean 'method'"),
        ({"method": "best"}, "s2ism"),
        ({"sum_frames": 2}, "unknown key"),
    ],
)
def test_bad_options_of_a_result_are_refused_before_the_run(tmp_path, options, said):
    with pytest.raises(photonloom.SettingsError, match=said):
        photonloom.record(
            "sim-ism", tmp_path / "a.h5", frames=1, result=tmp_path / "b.h5", result_options=options
        )
    assert not list(tmp_path.iterdir())


def test_a_refused_run_makes_no_result_of_an_older_recording(tmp_path):
    path, out, settings = tmp_path / "a.h5", tmp_path / "b.h5", {"rows": 64}
    with photonloom.open_rig("sim-transim") as rig:
        with rig.run(path, frames=2, result=out, **settings) as run:
            run.wait()
        np.testing.assert_array_equal(
            contents(out)[0].squeeze(), photonloom.reconstruct(path).image
        )
        out.unlink()
        for recording, said in ((path, "already exists"), (None, "name that too")):
            with pytest.raises(photonloom.AcquisitionError, match=said):
                rig.run(recording, result=out, **settings).__enter__()
    assert not out.exists()


def test_a_cancelled_result_leaves_the_recording_and_says_so(tmp_path):
    def cancel(share):
        raise photonloom.Cancelled

    path, out = tmp_path / "a.h5", tmp_path / "b.h5"
    outcome = photonloom.record(
        "sim-transim", path, frames=2, settings={"rows": 64}, result=out, on_result_progress=cancel
    )
    assert outcome.status == "complete" and "b.h5 was not saved: cancelled" in outcome.warnings[-1]
    assert list(tmp_path.iterdir()) == [path] and photonloom.info(path)["frames"] == 2


def test_the_command_makes_up_what_a_dead_process_did_not(tmp_path, monkeypatch, no_pytorch):
    follow = headless.HeadlessAnalyses.follow

    def kill_after_a_frame(live):
        follow(live)
        (worker,) = live._workers
        if worker.tally and worker.tally.analysed:
            worker.kill()

    monkeypatch.setattr(headless.HeadlessAnalyses, "follow", kill_after_a_frame)
    path, out = tmp_path / "a.h5", tmp_path / "b.ome.tif"
    words = ["record", "sim-ism", "-o", path, "--frames", 25, "--result", out]
    words += ["--analysis", "reconstruction.method=sum"]
    words += [f"--set={key}={value}" for key, value in SMALL_SCAN.items()]
    done = CliRunner().invoke(cli, list(map(str, words)))
    assert done.exit_code == 0 and "a.h5: complete\nWrote" in done.stdout
    assert "ended unexpectedly" in done.stderr
    assert 0 < photonloom.info(out)["provenance"]["steps"][-1]["found"]["frames_made_live"] < 25
    np.testing.assert_array_equal(contents(out)[0], contents(path)[0].sum(axis=2, keepdims=True))


def test_a_plain_script_runs_once_and_a_stopped_run_gives_its_frames(tmp_path):
    """It has no `if __name__`, so a child that ran it again would open the rig a second time."""
    script = tmp_path / "script.py"
    script.write_text(
        "import photonloom\n"
        "print('begun', flush=True)\n"
        "how = {'method': 'confocal'}\n"
        "with photonloom.open_rig('sim-ism') as rig:\n"
        f"    with rig.run('a.h5', result='b.h5', result_options=how, **{SMALL_SCAN}) as run:\n"
        "        next(frame for frame in run if frame.number)\n"
        "print(run.outcome.status, run.outcome.warnings)\n"
    )
    done = subprocess.run(
        [sys.executable, script], cwd=tmp_path, env=ENVIRONMENT, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("begun\nstopped ()\n", "")
    result, times_s, _ = contents(tmp_path / "b.h5")
    np.testing.assert_array_equal(times_s, contents(tmp_path / "a.h5")[1])
    np.testing.assert_array_equal(result[:, 0, 0], contents(tmp_path / "a.h5")[0][:, 0, 12])
    found = photonloom.info(tmp_path / "b.h5")["provenance"]
    assert len(result) >= 2 and found["frames_made_live"]
