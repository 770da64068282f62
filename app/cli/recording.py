"""The `record` command's progress, live analyses, result and ending."""

import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from acquisition.accounting import Outcome, Status
from acquisition.errors import AcquisitionError
from acquisition.progress import Progress
from app.cli.analyses import parse_analyses
from app.cli.keys import pressed_keys
from app.cli.terminal import cancellable_steps
from app.cli.time_line import TimeLine
from app.endings.signals import stop_requests
from app.live.continuing import what_is_left
from app.live.record import continue_recording, record
from app.rigs.files import load_rig
from app.wording import describe_recording, describe_result

if TYPE_CHECKING:  # a plain recording starts sooner without them
    from app.live.headless import HeadlessAnalyses
    from app.live.result import PendingResult

Warn = Callable[[str, str], None]


def record_in_terminal(
    rig: str,
    out: Path,
    frames: int | None,
    settings: dict[str, Any],
    faults: dict[str, int],
    preview: bool,
    analyses: Sequence[str],
    result: Path | None = None,
) -> None:
    """Each of `analyses` is NAME, or NAME.KEY=VALUE."""
    warn = _warning_once()
    kind = load_rig(rig).kind
    named = parse_analyses(kind, analyses)
    problems = []
    with ExitStack() as cleanup:
        pending = live = None
        if result:
            from app.live.result import PendingResult

            pending = cleanup.enter_context(closing(PendingResult(kind, out, result, named)))
        keep_in = pending.folder if pending else None
        if preview or named or keep_in:
            from app.live.headless import HeadlessAnalyses

            live = HeadlessAnalyses(kind, named, warn, preview=preview, keep_in=keep_in)
            cleanup.enter_context(closing(live))
        run = partial(record, rig, out, frames=frames, settings=settings, faults=faults)
        outcome = _follow(run, live, warn)
        for line in live.summary() if live else ():
            print(line)
        if outcome.status in (Status.COMPLETE, Status.STOPPED):
            print(describe_recording(out, outcome), flush=True)
        else:
            problems.append(describe_recording(out, outcome))
        if pending and (problem := _save(pending, live)):
            problems.append(problem)
    if problems:
        raise AcquisitionError("\n".join(problems))


def continue_in_terminal(rig: str, earlier: Path, out: Path) -> None:
    print(what_is_left(earlier, load_rig(rig)).describe(), flush=True)

    def run(*, preview: None, preview_every_frame: bool, **following: Any) -> Outcome:
        return continue_recording(rig, earlier, out, **following)

    outcome = _follow(run, None, _warning_once())
    if outcome.status not in (Status.COMPLETE, Status.STOPPED):
        raise AcquisitionError(describe_recording(out, outcome))
    print(describe_recording(out, outcome))


def _warning_once() -> Warn:
    warned: set[str] = set()

    def warn(subject: str, message: str) -> None:
        if subject not in warned:
            warned.add(subject)
            print(f"Warning: {message}", file=sys.stderr)

    return warn


def _follow(run: Callable[..., Outcome], live: "HeadlessAnalyses | None", warn: Warn) -> Outcome:
    with stop_requests() as stop, pressed_keys() as keys, TimeLine(keys) as time_line:
        if live:
            live.start(lambda: stop.requested)

        def show(progress: Progress) -> None:
            time_line.show(progress)
            if progress.falling_behind:
                warn("the disk", progress.warning)
            for sentence in progress.holding_warnings:
                warn(sentence, sentence)
            if live:
                live.follow()

        outcome = run(
            preview=live.post if live else None,
            preview_every_frame=live is not None and live.wants_every_frame,
            on_progress=show,
            should_stop=lambda: stop.requested,
            should_pause=time_line.should_pause,
        )
        if live:
            live.let_catch_up()
    return outcome


def _save(pending: "PendingResult", live: "HeadlessAnalyses | None") -> str:
    """Returns what went wrong. It takes another Ctrl-C than the run's to cancel it."""
    try:
        with cancellable_steps() as begin_step:
            found = pending.save(begin_step("Result"), live)
    except Exception as error:
        return pending.describe_failure(error)
    print(describe_result(pending.order.out, found))
    return ""
