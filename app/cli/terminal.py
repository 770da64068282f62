"""Progress bars and KEY=VALUE options."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from acquisition.errors import SettingsError
from app.endings.signals import stop_requests
from app.errors import Cancelled
from app.jobs.time_left import TimeLeft

_FIRST_LINE_S = 5.0
_LONGEST_PAUSE_S = 600.0
# A second one looks as if it added to the first, which it would silently replace.
_LISTS_OF_TABLES = ("positions", "stimuli", "rules", "live_spots", "live-spots")


def progress_bars() -> progress.Progress:
    console = Console(stderr=True)
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )


class _LogLines:
    """In place of a bar, where the output goes to a file: a line now and then, ever more rarely."""

    def __init__(self, title: str) -> None:
        self._title = title
        self._left = TimeLeft()
        self._pause_s = _FIRST_LINE_S
        self._due_s = time.monotonic() + self._pause_s

    def __call__(self, share: float) -> None:
        self._left.note(share)
        if time.monotonic() > self._due_s and self._left.seconds:
            print(f"{self._title}: {share:.0%} done, {self._left}.", flush=True)
            self._pause_s = min(2 * self._pause_s, _LONGEST_PAUSE_S)
            self._due_s = time.monotonic() + self._pause_s


@contextmanager
def cancellable_steps() -> Iterator[Callable[[str], Callable[[float], None]]]:
    """Gives a function that starts a bar and returns its callback, which raises after Ctrl-C."""
    with stop_requests() as stop, progress_bars() as bars:

        def begin_step(title: str) -> Callable[[float], None]:
            task = bars.add_task(title, total=1)
            log_line = _LogLines(title)

            def report(share: float) -> None:
                if stop.requested:
                    raise Cancelled
                bars.update(task, completed=share)
                if bars.disable:
                    log_line(share)

            return report

        yield begin_step


def parse_pairs(option: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or []:
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise SettingsError(f"{option} takes NAME=VALUE, not '{text}'")
        if key.lower() in _LISTS_OF_TABLES and key.lower() in pairs:
            raise SettingsError(f"{option} has {key} twice: give it once, with ; between the two")
        pairs[key.lower()] = value
    return pairs


def parse_faults(texts: list[str] | None) -> dict[str, int]:
    pairs = parse_pairs("--fault", texts)
    for name, value in pairs.items():
        if not value.isdecimal():
            raise SettingsError(f"--fault {name} takes a whole number, not '{value}'")
    return {name.replace("_", "-"): int(value) for name, value in pairs.items()}
