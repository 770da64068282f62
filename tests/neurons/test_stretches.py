"""Trials that follow each other at once, and late frames that are no trials."""

import numpy as np
import pytest

from reconstruction.neurons.stretches import stretches_of


def times_s(pauses_s, frames=750):
    """At 50 Hz, with those pauses before those frames."""
    steps_s = np.full(frames, 0.02)
    steps_s[list(pauses_s)] += list(pauses_s.values())
    return np.cumsum(steps_s)


def starts(times):
    return [stretch.start for stretch in stretches_of(times)[1:]]


def test_short_pauses_that_recur_are_all_gaps():
    pauses_s = dict(zip(range(75, 750, 75), np.linspace(0.09, 0.02, 9), strict=True))
    times, expected = times_s(pauses_s), np.array(list(pauses_s))
    assert starts(times) == expected.tolist()
    assert starts(times[30:700]) == (expected - 30).tolist()
    assert starts(np.delete(times, 320)) == (expected - (expected > 320)).tolist()
    assert starts(times[:225]) == [75, 150]


@pytest.mark.parametrize(
    "pauses_s",
    [
        dict.fromkeys([100, 130, 300, 520, 700], 0.06),
        dict.fromkeys([20, 40, 60], 0.06),
        dict.fromkeys([250, 600], 0.06),
        dict.fromkeys(range(50, 750, 50), 0.02),
        dict.fromkeys(range(4, 750, 4), 0.06),
    ],
    ids=["at random", "for a while", "twice", "one lost frame in fifty", "sent in fours"],
)
def test_frames_that_are_late_make_no_trials(pauses_s):
    assert starts(times_s(pauses_s)) == []
