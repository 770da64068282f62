"""Recording without a window."""

from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from acquisition.accounting import Outcome
from acquisition.errors import SettingsError
from acquisition.preview import PreviewSink
from acquisition.run import Progress, Run
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig


def record(
    rig: str | PathLike[str],
    out: str | PathLike[str],
    *,
    frames: int | None,
    settings: Mapping[str, Any] | None = None,
    faults: Mapping[str, int] | None = None,
    preview: PreviewSink | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Outcome:
    """Record `frames` frames, or with None until `should_stop`, and say how the run ended.

    A run that is refused raises. Once it has begun, its ending is in the outcome and the file.
    """
    if frames is not None and not 1 <= frames <= 10**12:
        raise SettingsError(f"frames must be from 1 to 10^12, not {frames}")
    with open_microscope(load_rig(str(rig)), faults) as microscope:
        run = Run(microscope.prepare(settings or {}, frames), Path(out), preview)
        run.start()
        try:
            while (outcome := run.wait(0.05)) is None:
                on_progress(run.progress())
                if should_stop():
                    run.stop()
        finally:
            run.finish()
        on_progress(run.progress())
        return outcome
