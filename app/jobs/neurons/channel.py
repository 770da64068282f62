"""Which channel of a movie shows the activity, judged on a small sample of it."""

import numpy as np

from acquisition.files.series import Series, Window
from reconstruction.filters import Image
from reconstruction.neurons.liveliness import liveliness
from reconstruction.neurons.motion.grid import Grid
from reconstruction.neurons.motion.peak import PeakFinder
from reconstruction.progress import Progress

_MOMENTS = 48  # in all planes together
_MOST_PLANES = 3
_MOST_SIDE_PX = 256
_MOST_FRAMES_IN_AN_IMAGE = 3


def liveliness_by_channel(series: Series, progress: Progress) -> list[float]:
    """From 0 to 1 for each, in the middle of a few planes."""
    shape = series.shape
    rows, columns = (
        slice(max(side - _MOST_SIDE_PX, 0) // 2, (side + _MOST_SIDE_PX) // 2)
        for side in shape.image
    )
    parts = np.array_split(np.arange(shape.z), min(shape.z, _MOST_PLANES))
    planes = [int(part[len(part) // 2]) for part in parts]
    moments = min(_MOMENTS // len(planes), shape.t // 2)
    frames = 2 * min(shape.t // (2 * moments), _MOST_FRAMES_IN_AN_IMAGE)
    scores = np.zeros(shape.channel)
    # At uneven steps, which cannot keep time with a stimulus.
    slack = np.random.default_rng(0).integers(shape.t // moments - frames + 1, size=moments)
    starts = np.arange(moments) * (shape.t // moments) + slack
    for number, plane in enumerate(planes):
        for channel in range(shape.channel):
            report = progress.nth(number, len(planes)).nth(channel, shape.channel)
            window = Window(slice(channel, channel + 1), rows, columns)
            pairs = []
            for moment, start in enumerate(starts.tolist()):
                report(moment / moments)
                times = range(start, start + frames)
                if not series.blank[times, plane, channel].any():
                    images = [series.window(time, plane, window)[0] for time in times]
                    pairs.append([np.mean(images[half::2], 0, np.float32) for half in (0, 1)])
            if pairs:
                scores[channel] += liveliness(_aligned(np.nan_to_num(pairs, posinf=0, neginf=0)))
    return (scores / len(planes)).tolist()


def _aligned(pairs: Image) -> Image:
    """To the nearest pixel, which leaves their noise as it is, and cut to what all of them show."""
    shape = pairs.shape[2:]
    grid = Grid(shape)
    patterns = [grid.shrink(pair.sum(axis=0)).pattern for pair in pairs]
    peaks = map(PeakFinder(grid, np.mean(patterns, axis=0)), patterns)
    shifts = np.rint([grid.zoom * peak.shift * peak.is_clear for peak in peaks]).astype(int)
    shifts -= shifts.min(axis=0)
    height, width = (shape - shifts.max(axis=0)).clip(min=1)
    corners = np.minimum(shifts, np.subtract(shape, (height, width)))
    return np.array(
        [
            pair[:, y : y + height, x : x + width]
            for pair, (y, x) in zip(pairs, corners, strict=True)
        ]
    )
