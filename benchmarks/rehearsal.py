"""Runs that hold their focus and field, played on a made-up clock and so as fast as they render.

The experiment, its steering and the holder are the real ones. Only the devices are left out.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.accessories import NO_SHIFT, Positions, Shift
from acquisition.experiment import Experiment
from acquisition.holding import Visit
from acquisition.kinds.ism.geometry import SCAN_STREAM
from acquisition.plan import Plan
from acquisition.points import Index, Point
from acquisition.preview import Frame
from acquisition.steering import Steering
from app.kinds.ism.preview import ScanFrame
from app.live.holding.holder import DriftHolder
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from reconstruction.ism.detectors import DetectorPose, detector_named
from reconstruction.ism.optics import Optics
from simulators.point_scan import PointScanOptics, photon_rates
from simulators.sensor import read_out
from simulators.specimen import Cells, Emitters
from simulators.widefield import View, WidefieldImage

Floats = NDArray[np.float64]
# The streams of a frame with that plan, whose field (z, y, x) lies there at that time.
Scene = Callable[[Plan, Floats, float], dict[str, NDArray[Any]]]

_SETUP_S = 0.04  # before each point
_TRIGGER_WAIT_S = 1.0
_DARK_COUNTS_PER_US = 2e-4


def scanned(
    emitters_at: Callable[[float], Emitters],
    light_at: Callable[[float], float] = lambda time_s: 1.0,
    pitch_nm: float = 167.0,
    aberrations_rad: tuple[tuple[str, float], ...] = (),
) -> Scene:
    """As `sim-ism` shows those emitters."""
    optics = Optics(640, 660, 1.4, 1.5, aberrations_rad)
    path = PointScanOptics(optics, detector_named("spad5x5"), DetectorPose(pitch_nm, 0.6))
    noise = np.random.default_rng(0)

    def render(plan: Plan, field_um: Floats, time_s: float) -> dict[str, NDArray[Any]]:
        scan: Any = plan.geometry
        z_um, y_um, x_um = field_um - (0, *np.multiply(scan.shape, scan.pixel_size_um) / 2)
        corner_um = (z_um, y_um, x_um)
        rates = photon_rates(emitters_at(time_s), path, corner_um, scan.pixel_size_um, scan.shape)
        per_us = rates * plan.laser_mw * light_at(time_s) + _DARK_COUNTS_PER_US
        counts = noise.poisson(per_us * scan.time_bins * scan.bin_us)
        return {SCAN_STREAM: counts.astype(np.float32)}

    return render


def photographed(cells: Cells, light_at: Callable[[float], float] = lambda time_s: 1.0) -> Scene:
    """As the first camera of `sim-cameras` shows those cells, which fire."""
    noise = np.random.default_rng(0)

    def render(plan: Plan, field_um: Floats, time_s: float) -> dict[str, NDArray[Any]]:
        geometry: Any = plan.geometry
        camera = geometry.cameras[0]
        z_um, y_um, x_um = field_um
        view = View(z_um, (y_um, x_um), camera.frame_shape, camera.pixel_size_um[0])
        mw_ms = 10 * camera.exposure_ms * light_at(time_s)
        electrons = WidefieldImage(cells, view).electrons(time_s, mw_ms, 0)
        return {camera.name: read_out(electrons, 1, noise, camera.full_scale)}

    return render


@dataclass
class Rehearsal:
    """Call `play`, and then read what happened."""

    rig: str
    scene: Scene
    drift_um: Callable[[float], Any]  # (z, y, x) by that time
    stage_error_um: float = 0.0
    stage_axes: Any = ((1, 0), (0, 1))  # where a move along (y, x) truly goes
    is_triggered: bool = False  # so that there is no look before the first point
    steers: dict[int, dict[str, float]] = field(default_factory=dict)  # before those time points
    errors_um: list[Floats] = field(default_factory=list)  # of each frame, from its first place
    corrections: int = 0
    looks: int = 0
    breaks: int = 0
    warnings: list[str] = field(default_factory=list)

    @property
    def worst_um(self) -> Floats:
        return abs(np.array(self.errors_um)).max(axis=0)

    def play(self, frames: int = 1, **settings: Any) -> "Rehearsal":
        file = load_rig(self.rig)
        settings = {"hold_focus": True, "hold_position": True} | settings
        with open_microscope(file) as microscope:
            experiment = Experiment(microscope, microscope.rig.settings_with(settings), frames)
        assert file.kind.sight
        sight = file.kind.sight.load()(experiment.plan, holds_focus=settings["hold_focus"])
        self._experiment = experiment
        self._now_s = 0.0
        self._holder = DriftHolder(sight, experiment, clock=lambda: self._now_s)
        self._steering = Steering(experiment, lambda *change: None)
        self._misses = np.random.default_rng(1)
        self._stage_um = self._miss_um = np.zeros(2)
        self._firsts_um: dict[Index, Floats] = {}
        for point in experiment.points:
            self._play_point(point, frames)
        self.warnings = [*self._holder.warnings, *self._steering.warnings]
        return self

    def _play_point(self, point: Point, frames: int) -> None:
        if point.opens_time_point:
            if point.index.time == 0:
                self._lapse_began_s = self._now_s
            self._now_s = max(self._now_s, self._lapse_began_s + point.due_s)
            if changes := self.steers.get(point.index.time):
                self._steering.ask(changes, None)
                self._steering.obey(self._holder.note_move)
        self._correct(point)
        if self.is_triggered and not self.errors_um:
            self._now_s = self._lapse_began_s = self._now_s + _TRIGGER_WAIT_S
        for number in range(1, frames + 1):
            frame, field_um = self._take(self._steering.steered(point))
            first_um = self._firsts_um.setdefault(point.index._replace(time=0), field_um)
            self.errors_um.append(field_um - first_um)
            if self._holder.see(frame) and number < frames:
                self.breaks += 1
                self._correct(point)
        if self.is_triggered and point.index == Index():
            self._correct(point)

    def _correct(self, point: Point) -> None:
        position = point.index.position
        visit = Visit(point.index, self._steering.centre_of(position), self._now_s)
        may_look = bool(self.errors_um) or not self.is_triggered
        step = self._holder.before(visit, partial(self._look, visit) if may_look else None)
        self.corrections += step != NO_SHIFT
        self._steering.correct(position, step)
        self._now_s += _SETUP_S

    def _look(self, visit: Visit, shift: Shift) -> list[Frame]:
        self.looks += 1
        self._now_s += _SETUP_S
        targets = self._experiment.shifted(visit.centre, shift)
        frame, _ = self._take(Point(visit.at._replace(z=0, colour=0), targets))
        return [frame]

    def _take(self, point: Point) -> tuple[Frame, Floats]:
        experiment, time_s = self._experiment, self._now_s
        place = point.targets.laid_over(experiment.home)
        plan = experiment.plan.at(0, experiment.segment(point, place, experiment.plan))
        as_steered = plan.model_copy(update={"laser_mw": experiment.settings.laser_mw})
        field_um = self._reached_um(place) - self.drift_um(time_s)
        self._now_s += plan.frame_period_s
        streams = self.scene(as_steered, field_um, time_s)
        frame = (ScanFrame if SCAN_STREAM in streams else Frame)(
            number=0,
            time_s=time_s,
            arrival_s=self._now_s,
            streams=streams,
            pixel_size_um=None,
            plan=plan,
        )
        return frame, field_um

    def _reached_um(self, place: Positions) -> Floats:
        stage_um = np.array([place.stage_y_um, place.stage_x_um])
        if (stage_um != self._stage_um).any():
            self._stage_um = stage_um
            self._miss_um = self._misses.normal(0, self.stage_error_um, 2)
        return np.array([place.focus_um, *(self.stage_axes @ stage_um + self._miss_um)])
