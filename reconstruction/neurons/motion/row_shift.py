"""The shift of the odd rows against the even ones, which a bidirectional scan can leave."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from reconstruction.filters import Image

_FARTHEST_PX = 10
_SAMPLED_PX = 8192  # of the odd rows of a frame
_LEAST_PIECE_PX = 8  # of a row: each piece is one witness
_MOST_PIECES = 16  # in a row
_BLUR_PX = 1.5
# In standard errors. A fixed pattern could convince all frames, and one odd frame all pieces.
_LEAST_EVIDENCE_OF_FRAMES = 5.0
_LEAST_EVIDENCE_OF_PIECES = 4.0


class RowShiftSample:
    """Compares odd rows with the mean of their two neighbours, which a slanted edge cannot fool."""

    def __init__(self) -> None:
        self._matches: list[Image] = []  # for each frame, as (shift, piece)

    def add(self, frame: NDArray[Any]) -> None:
        """All frames (y, x) have one size."""
        height, width = frame.shape
        odd = np.arange(1, height - 1, 2)
        odd = odd[:: len(odd) * width // _SAMPLED_PX + 1]
        between = (frame[odd - 1].astype(np.float32) + frame[odd + 1]) / 2
        own, expected = _slopes(frame[odd]), _slopes(between)
        reach_px = min(_FARTHEST_PX, width // 4)
        pieces = int(np.clip((width - 2 * reach_px) // _LEAST_PIECE_PX, 1, _MOST_PIECES))
        length_px = (width - 2 * reach_px) // pieces * pieces
        expected = expected[:, reach_px : reach_px + length_px].reshape(len(odd), pieces, -1)
        shifted = np.lib.stride_tricks.sliding_window_view(own, length_px, axis=1)
        shifted = shifted[:, : 2 * reach_px + 1].reshape(len(odd), 2 * reach_px + 1, pieces, -1)
        matches = np.einsum("rspx,rpx->srp", shifted, expected)
        self._matches.append(matches.reshape(len(matches), -1))

    def shift_px(self) -> int:
        """How far the odd rows lie to the right. It is 0 without clear evidence."""
        matches = np.nan_to_num(self._matches, posinf=0, neginf=0).astype(float)
        unshifted = matches.shape[1] // 2
        best = int(matches.sum(axis=(0, 2)).argmax())
        gains = matches[:, best] - matches[:, unshifted]  # (frame, piece)
        is_clear = (
            _evidence(gains.sum(axis=1)) > _LEAST_EVIDENCE_OF_FRAMES
            and _evidence(gains.sum(axis=0)) > _LEAST_EVIDENCE_OF_PIECES
        )
        return best - unshifted if is_clear else 0


def rows_moved_back(frame: NDArray[Any], shift_px: int) -> NDArray[Any]:
    """The end of an odd row that was not scanned is taken from the row above."""
    if not shift_px:
        return frame
    moved = frame.copy()
    odd, above = moved[1::2], frame[:-1:2]
    if shift_px > 0:
        odd[:, :-shift_px] = frame[1::2, shift_px:]
        odd[:, -shift_px:] = above[:, -shift_px:]
    else:
        odd[:, -shift_px:] = frame[1::2, :shift_px]
        odd[:, :-shift_px] = above[:, :-shift_px]
    return moved


def _slopes(rows: NDArray[Any]) -> Image:
    """Along the rows, after a blur against noise."""
    blurring = cv2.getGaussianKernel(9, _BLUR_PX).ravel()
    kernel = np.convolve(blurring, [1, 0, -1])
    return np.asarray(cv2.filter2D(rows.astype(np.float32), -1, kernel[None]))


def _evidence(gains: NDArray[np.float64]) -> float:
    """Their sum in units of what it would be with random signs.

    Roots are summed, so that a few bright cells do not drown the others.
    """
    roots = np.sign(gains) * np.sqrt(abs(gains))
    return float(roots.sum() / (np.linalg.norm(roots) + 1e-30))
