"""The commands, run as a user runs them."""

import json
import subprocess
import sys

import cv2
import h5py
import numpy as np
import pytest

import photonloom
from acquisition.errors import FileError
from acquisition.files.writer import COMMIT_PERIOD_S
from benchmarks.kills import kill_and_check
from tests.support import (
    ENVIRONMENT,
    SMALL_SCAN,
    UNDER_WINE,
    call_command,
    run_command,
    send_signal,
    start_command,
    wait_for,
)

SIGNALS = ["SIGINT", "SIGBREAK" if sys.platform == "win32" else "SIGTERM"]


def frames_in(path):
    try:
        return photonloom.info(path)["frames"]
    except FileError:
        return 0


def imported_by(*arguments, cwd):
    environment = {**ENVIRONMENT, "PYTHONPROFILEIMPORTTIME": "1"}
    result = run_command(*arguments, cwd=cwd, env=environment)
    assert result.returncode == 0, result.stderr[-2000:]
    return {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}, result.stdout


def test_the_demo_saves_pictures_without_qt_and_info_needs_no_pytorch(tmp_path):
    modules, output = imported_by("demo", "--no-window", cwd=tmp_path)
    assert "PySide6" not in modules
    pictures = sorted(tmp_path.glob("photonloom-demo/*.png"))
    assert [p.stem for p in pictures] == [
        "ism-detector-sum",
        "ism-s2ism",
        "neurons_overview",
        "transim-volume",
    ]
    assert all(p.name in output and cv2.imread(str(p)).std() > 10 for p in pictures)
    with h5py.File(tmp_path / "photonloom-demo/neurons.h5") as file:
        assert 0.1 < file["trials/responsive"][:].mean() < 0.35
    for arguments in (["--help"], ["info", "photonloom-demo/ism.h5"]):
        assert not {"torch", "scipy", "PySide6"} & imported_by(*arguments, cwd=tmp_path)[0]


@pytest.mark.parametrize(
    ("rig", "frames", "lines"), [("sim-ism", 4, "pixels_y=48"), ("sim-transim", 30, "rows=128")]
)
def test_record_with_preview_then_info_then_reconstruct(tmp_path, rig, frames, lines):
    path, out = tmp_path / "my échantillon.h5", tmp_path / "résultat.ome.tif"
    settings = ("--set", "Focus_um=1", "--set", lines)
    result = run_command("record", rig, "-o", path, "--frames", frames, "--preview", *settings)
    assert (result.returncode, result.stderr) == (0, "")
    summary = json.loads(call_command("info", path, "--json").stdout)
    assert (summary["status"], summary["frames"], summary["lost"]) == ("complete", frames, [])
    assert (summary["simulated"], summary["settings"]["focus_um"]) == (True, 1)
    assert call_command("reconstruct", path, "-o", out).returncode == 0
    assert photonloom.info(out)["pixel_size_um"] == pytest.approx(summary["pixel_size_um"])
    assert (photonloom.info(out)["frames"], photonloom.info(out)["simulated"]) == (frames, True)


@pytest.mark.parametrize(
    ("fault", "code", "status"),
    [
        ("lose-frame=3", 1, "incomplete"),
        ("late-camera=5", 0, "complete"),
        ("camera-error=4", 1, "failed"),
    ],
)
def test_the_exit_code_follows_the_status(tmp_path, fault, code, status):
    result = call_command(
        "record", "sim-transim", "-o", tmp_path / "a.h5", "--frames", 12, "--fault", fault
    )
    assert (result.returncode, photonloom.info(tmp_path / "a.h5")["status"]) == (code, status)
    assert status in result.stdout + result.stderr


@pytest.mark.parametrize("name", SIGNALS)
def test_a_signal_stops_in_order_and_recover_leaves_a_live_file_alone(tmp_path, name):
    if name == "SIGBREAK" and UNDER_WINE:
        pytest.skip("wine cannot send Ctrl-Break")
    path = tmp_path / "a.h5"
    with start_command("record", "sim-transim", "-o", path) as process:
        wait_for(lambda: frames_in(path) > 3)
        assert photonloom.info(path)["status"] == "recording"
        assert "still being written" in call_command("recover", path).stderr
        send_signal(process, name)
        assert process.wait(60) == 0
    assert (photonloom.info(path)["status"], photonloom.info(path)["lost"]) == ("stopped", [])


