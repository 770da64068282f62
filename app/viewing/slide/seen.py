"""All that has been seen of the slide, in bounded memory."""

import cv2
import numpy as np

from app.viewing.slide.area import Area, as_areas
from app.viewing.slide.glimpses import Overview
from reconstruction.display.levels import Levels, for_counts, image_levels

MOST_BYTES = 2**27
MOST_PICTURES = 20_000
_SHARE_AFTER_SHRINKING = 0.97  # of the bytes, so that not every new picture starts a search
_DRIFT_SHARE = 0.02  # of its size, by which a picture may miss an older one and still replace it
_BLACK_QUANTILE = 0.05  # of the pictures' own black levels
# The brightest may be dirt, and are left out. Only a few, since a specimen may fill only a few.
_PICTURES_PER_OUTLIER = 20
_MOST_OUTLIERS = 2


class Seen:
    """Pictures from the oldest to the newest. When memory is short, the oldest get coarser."""

    def __init__(self, most_bytes: int = MOST_BYTES, most_pictures: int = MOST_PICTURES) -> None:
        self._most_bytes = most_bytes
        self._most_pictures = most_pictures
        self.pictures: list[Overview] = []
        self.areas = as_areas([])
        self._levels = np.zeros((0, 2))
        self.nbytes = 0

    def lay(self, picture: Overview) -> None:
        self.remove(picture.area)
        if len(self.pictures) >= self._most_pictures:
            self._drop([0])
        levels = image_levels(picture.pixels) or (0.0, 0.0)
        self.areas = np.vstack([self.areas, picture.area])
        self._levels = np.vstack([self._levels, levels])
        self.pictures.append(picture)
        self.nbytes += picture.pixels.nbytes
        if self.nbytes > self._most_bytes:
            self._shrink()

    def remove(self, area: Area) -> None:
        """The pictures that lie inside it."""
        is_inside = area.grown(_DRIFT_SHARE * min(area.size_um)).holds(self.areas)
        if is_inside.any():
            self._drop(np.flatnonzero(is_inside).tolist())

    def within(self, area: Area) -> list[Overview]:
        return [self.pictures[number] for number in np.flatnonzero(area.touches(self.areas))]

    def levels(self) -> Levels:
        """One contrast for all."""
        if not self.pictures:
            return 0.0, 1.0
        blacks, whites = self._levels.T
        black = float(np.quantile(blacks, _BLACK_QUANTILE))
        outliers = min(len(whites) // _PICTURES_PER_OUTLIER, _MOST_OUTLIERS)
        white = float(np.sort(whites)[-1 - outliers])
        return for_counts((black, white))

    def _drop(self, numbers: list[int]) -> None:
        for number in reversed(numbers):
            self.nbytes -= self.pictures.pop(number).pixels.nbytes
        self.areas = np.delete(self.areas, numbers, axis=0)
        self._levels = np.delete(self._levels, numbers, axis=0)

    def _shrink(self) -> None:
        wanted_bytes = _SHARE_AFTER_SHRINKING * self._most_bytes
        fair_bytes = wanted_bytes / len(self.pictures)
        for number, picture in enumerate(self.pictures):
            if self.nbytes <= wanted_bytes:
                return
            if picture.pixels.nbytes > fair_bytes:
                rows, columns = picture.pixels.shape
                half_size = (max(columns // 2, 1), max(rows // 2, 1))
                coarser = cv2.resize(picture.pixels, half_size, interpolation=cv2.INTER_AREA)
                self.nbytes -= picture.pixels.nbytes - coarser.nbytes
                self.pictures[number] = Overview(np.asarray(coarser, np.float32), picture.area)
