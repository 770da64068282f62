"""What was seen, put together at the resolution of a screen."""

from collections import deque
from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from app.viewing.slide.area import Framing, as_areas
from app.viewing.slide.glimpses import Overview
from reconstruction.display.levels import Levels

_WHITE = 255
UNSEEN = 0  # the grey of a place with no picture; black is one above it


class Canvas:
    """It is painted a few pictures at a time, so that thousands never hold the window up."""

    def __init__(self, framing: Framing, pictures: Iterable[Overview]) -> None:
        self.framing = framing
        self.values = np.full(framing.shape, np.nan, np.float32)
        self.waiting = deque(pictures)

    def paint(self, most_pictures: int) -> None:
        pictures = [self.waiting.popleft() for _ in range(min(most_pictures, len(self.waiting)))]
        edges_px = self.framing.edges_px(as_areas([picture.area for picture in pictures]))
        for picture, edges in zip(pictures, edges_px.round().astype(int).tolist(), strict=True):
            self._paint_one(picture.pixels, *edges)

    def greys(self, levels: Levels) -> NDArray[np.uint8]:
        black, white = levels
        greys = (self.values - black) * (_WHITE / (white - black))
        greys.clip(UNSEEN + 1, _WHITE, out=greys)
        return np.nan_to_num(greys, nan=UNSEEN, copy=False).astype(np.uint8)

    def _paint_one(
        self, pixels: NDArray[np.float32], top: int, left: int, bottom: int, right: int
    ) -> None:
        height = max(bottom - top, 1)  # a field that is smaller than a pixel still shows
        width = max(right - left, 1)
        first_row = max(top, 0)
        first_column = max(left, 0)
        part = self.values[first_row : max(top + height, 0), first_column : max(left + width, 0)]
        if not part.size:
            return
        rows, columns = pixels.shape
        if height < rows or width < columns:
            if part.shape == (height, width):
                part[:] = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
                return
            rows, columns = min(rows, height), min(columns, width)
            smaller = cv2.resize(pixels, (columns, rows), interpolation=cv2.INTER_AREA)
            pixels = np.asarray(smaller, np.float32)
        # Only the part in view is enlarged, since the whole may be millions of pixels wide.
        down = (np.arange(part.shape[0]) + first_row - top + 0.5) * rows / height
        across = (np.arange(part.shape[1]) + first_column - left + 0.5) * columns / width
        part[:] = pixels[down.astype(int)][:, across.astype(int)]
