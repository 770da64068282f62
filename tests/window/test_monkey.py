"""A short session of random actions in the real window. `benchmarks.monkey` makes long ones."""

import pytest

from benchmarks.monkey.session import play


@pytest.mark.timeout(600)
@pytest.mark.parametrize("rig", ["sim-ism", "sim-transim"])
def test_random_actions_never_freeze_the_window_or_outlast_stop(qapp, tmp_path, rig):
    report = play(rig, actions=50, seed=1, folder=tmp_path)
    assert not report.errors, "\n".join(report.errors)
    assert report.stops_s and report.stops_after_kill_s
    assert report.longest_wait_s < 1, report.slowest_action
