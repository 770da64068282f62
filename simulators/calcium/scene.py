"""What a simulated calcium movie shows, and how it is taken."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from simulators.calcium.detectors import Camera, Photomultiplier


@dataclass(frozen=True)
class Trials:
    """The frames are shared evenly among trials, each with a stimulus a third of the way in."""

    count: int = 10
    gap_s: float = 0.0  # between two trials, in which life goes on unrecorded
    responsive_share: float = 0.4  # of the active cells
    reliability: float = 0.8  # the chance that such a cell answers in one trial
    response_spikes: float = 4.0  # in a typical answer


@dataclass(frozen=True)
class Scene:
    """The specimen and the recording. Shares are from 0 to 1, and pairs are (y, x)."""

    shape: tuple[int, int] = (96, 128)
    planes: int = 1
    frames: int = 600
    rate_hz: float = 15.0
    trials: Trials | None = None

    cells: int = 50  # in all planes, with the silent ones
    diameter_px: float = 9.0
    spacing: float = 0.65  # the least distance between centres, in diameters
    nuclear_share: float = 0.0  # the others are rings, with a dark nucleus
    two_plane_share: float = 0.0  # are seen, more dimly, in a neighbouring plane too

    silent_share: float = 0.15
    ensemble_share: float = 0.3  # of the active cells, which often fire with their group
    bursts_hz: float = 0.1  # of a typical cell
    dff_per_spike: float = 0.6
    rise_s: float = 0.05
    decay_s: float = 0.7

    photons: float = 10.0  # in a mean pixel of a frame, at rest and before bleaching
    cell_contrast: float = 1.2  # a typical cell's own light at rest, over the neuropil's
    neuropil_dff: float = 0.15  # the standard deviation of the neuropil's activity
    bleaching: float = 0.15  # the share of the light that is gone by the end
    detector: Camera | Photomultiplier = field(default_factory=Photomultiplier)

    motion_px: float = 2.0  # rigid: its root mean square is this over √2, as for a sine
    deformation_px: float = 0.0  # smooth, on top of the rigid motion, and measured alike
    twitches_hz: float = 0.05

    @property
    def trial_starts(self) -> NDArray[np.intp]:
        """The first frame of each trial."""
        count = self.trials.count if self.trials else 0
        return np.linspace(0, self.frames, count, endpoint=False).astype(np.intp)

    @property
    def markers(self) -> NDArray[np.intp]:
        """The frame of each stimulus."""
        return self.trial_starts + np.diff(self.trial_starts, append=self.frames) // 3

    @property
    def ticks(self) -> NDArray[np.intp]:
        """When each frame is taken, in frame periods, which run on through the gaps."""
        frames = np.arange(self.frames)
        if not self.trials:
            return frames
        gaps_before = np.searchsorted(self.trial_starts, frames, side="right") - 1
        return frames + gaps_before * round(self.trials.gap_s * self.rate_hz)

    @property
    def tick_count(self) -> int:
        return int(self.ticks[-1]) + 1


# Two-photon cortex: ring-shaped cells that overlap, in dim light.
CROWDED = Scene(shape=(224, 224), frames=1500, cells=260)
