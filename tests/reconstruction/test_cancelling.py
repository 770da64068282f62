"""Long computations report steadily, and end as soon as the report raises."""

import numpy as np
import pytest
from scipy import ndimage

from reconstruction.lightsheet.cuts import SIDES
from reconstruction.lightsheet.destripe import Destriper
from reconstruction.lightsheet.fusion import Search, fuse_four, fuse_two
from reconstruction.lightsheet.leonardo import fit
from reconstruction.lightsheet.leonardo.destriper import LeonardoDestriper
from reconstruction.lightsheet.registration import register
from reconstruction.lightsheet.resampling import resampled
from reconstruction.lightsheet.stacks import Stack
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.neurons.motion.template import sampled_template
from reconstruction.volumes.alignment import beads_in_focus, sharpness
from reconstruction.volumes.beads import bead_widths
from reconstruction.volumes.densify import Densifier
from reconstruction.volumes.scoring import interpolations, scores
from reconstruction.volumes.slim import Slim


class Stop(Exception):
    pass


def beads():
    volume = np.zeros((17, 60, 76), np.float32)
    volume[8, 10:55:13, 9:70:14] = 1e5
    noise = np.random.default_rng(0).random(volume.shape, np.float32)
    return 100 + ndimage.gaussian_filter(volume, 1.5) + noise


VOLUME = beads()
STACK = Stack(VOLUME.shape, VOLUME.__getitem__)
VIEW = Stack(VOLUME.shape, lambda z: VOLUME[z, None])
CURVE = np.array([sharpness(image) for image in VOLUME])

# Each with the fewest reports that show it to report from within its loops.
WORK = {
    "destripe": (lambda report: Destriper("left", (0, 5, -5))(VOLUME[8], report), 4),
    "fusion": (lambda report: fuse_two([VIEW] * 2, Search(SIDES), None, report), 34),
    "four views": (lambda report: fuse_four([VIEW] * 4, Search(SIDES), None, report), 68),
    "resampling": (lambda r: resampled(STACK, np.eye(4), np.ones(3), STACK.shape, r).read(0), 2),
    "beads in focus": (lambda report: beads_in_focus(VOLUME.__getitem__, CURVE, report), 30),
    "bead widths": (lambda report: bead_widths(VOLUME, report), 50),
    "densify": (lambda report: Densifier(Slim(2), 2, (100, 900))(VOLUME[:7], report), 10),
    "interpolations": (lambda report: interpolations(VOLUME, 2, report), 3),
    "scores": (lambda report: scores(VOLUME + 1, VOLUME, 4, report), 17),
    "motion": (
        lambda report: sampled_template(VOLUME.__getitem__, np.arange(len(VOLUME)), False, report),
        51,
    ),
}


def stop_at(count, shares):
    def report(share):
        shares.append(share)
        if len(shares) >= count:
            raise Stop

    return report


@pytest.mark.parametrize("name", WORK)
def test_progress_rises_from_0_to_1_and_can_cancel(name):
    work, fewest_reports = WORK[name]
    shares = []
    work(shares.append)
    assert len(shares) >= fewest_reports
    assert np.diff([0, *shares, 1]).min() > -1e-9
    with pytest.raises(Stop):
        work(stop_at(len(shares) // 2, []))


def test_registration_is_cancelled_from_within_the_optimiser():
    shares = []
    count = 2 * len(VOLUME) + 4  # both stacks have been read, and a few steps taken
    with pytest.raises(Stop):
        register(STACK, STACK.flipped("x"), np.ones(3), None, stop_at(count, shares))
    assert len(shares) == count
    assert shares[-4:] == [0.4] * 4


def test_leonardo_is_cancelled_within_one_step_on_a_large_slice(monkeypatch):
    monkeypatch.setattr(fit, "_LARGE_TENSOR", 1000)
    shares = []
    with pytest.raises(Stop):
        LeonardoDestriper("left", (0,), Stripes())(VOLUME[8], VOLUME[8] > 0, 0, stop_at(30, shares))
    assert set(shares) == {0}
