"""Autofocus on pictures that a function gives, with no devices and no waiting."""

import itertools

import numpy as np

from app.focusing import FocusGauge
from app.live.focus_search import NotFound, Search, Span
from app.live.focus_sweeps import Sweep

LONG_TRAVEL = Span(-1000, 1000)


def replay(score_at, step_um, start_um=0.0, range_um=None, travel=LONG_TRAVEL, **gauge):
    """The focus or None, the message, and the depths that were visited.

    `score_at(depth_um, number)` gives the scores of the planes of the frame with that number.
    """
    visited_um = []
    numbers = itertools.count()

    def take_sweep(lowest_um, highest_um, slices, passes):
        depths_um = np.linspace(lowest_um, highest_um, slices)
        in_order_um = np.tile(depths_um, passes)
        visited_um.extend(in_order_um)
        return Sweep.of(depths_um, [score_at(depth_um, next(numbers)) for depth_um in in_order_um])

    gauge = FocusGauge(settings=None, score=None, step_um=step_um, **gauge)
    try:
        return *Search(take_sweep, gauge, start_um, travel, range_um).find(), visited_um
    except NotFound as reason:
        return None, str(reason), visited_um
