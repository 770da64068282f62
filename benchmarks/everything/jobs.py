"""Each job through the command line, the window and Python."""

from functools import partial
from pathlib import Path

import photonloom
from app.gui.review.job_panel import JobPanel
from app.gui.review.job_queue import State
from app.jobs.process import Order
from benchmarks.everything.inputs import CASES, Case
from benchmarks.live_view import wait
from benchmarks.measuring import run_measured, timed
from benchmarks.viewer import SCREENS, Session


def time_jobs() -> None:
    session = Session(Path("left.ome.tif").absolute(), SCREENS[0])
    for case in CASES:
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in case.options.items()]
        arguments = (case.job, *case.files, "-o", case.out, "--overwrite", *flags)
        command_s, peak_gb = run_measured(*arguments, quiet=True)
        window_s = timed(partial(_run_in_window, session.window.review.jobs, case), 1)
        # The first call imports what the job needs.
        python_s = min(timed(partial(run_in_python, case), 1) for _ in range(2))
        print(
            f"  {case.job}: command {command_s:.2f} s in {peak_gb:.2f} GB,",
            f"window {window_s:.2f} s, Python {python_s:.2f} s",
            flush=True,
        )
    session.window.close_without_asking()


def run_in_python(case: Case) -> None:
    getattr(photonloom, case.job)(case.files, case.out, overwrite=True, **case.options)


def _run_in_window(panel: JobPanel, case: Case) -> None:
    files = [Path(name).absolute() for name in case.files]
    options = {"overwrite": True, **case.options}
    panel.run(Order(case.job, files, Path(case.out).absolute(), options))
    while panel.busy:
        wait(0.01)
    last = panel.queue.entries[-1]
    assert last.state is State.DONE, last.ended
