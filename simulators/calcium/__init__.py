"""Calcium movies with a known truth: `CalciumMovie(CROWDED, seed=0).frame(time)`."""

from simulators.calcium.detectors import Camera, Photomultiplier
from simulators.calcium.movie import CalciumMovie
from simulators.calcium.scene import CROWDED, Scene, Trials

__all__ = ["CROWDED", "CalciumMovie", "Camera", "Photomultiplier", "Scene", "Trials"]
