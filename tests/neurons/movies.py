"""Small movies of a few round cells, whose activity a test chooses."""

from pathlib import Path

import numpy as np
from scipy import ndimage, signal

from acquisition.files.arrays import series_of
from acquisition.files.axes import NamedAxes
from acquisition.files.provenance import Step
from acquisition.files.results import ExtraDatasets, writing_results
from acquisition.files.series import for_each_plane

SHAPE = (48, 64)
CENTRES = np.array([(12, 11), (14, 31), (11, 52), (35, 13), (33, 33), (36, 53)], float)


def transients(spikes, decay_frames=7.0):
    return signal.lfilter([1.0], [1, -np.exp(-1 / decay_frames)], spikes)


def firing(frames=200, seed=0):
    """The ΔF/F (cell, time) of cells that each fire five times."""
    order = np.random.default_rng(seed).random((len(CENTRES), frames)).argsort(axis=1)
    return transients(order < 5)


def bodies(shift=(0, 0)):
    y, x = np.indices(SHAPE)
    discs = [1.0 * (np.hypot(y - down, x - across) < 4.2) for down, across in CENTRES + shift]
    return ndimage.gaussian_filter(discs, (0, 0.6, 0.6))


def photons(dff, resting=60.0, neuropil=20.0, shift=(0, 0), texture=0.1):
    """What each pixel expects, as (time, y, x)."""
    grain = ndimage.gaussian_filter(np.random.default_rng(99).normal(size=SHAPE), 2, mode="wrap")
    ground = neuropil * (1 + texture * np.roll(grain, shift, (0, 1)) / grain.std())
    return ground + np.tensordot(resting * (1 + dff.T), bodies(shift), 1)


def counts(light, offset=100, seed=0):
    return (offset + np.random.default_rng(seed).poisson(light)).astype(np.uint16)


def saved(path, movie, times_s, axes="TYX", **facts):
    """In a file that holds the time of each frame."""
    series = series_of(movie, NamedAxes(axes), Path("movie"), "array")
    series = series.with_facts(times_s=for_each_plane(times_s, series.shape), **facts)
    series = series.with_facts(steps=(Step(job="export", source="array"),))
    with writing_results(path, path.name, 1) as write:
        write(series, ExtraDatasets())
    return path


def rows_of_cells(centres_px, shift=(0, 0)):
    """The row of each true cell, all of which must have been found."""
    distance = np.linalg.norm(centres_px[:, None] - CENTRES - shift, axis=-1)
    assert len(distance) and distance.min(axis=0).max() < 1.5
    return distance.argmin(axis=0)
