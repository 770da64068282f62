"""Whether a trace's highest values follow each other in time, as a cell's do and noise's do not.

The test uses only their order, so it holds for any detector's noise, however long its tail.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from reconstruction.neurons.sources.fluctuations import noise_of

FALSE_SHARE = 0.01  # of the cells that are kept; with no true cell, the chance of any
_DRIFT_BINS = 241
_HIGH_LEVEL = 1.5  # times the noise
_COUNTS = np.unique(np.geomspace(3, 3000, 16).round().astype(int))


def p_value(trace: NDArray[np.floating]) -> float:
    """The chance that the same values in a random order would be as clustered."""
    bins = len(trace)
    if bins > _DRIFT_BINS:
        trace = trace - ndimage.percentile_filter(trace, 30, _DRIFT_BINS, mode="reflect")
    high = np.count_nonzero(trace > np.quantile(trace, 0.3) + _HIGH_LEVEL * noise_of(trace))
    counts = _COUNTS[min(high, bins // 2) >= _COUNTS]
    highest_first = np.argsort(-trace)
    chances = [_chance_of_runs(np.sort(highest_first[:count]), bins) for count in counts]
    return min(1.0, len(chances) * min(chances)) if chances else 1.0


def _chance_of_runs(chosen: NDArray[np.intp], bins: int) -> float:
    """That so many bins, chosen at random, form as few runs as these (Wald and Wolfowitz)."""
    count = len(chosen)
    runs = np.arange(1, 2 + np.count_nonzero(np.diff(chosen) > 1))
    ways = _log_choices(count - 1, runs - 1) + _log_choices(bins - count + 1, runs)
    return float(np.exp(ways - _log_choices(bins, count)).sum())


def _log_choices(count: int, chosen: int | NDArray[np.integer]) -> NDArray[np.floating]:
    return -np.log(count + 1) - special.betaln(count - chosen + 1, chosen + 1)


def are_significant(p_values: NDArray[np.floating], tests: float) -> NDArray[np.bool_]:
    """By Benjamini and Hochberg's rule, where these are the best of so many `tests`."""
    ordered = np.sort(p_values)
    limits = FALSE_SHARE * np.arange(1, len(ordered) + 1) / max(tests, len(ordered), 1)
    return p_values <= ordered[ordered <= limits].max(initial=-1)
