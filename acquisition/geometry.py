"""What the run and the files need to know of any microscope's data."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from acquisition.validation import Stored

if TYPE_CHECKING:
    import h5py

    from acquisition.files.header import Header
    from acquisition.files.series import Series
    from acquisition.files.writer import Layout
    from acquisition.plan import Plan


class Stream(Stored):
    """A sequence of equal uint16 blocks: camera frames, or groups of scan lines."""

    name: str
    block_shape: tuple[int, ...]
    counts_triggers: bool = True  # whether its numbers skip a block that was lost
    free_running: bool = False  # on a clock of its own, so it need not keep step with others

    @property
    def block_bytes(self) -> int:
        return 2 * math.prod(self.block_shape)


class FieldOfView(NamedTuple):
    """What one frame shows of the sample. Pairs are (y, x).

    A larger y or x of the stage shows what lies lower or further right in the image.
    """

    size_um: tuple[float, float]
    offset_um: tuple[float, float] = (0.0, 0.0)  # of its centre from the stage's position

    @classmethod
    def of_pixels(
        cls,
        shape: tuple[float, float],
        pixel_size_um: tuple[float, float],
        offset_um: tuple[float, float] = (0.0, 0.0),
    ) -> "FieldOfView":
        rows, columns = shape
        height_um, width_um = pixel_size_um
        return cls((rows * height_um, columns * width_um), offset_um)


class Geometry(Stored):
    """The shape of one kind's data, as its devices accepted it, and its place in a recording."""

    microscope: str  # the name of the kind

    @property
    def blocks_per_frame(self) -> int:
        return 1

    @property
    def exposure_s(self) -> float | None:
        """How long each pixel of a frame was exposed, if cameras took it and all had the same."""
        return None

    @property
    def field(self) -> FieldOfView | None:
        """The part of the sample that all of a frame's images show. None without a pixel size."""
        return None

    @property
    @abstractmethod
    def streams(self) -> tuple[Stream, ...]: ...

    @property
    def whole_frame_bytes(self) -> int:
        """The memory that one frame takes as a script gets it."""
        return self.blocks_per_frame * sum(stream.block_bytes for stream in self.streams)

    @property
    def cell_streams(self) -> tuple[Stream, ...]:
        """The cameras from which cells can be read out live. There may be none."""
        return ()

    def split(self, frames: Mapping[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """The planes (y, x) in one frame from each of those."""
        return list(frames.values())

    @abstractmethod
    def describe(self) -> str:
        """The values that can differ from the settings, as part of a sentence."""

    @property
    def warnings(self) -> tuple[str, ...]:
        """What to tell of any recording that has this geometry, as sentences."""
        return ()

    def check_recordable(self) -> None:
        """Raise a SettingsError if this is for the live view only."""

    @abstractmethod
    def layout(self, plan: "Plan") -> "Layout":
        """What writes its blocks into a recording."""

    @abstractmethod
    def read(self, file: "h5py.File", path: Path, header: "Header") -> "Series":
        """The frames of a recording, in the order in which they were taken. See `Arrangement`."""