@pytest.mark.parametrize("seed", range(4))
def test_a_killed_recording_is_whole_up_to_its_end(tmp_path, seed):
    assert kill_and_check(tmp_path / "killed.h5", seed, longest_s=3 * COMMIT_PERIOD_S).frames_s > 0


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot limit the size of a file")
@pytest.mark.parametrize(("rig", "limit"), [("sim-transim", 9_000_000), ("sim-ism", 1_500_000)])
def test_a_failing_write_gives_one_message_and_a_readable_file(tmp_path, rig, limit):
    import resource

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    path = tmp_path / "a.h5"
    lines = ("--set", "pixels_y=48") if rig == "sim-ism" else ()
    result = run_command("record", rig, "-o", path, "--frames", 500, *lines, preexec_fn=limited)
    assert result.returncode == 1
    assert result.stderr == f"Error: {path}: failed (cannot write {path}: File too large)\n"
    summary = photonloom.recover(path)
    assert (summary["status"], summary["frames"] > 0) == ("failed", True)
    with h5py.File(path) as file:
        data = file["data" if rig == "sim-ism" else "cameras/camera2/frames"][:]
    assert len(data) == summary["frames"]
    assert data.reshape(len(data), -1).any(axis=1).all()


def test_a_script_that_dies_mid_run_still_closes_its_recording(tmp_path):
    script = (
        "import pathlib, time; from acquisition.run import Run;"
        "from app.rigs.devices import open_microscope; from app.rigs.files import load_rig;"
        "rig = open_microscope(load_rig('sim-transim'));"
        "from acquisition.experiment import Experiment;"
        "microscope = rig.__enter__();"
        "plan = Experiment(microscope, microscope.rig.settings, None);"
        "Run(plan, pathlib.Path('a.h5')).start(); time.sleep(1); 1 / 0"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=ENVIRONMENT, timeout=60)
    assert photonloom.info(tmp_path / "a.h5")["status"] == "stopped"


@pytest.fixture(scope="module")
def bad_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    photonloom.record("sim-ism", folder / "good.h5", frames=1, settings=SMALL_SCAN)
    (folder / "cut.h5").write_bytes((folder / "good.h5").read_bytes()[:30_000])
    (folder / "empty.h5").touch()
    (folder / "[text].tif").write_text("hello")
    with h5py.File(folder / "foreign.h5", "w") as file:
        file["data"] = np.ones((3, 4))
    with h5py.File(folder / "huge.h5", "w") as file:
        file.create_dataset("data", (1, 1, 10**6, 10**6, 1, 25), "u2", chunks=(1, 1, 8, 8, 1, 25))
    with h5py.File(folder / "long.h5", "w") as file:
        file.create_dataset("data", (10**6, 1, 1000, 1000, 1, 25), "u2", chunks=(1, 1, 8, 8, 1, 25))
    return folder


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("info missing.h5", "cannot read missing.h5: No such file"),
        ("info empty.h5", "empty.h5 is empty"),
        ("info cut.h5", "cut.h5 is cut short"),
        ("info [text].tif", "[text].tif is not HDF5, TIFF"),
        ("recover foreign.h5", "foreign.h5 is not a Photonloom recording"),
        ("export good.h5 -o out.png", "end its name in .ome.tif, .ome.zarr or .h5"),
        ("export good.h5 -o no/out.h5", "the folder no does not exist"),
        ("export long.h5 -o out.h5", "out.h5 would need 100.0 TB"),
        (
            "reconstruct huge.h5 -o out.h5 --method sum",
            "huge.h5: working on images of 1000000 x 1000000 needs",
        ),
        ("reconstruct good.h5 -o out.h5 --na nan", "na = 'nan': should be a finite number"),
        ("reconstruct good.h5 -o out.h5 --na 14", "na must be between"),
        ("reconstruct good.h5 -o out.h5 --method s2sim", "did you mean 's2ism'"),
        ("reconstruct good.h5 -o out.h5 --detector spad7x7", "has 25 channels"),
        ("record sim-isn -o out.h5 --frames 1", "did you mean 'sim-ism'"),
        ("record sim-ism -o out.h5 --frames 0", "frames must be"),
        ("record sim-ism -o out.h5 --frames 1 --set laser", "NAME=VALUE"),
        ("record sim-ism -o out.h5 --frames 1 --fault lose-frame=1", "cannot simulate the fault"),
        ("record sim-ism -o good.h5 --frames 1", "good.h5 already exists"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(bad_files, arguments, message):
    before = {path: path.stat().st_mtime_ns for path in bad_files.iterdir()}
    result = call_command(*arguments.split(), cwd=bad_files)
    assert result.returncode == 1
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
    assert {path: path.stat().st_mtime_ns for path in bad_files.iterdir()} == before
