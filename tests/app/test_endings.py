"""However a script ends, and whatever fails beside its run, it is as dark as the command line."""

import signal
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import pytest

import photonloom
from acquisition import run as run_module
from acquisition.run import Run
from app.endings import signals
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from drivers.errors import DeviceError
from simulators.laser import SimulatedLaser
from tests.support import ENVIRONMENT, experiment_on, wait_for
from tests.watched_laser import WatchedLaser

SMALL = {"rows": 16, "binning": 4}
SIGNALS = [name for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK") if hasattr(signal, name)]
RECORD = f"photonloom.record('sim-transim', 'a.h5', frames=None, settings={SMALL})"
SCRIPTS = {
    "record": RECORD,
    "open_rig": f"""
with photonloom.open_rig('sim-transim') as rig, rig.run('a.h5', **{SMALL}) as run:
    for frame in run:
        pass
""",
    "own handler": f"signal.signal(NUMBER, lambda *_: os._exit(3))\n{RECORD}",
    "command": """
sys.argv[1:] = 'record sim-transim -o a.h5 --set rows=16'.split()
from app.cli.main import main
main()
sys.exit()
""",
}
# It signals itself, since Windows can send no signal to another process's handlers.
PREAMBLE = """
import os, signal, sys, threading, time, photonloom
from tests.watched_laser import WatchedLaser
laser = WatchedLaser('.').install()
# As in a terminal: a job in the background inherits some signals as ignored.
signal.signal(NUMBER, signal.default_int_handler if NUMBER == signal.SIGINT else signal.SIG_DFL)
def signal_once_lit():
    while not laser.is_lit():
        time.sleep(0.01)
    time.sleep(0.2)
    for _ in range(3):
        signal.raise_signal(NUMBER)
        time.sleep(0.005)
threading.Thread(target=signal_once_lit, daemon=True).start()
"""


def is_dark(microscope):
    return microscope.lasers[""]._bench.light_mw(time.perf_counter()) == 0


@pytest.mark.parametrize(
    ("script", "name"),
    [
        *(("record", name) for name in (*SIGNALS, "SIGINT")),
        *((script, SIGNALS[-1]) for script in ("open_rig", "own handler", "command")),
    ],
)
def test_a_signal_ends_the_run_dark_and_then_the_script(tmp_path, script, name):
    text = f"{PREAMBLE}\n{SCRIPTS[script]}\nprint('went on')".replace("NUMBER", f"signal.{name}")
    ended = subprocess.run(
        [sys.executable, "-c", text],
        cwd=tmp_path,
        env=ENVIRONMENT,
        capture_output=True,
        timeout=120,
    )
    laser = WatchedLaser(tmp_path)
    assert laser.was_lit() and not laser.is_lit()
    assert photonloom.info(tmp_path / "a.h5")["status"] == "stopped"
    assert b"went on" not in ended.stdout


def test_a_script_gets_its_signal_handlers_back_and_may_record_on_a_thread(tmp_path):
    before = [signal.getsignal(getattr(signal, name)) for name in SIGNALS]
    options = {"frames": 2, "settings": SMALL}
    photonloom.record("sim-transim", tmp_path / "a.h5", **options)
    thread = threading.Thread(
        target=photonloom.record, args=("sim-transim", tmp_path / "b.h5"), kwargs=options
    )
    thread.start()
    thread.join()
    assert photonloom.info(tmp_path / "b.h5")["status"] == "complete"
    assert [signal.getsignal(getattr(signal, name)) for name in SIGNALS] == before


@pytest.mark.parametrize("callback", ["preview", "on_progress"])
def test_a_display_that_raises_is_logged_and_costs_nothing(tmp_path, log_file, callback):
    def broken_display(_):
        raise KeyError("no such pixel")

    options = {"frames": 20, "settings": SMALL, callback: broken_display}
    assert photonloom.record("sim-transim", tmp_path / "a.h5", **options).status == "complete"
    assert log_file.read_text(encoding="utf-8").count("in broken_display") == 1


def test_the_traceback_of_a_failed_thread_reaches_the_log(tmp_path, log_file):
    options = {"frames": 9, "settings": SMALL, "faults": {"camera-error": 3}}
    assert photonloom.record("sim-transim", tmp_path / "a.h5", **options).status == "failed"
    assert "in read_into" in log_file.read_text(encoding="utf-8")


def test_anything_can_be_a_marker(tmp_path):
    with photonloom.open_rig("sim-transim") as rig, rig.run(tmp_path / "a.h5", **SMALL) as run:
        for marker in (5, None, "a\0b\udc80"):
            run.mark(marker)
    texts = [marker["text"] for marker in photonloom.info(tmp_path / "a.h5")["markers"]]
    assert (run.outcome.status, texts) == ("stopped", ["5", "None", "ab\\udc80"])


@pytest.mark.parametrize("threads_allowed", range(8))
def test_a_system_out_of_threads_still_ends_dark(tmp_path, monkeypatch, threads_allowed):
    start, started = threading.Thread.start, []

    def start_if_allowed(thread):
        if len(started) >= threads_allowed:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        start(thread)

    with open_microscope(load_rig("sim-transim")) as microscope:
        run = Run(experiment_on(microscope, SMALL, None), tmp_path / "a.h5")
        monkeypatch.setattr(threading.Thread, "start", start_if_allowed)
        run.start()
        wait_for(lambda: run.progress().frames or not run.active)
        threads_allowed = 0
        run.stop()
        assert run.wait(60) and is_dark(microscope)
    assert photonloom.info(tmp_path / "a.h5")["status"] in ("stopped", "failed")


@pytest.mark.parametrize(("frames", "most_points"), [(1, 2), (3, 1)])
def test_a_camera_that_never_delivers_fails_a_stack_at_once(monkeypatch, frames, most_points):
    monkeypatch.setattr("acquisition.flow.STALL_S", 1.0)
    with open_microscope(load_rig("sim-transim")) as microscope:
        microscope.cameras["camera2"].read_into = lambda frame, timeout_s: time.sleep(timeout_s)
        run = Run(experiment_on(microscope, SMALL | {"z_slices": 20}, frames))
        run.start()
        outcome = run.wait(90)
        changes = microscope.lasers[""]._bench.light_changes
    assert outcome.status == "failed" and "camera2 sent no" in outcome.reason
    assert sum(power_mw > 0 for _, power_mw in changes) <= most_points


def test_one_lost_frame_does_not_fail_a_stack(tmp_path, monkeypatch):
    monkeypatch.setattr("acquisition.flow.STALL_S", 1.0)
    with open_microscope(load_rig("sim-transim")) as microscope:
        camera, lost = microscope.cameras["camera2"], []
        read_into = camera.read_into

        def lose_the_first(frame, timeout_s):
            number = read_into(frame, timeout_s)
            if number is None or lost:
                return number
            return lost.append(number)

        camera.read_into = lose_the_first
        run = Run(experiment_on(microscope, SMALL | {"z_slices": 3}, 1))
        run.start()
        assert run.wait(90).status == "incomplete"


def test_a_looping_script_starts_no_run_once_windows_is_ending(monkeypatch):
    requests, runs = [], []
    monkeypatch.setattr(signals, "windows_endings", lambda end: nullcontext(requests.append(end)))
    with pytest.raises(SystemExit), photonloom.open_rig("sim-transim") as rig:
        for _ in range(3):
            with rig.run(**SMALL) as run:
                runs.append(run)
                requests[0]()
    assert [run.outcome.status for run in runs] == ["stopped"]


def test_stop_does_not_wait_for_ever_for_a_camera_that_lags_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(run_module, "_RECORDING_DRAIN_S", 0.3)
    with open_microscope(load_rig("sim-transim")) as microscope:
        camera = microscope.cameras["camera2"]
        read_into = camera.read_into
        camera.read_into = lambda *arguments: time.sleep(0.5) or read_into(*arguments)
        run = Run(experiment_on(microscope, SMALL | {"rate_hz": 200}, None), tmp_path / "a.h5")
        run.start()
        wait_for(lambda: run.progress().frames > 1)
        assert run.finish().status == "stopped"
    summary = photonloom.info(tmp_path / "a.h5")
    assert summary["lost"][0] == summary["frames"] and len(summary["lost"]) > 100


@pytest.mark.parametrize("failing", ["set_emission", "close"])
def test_a_laser_that_cannot_be_darkened_fails_the_outcome_and_says_so(
    tmp_path, monkeypatch, failing
):
    switch = SimulatedLaser.set_emission

    def stuck(laser, on=False, *_):
        if getattr(laser, "_emitting", False) or failing == "close":
            raise DeviceError("port gone")
        switch(laser, on)

    monkeypatch.setattr(SimulatedLaser, failing, stuck)
    outcome = photonloom.record("sim-transim", tmp_path / "a.h5", frames=2, settings=SMALL)
    assert outcome.status == "failed" and "light may still be on: port gone" in outcome.reason


def test_a_handler_that_interrupts_a_wait_at_any_line_can_wait_too():
    def interrupted_wait():
        def at_each_line(frame, event, _):
            run.wait(0)  # as a signal's handler does, on the same thread
            return at_each_line

        sys.settrace(at_each_line)
        run.wait(0.01)
        sys.settrace(None)

    with open_microscope(load_rig("sim-transim")) as microscope:
        run = Run(experiment_on(microscope, SMALL, 1))
        waiting = threading.Thread(target=interrupted_wait, daemon=True)
        waiting.start()
        waiting.join(10)
        assert not waiting.is_alive()
        assert run.finish().status == "stopped"
