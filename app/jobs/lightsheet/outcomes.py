"""What became of each image of a stack that was destriped, and how that is said."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image
from reconstruction.lightsheet.destripe import Destriper
from reconstruction.lightsheet.shadows.found import Shadows

_UNREAD, _UNSEEN, _UNCHANGED, _CHANGED = range(4)


class Outcomes:
    """An image may be noted more than once, and counts once."""

    def __init__(self, destriper: Destriper, planes: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        """`planes` is the shape (time, z, channel), and `dtype` that of the result."""
        self._destriper = destriper
        self._dtype = dtype
        self._fates = np.full(planes, _UNREAD, np.uint8)
        self._offsets = np.full(planes, np.nan, np.float32)
        self._clipped_px = np.zeros(planes, np.uint32)

    def note(self, place: tuple[int, int, int], found: Sequence[Shadows], clean: Image) -> None:
        removed = [shadows for shadows in found if shadows.share]
        if not removed:
            self._fates[place] = _UNCHANGED if found else _UNSEEN
            return
        self._fates[place] = _CHANGED
        self._offsets[place] = removed[0].offset
        if self._dtype.kind != "f":
            self._clipped_px[place] = np.count_nonzero(clean > np.iinfo(self._dtype).max + 0.5)

    @property
    def found(self) -> dict[str, object]:
        return {"destriped_images": self._count(_CHANGED), "offsets_used": self._usual_offsets()}

    @property
    def remarks(self) -> str:
        changed, unseen = self._count(_CHANGED), self._count(_UNSEEN)
        read = self._fates.size - self._count(_UNREAD)
        sentences = []
        if changed:
            offsets = ", ".join(
                "none" if at is None else f"{at:.6g}" for at in self._usual_offsets()
            )
            sentences.append(
                f"Stripes were removed from {changed} of {read} images, "
                f"{direction_of(self._destriper)}. The camera's offset was taken as {offsets}."
            )
        elif unseen < read:
            sentences.append("No stripes were evident, so nothing was changed.")
        if unseen:
            sentences.append(f"{unseen} of {read} images are blank, saturated or masked all over.")
        if clipped_px := self._clipped_px.sum():
            sentences.append(f"{clipped_px} pixels outgrew the file's type, and were clipped.")
        return " ".join(sentences)

    def _count(self, fate: int) -> int:
        return int(np.count_nonzero(self._fates == fate))

    def _usual_offsets(self) -> list[float | None]:
        """For each channel in which anything was changed."""
        return [_usual(offsets) for offsets in np.moveaxis(self._offsets, -1, 0)]


def direction_of(destriper: Destriper) -> str:
    angles = " and ".join(f"{angle:g}°" for angle in destriper.angles_deg)
    return f"at {angles} to light from the {destriper.side.replace('-', ' or ')}"


def _usual(offsets: NDArray[np.float32]) -> float | None:
    """The median, without digits that an estimate does not have."""
    used = offsets[~np.isnan(offsets)]
    if not len(used):
        return None
    median = float(np.median(used))
    return round(median, 1) if abs(median) >= 10 else float(f"{median:.2g}")
