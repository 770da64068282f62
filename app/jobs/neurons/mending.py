"""What is put right in each recorded frame before its motion is measured or undone."""

from collections.abc import Iterator, Mapping
from dataclasses import astuple, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.series import Series
from reconstruction.neurons.motion.borders import BlackBorders, BorderSample, Mask, nan_border
from reconstruction.neurons.motion.row_shift import RowShiftSample, rows_moved_back
from reconstruction.progress import Heartbeat

_SAMPLE_FRAMES = 48  # of all planes together


class Mended(NamedTuple):
    """One frame (y, x)."""

    image: NDArray[Any]
    is_unseen: Mask | None  # where the image means nothing, if it has a border


@dataclass(frozen=True)
class Mending:
    """By default it changes nothing, but takes a border of NaN for unseen."""

    borders: BlackBorders | None = None
    row_shift_px: int = 0  # how far the odd rows were recorded to the right of the even ones

    @classmethod
    def needed_by(cls, series: Series, channel: int, heartbeat: Heartbeat) -> Self:
        """Judged on a sample of the frames."""
        measured = np.flatnonzero(~series.blank[:, :, channel])
        if not len(measured):
            return cls()
        count = min(_SAMPLE_FRAMES, len(measured))
        chosen = np.sort(np.random.default_rng(0).choice(measured, count, replace=False))

        def frames() -> Iterator[NDArray[Any]]:
            for number in chosen.tolist():
                heartbeat()
                time, plane = divmod(number, series.shape.z)
                image = series.read(time, plane)[channel]
                _nan_border(series, image, time, plane)  # refuses what would spoil the sample
                yield image

        borders, rows = BorderSample(), RowShiftSample()
        for frame in frames():
            borders.add(frame)
            rows.add(frame)
        return cls(borders.borders(frames), rows.shift_px())

    @classmethod
    def stored_in(cls, attributes: Mapping[str, Any]) -> Self:
        borders = None
        if "black_borders" in attributes:
            run_px, lit_share, are_usual = attributes["black_borders"]
            borders = BlackBorders(int(run_px), float(lit_share), bool(are_usual))
        return cls(borders, int(attributes.get("row_shift_px", 0)))

    def attributes(self) -> dict[str, Any]:
        """What `stored_in` needs. There are none if it changes nothing."""
        stored: dict[str, Any] = {}
        if self.borders:
            stored["black_borders"] = np.array(astuple(self.borders), float)
        if self.row_shift_px:
            stored["row_shift_px"] = self.row_shift_px
        return stored

    def remarks(self) -> list[str]:
        """For the report."""
        if not self.row_shift_px:
            return []
        return [f"Every other row was shifted by {abs(self.row_shift_px)} px, which was undone."]

    def of(
        self,
        series: Series,
        time: int,
        plane: int,
        channel: int,
        surveyed: int,
        images: NDArray[Any] | None = None,
    ) -> Mended:
        """A black border is looked for in the `surveyed` channel. Give `images` that are read."""
        images = series.read(time, plane) if images is None else images
        image = images[channel]
        is_unseen = _nan_border(series, image, time, plane)
        if is_unseen is None and self.borders:
            is_unseen = self.borders.unseen(images[surveyed])
        if is_unseen is not None:
            is_unseen = rows_moved_back(is_unseen, self.row_shift_px)
        return Mended(rows_moved_back(image, self.row_shift_px), is_unseen)


def _nan_border(series: Series, image: NDArray[Any], time: int, plane: int) -> Mask | None:
    if image.dtype.kind != "f" or np.isfinite([image.min(), image.max()]).all():
        return None
    border = nan_border(image)
    if border is None:
        raise FileError(
            f"{series.path} holds NaN or infinite values (frame {time}, plane {plane}) that are "
            "no border left by registration: replace them, or leave the frame out with --times"
        )
    return border
