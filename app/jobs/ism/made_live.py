"""Images that were made while their scans were recorded, so that the job need not make them again.

They lie in a private folder: a file for each, and one for how each colour was last set up.
"""

import pickle
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from app.jobs.ism.inputs import ColourScans
from app.jobs.ism.options import ReconstructOptions
from app.jobs.request import Request
from app.log import log
from reconstruction.filters import Image
from reconstruction.ism.calibration import Calibration
from reconstruction.ism.findings import Findings
from reconstruction.ism.flaws import Flaws
from reconstruction.ism.methods import Method

_MOST_SHARE_OF_DISK = 0.1  # of what is free, since the recording may be on the same one


@dataclass(frozen=True, kw_only=True)
class LiveSetUp:
    """What an image was made with."""

    key: str
    method: str
    excluded: frozenset[int]
    findings: Findings
    calibration: Calibration | None
    flaws: Flaws | None
    is_trusted: bool


class Keeper:
    """Fills the folder. An image that it cannot keep is made again from the recording."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._kept_bytes = 0
        self._has_failed = False

    def keep(self, image: Image, time_s: float, colour: int, made_with: LiveSetUp) -> None:
        if self._has_failed:
            return
        self._kept_bytes += image.nbytes
        try:
            if self._kept_bytes < _MOST_SHARE_OF_DISK * shutil.disk_usage(self._folder).free:
                _store(made_with, _set_up_path(self._folder, colour))
                _store(image, _image_path(self._folder, time_s, made_with))
        except OSError:
            log.exception("the live pictures can no longer be kept")
            self._has_failed = True


@dataclass(frozen=True)
class LiveImages:
    """Those of one colour that were made with its last set-up, so that they can be compared."""

    paths: dict[tuple[int, int], Path] = field(default_factory=dict)  # by (t, z)
    made_with: LiveSetUp | None = None
    are_all: bool = False

    def image(self, time: int, z: int) -> Image:
        return _load(self.paths[time, z])

    def calibrating(self, colour: ColourScans) -> ColourScans:
        """So that the scans that are left are made as these were."""
        if self.made_with is None:
            return colour
        calibration, flaws = self.made_with.calibration, self.made_with.flaws
        instrument = replace(colour.instrument, calibration=calibration, flaws=flaws)
        return replace(colour, instrument=instrument)

    def as_method(self) -> Method:
        """It says what was found, where there is no scan left to apply it to."""
        assert self.made_with and self.are_all
        return Method(_never_applied, self.made_with.findings, self.made_with.calibration)

    def found(self) -> dict[str, object]:
        return {"frames_made_live": len(self.paths)} if self.paths else {}


def live_images(request: Request[ReconstructOptions], colour: ColourScans) -> LiveImages:
    folder, times_s = request.made_live, colour.series.provenance.times_s
    if folder is None or times_s is None or colour.as_stacks:
        return LiveImages()
    if request.positions_in_file > 1:  # they share one set-up, which needs them all to choose from
        return LiveImages()
    first_channel = colour.channels.start
    set_up_path = _set_up_path(folder, first_channel // len(colour.channels))
    if not set_up_path.exists():
        return LiveImages()
    made_with: LiveSetUp = _load(set_up_path)
    options = request.options
    if (made_with.method, made_with.excluded) != (options.method, frozenset(options.exclude)):
        return LiveImages()
    wanted = {
        (time, z): _image_path(folder, times_s[time, z, first_channel], made_with)
        for time, z in np.argwhere(~colour.blank).tolist()
    }
    paths = {place: path for place, path in wanted.items() if path.exists()}
    are_all = len(paths) == len(wanted)
    # A scan that the live view never saw may give the calibration that it lacked.
    if not paths or not (are_all or made_with.is_trusted):
        return LiveImages()
    return LiveImages(paths, made_with, are_all)


def _never_applied(*_: object) -> Image:
    raise AssertionError("every scan of this colour was made live")


def _set_up_path(folder: Path, colour: int) -> Path:
    return folder / f"colour {colour}"


def _image_path(folder: Path, time_s: float, made_with: LiveSetUp) -> Path:
    """A recording holds each frame's time, wherever it places the frame."""
    return folder / f"{time_s:.9f} s with {made_with.key}"


def _store(content: object, path: Path) -> None:
    """Whole or not at all, however its process ends."""
    partial = path.with_name("partial")
    partial.write_bytes(pickle.dumps(content))
    partial.replace(path)


def _load(path: Path) -> Any:
    return pickle.loads(path.read_bytes())
