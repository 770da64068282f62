"""A recording's progress in the terminal, and the key that pauses it."""

from collections.abc import Iterable

from rich import progress as bars
from rich.console import Console, RenderableType
from rich.text import Text

from acquisition.progress import Progress
from app.cli.keys import ReadKeys
from app.progress_wording import describe_point, describe_state, describe_times

_PAUSE_KEY = "p"
_NOT_PAUSED = "Not paused: the last point cannot break off, and the run ends with it."


class TimeLine(bars.Progress):
    """A bar with lines of text below it. It shows nothing unless it is in a terminal."""

    _lines: tuple[str, ...] = ()  # the base class draws as it is made

    def __init__(self, read_keys: ReadKeys | None) -> None:
        console = Console(stderr=True)
        super().__init__(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            console=console,
            transient=True,
            disable=not console.is_terminal,
        )
        self._read_keys = read_keys
        self._wants_pause = False
        self._task = self.add_task("Starting", total=None)

    def should_pause(self) -> bool:
        if self._read_keys and self._read_keys().lower() == _PAUSE_KEY:
            self._wants_pause = not self._wants_pause
        return self._wants_pause

    def show(self, progress: Progress) -> None:
        if self._wants_pause and not progress.is_pausing:
            self._wants_pause = False
            self.console.print(_NOT_PAUSED)
        text = f"{describe_state(progress)}: {progress.frames} frames, "
        text += f"light {progress.light}. {progress.warning}"
        self.update(
            self._task, completed=progress.frames, total=progress.planned_frames, description=text
        )
        keys = "Ctrl-C stops."
        if self._read_keys:
            keys = f"{_PAUSE_KEY} {'resumes' if progress.is_pausing else 'pauses'}, and {keys}"
        self._lines = (describe_point(progress.timeline), describe_times(progress), keys)

    def get_renderables(self) -> Iterable[RenderableType]:
        yield from super().get_renderables()
        yield from (Text(line) for line in self._lines if line)
