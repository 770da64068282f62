"""What the window and the terminal say of a long run, and how they steer it."""

import os
import subprocess
import sys
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

import photonloom
from acquisition.files.events import Change
from acquisition.points import Index
from acquisition.progress import Light, Progress, State, Timeline
from acquisition.run import Run
from app.live.hosted_steering import HostedSteering
from app.live.messages import Refused, Steer
from app.progress_wording import describe_point, describe_state, describe_times
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from app.viewing.changes import changes_by_time
from tests.support import COMMAND, ENVIRONMENT, experiment_on, wait_for

EVENING = datetime(2027, 1, 4, 22, 0)
WAITING = Progress(State.WAITING, Light.OFF, 10, 100, 0, 0, 0.0, 1.0, 0, None)


@pytest.mark.parametrize(
    ("timeline", "said"),
    [
        (Timeline(left_s=3600), "1 h 0 min left, until 23:00."),
        (
            Timeline(next_s=61.2, left_s=9 * 3600),
            "Next time point in 1 min 2 s. 9 h 0 min left, until 07:00 on Tue 5 Jan.",
        ),
        (Timeline(left_s=8.64e13), "1,000,000,000 d 0 h left."),
        (Timeline(), ""),
    ],
)
def test_the_end_has_a_date_unless_it_is_today(timeline, said):
    assert describe_times(replace(WAITING, timeline=timeline), EVENING) == said


def test_a_pause_has_no_end_and_is_only_called_dark_if_that_is_known():
    paused = replace(WAITING, state=State.PAUSED, is_pausing=True, timeline=Timeline(left_s=5))
    assert describe_times(paused) == "Paused and dark. 5 s left."
    assert describe_state(replace(paused, light=Light.UNKNOWN)) == "Paused"
    assert describe_state(replace(paused, laser_mw=0)) == "Paused"


def test_a_point_is_named_by_the_axes_that_the_run_has():
    stack = Timeline(at=Index(0, 0, 1, 1), shape=Index(1, 1, 5, 2), colour_name="red")
    assert describe_point(stack) == "Slice 2 of 5  ·  red"
    assert describe_point(Timeline()) == ""


def test_the_users_changes_stand_out_among_thousands_of_corrections():
    held = [Change(n - 0.1, n, "focus_um", n / 1000, "hold") for n in range(1, 5000)]
    steps = [Change(6.1 + n / 10, 7, "focus_um", n, "user") for n in range(5)]
    pause = [Change(7.2, 8, "paused", 1, "user"), Change(7.7, 8, "paused", 0, "user")]
    power = Change(7.5, 8, "colour_mw[1]", 2.5, "user")
    texts = changes_by_time(sorted([*held, *steps, *pause, power]), np.arange(5000.0))
    assert texts.pop(7) == ["focus 4 µm"]
    assert texts.pop(8) == ["paused for 0.5 s", "colour 1 at 2.5 mW"]
    assert len(texts) == 10 and texts[4999] == ["held at focus 4.999 µm"]


def test_of_a_held_keys_changes_only_the_newest_waits():
    stimuli = [{"output": "stimulus", "start_s": 0.1, "duration_s": 0.1}]
    with open_microscope(load_rig("sim-transim"), None) as microscope:
        experiment = experiment_on(microscope, {"stimuli": stimuli, "time_points": 2}, 100_000)
        run = Run(experiment)
        steering = HostedSteering(run, experiment)
        run.start()
        try:
            wait_for(lambda: run.progress().state is State.RUNNING)
            for number in range(1, 31):
                steering.obey(number, Steer({"focus_um": number / 10}))
            (in_force,) = steering.reports()
            assert in_force.is_changing and not in_force.may_break
        finally:
            run.finish()
    refused, in_force = steering.reports()
    assert isinstance(refused, Refused) and refused.command.changes == {"focus_um": 3.0}
    assert not in_force.is_changing and in_force.place.focus_um == experiment.home.focus_um


@pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's pseudo-terminals")
def test_a_key_pauses_and_resumes_in_a_terminal(tmp_path):
    import pty
    import termios

    ours, theirs = pty.openpty()
    modes = termios.tcgetattr(theirs)
    lapse = [f"--set={each}" for each in ("rows=32", "time_points=3", "interval_s=600")]
    command = [*COMMAND, "record", "sim-cameras", "-o", "lapse.h5", *lapse]

    def read_until(text):
        seen = b""
        while text not in seen:
            seen += os.read(ours, 4096)

    # Opening the terminal in a session of its own makes it the command's own.
    in_terminal = ["sh", "-c", f'exec "$@" <{os.ttyname(theirs)}', "sh", *command]
    options = {"stdout": theirs, "stderr": theirs, "start_new_session": True, "cwd": tmp_path}
    with subprocess.Popen(in_terminal, env=ENVIRONMENT | {"TERM": "xterm"}, **options) as child:
        try:
            read_until(b"Time point 2 of 3")
            os.write(ours, b"p")
            read_until(b"Paused and dark")
            os.write(ours, b"p")
            read_until(b"p pauses")
            read_until(b"Waiting")
            os.write(ours, b"\x03")
            read_until(b"stopped")
            assert child.wait(60) == 0
        finally:
            child.kill()
    assert termios.tcgetattr(theirs) == modes
    os.close(ours)
    os.close(theirs)
    changes = photonloom.info(tmp_path / "lapse.h5")["changes"]
    assert [(each["setting"], each["value"]) for each in changes] == [("paused", 1), ("paused", 0)]
