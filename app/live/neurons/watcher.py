"""The watcher that turns each frame of a run into the activity of its cells."""

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import SettingsError
from acquisition.files.dark_levels import DarkLevel
from acquisition.files.hdf5 import Rows
from acquisition.files.live_cells import activity_rows, cell_rows
from acquisition.files.neurons.table import Neurons
from acquisition.files.signals import OUTPUTS
from acquisition.plan import Plan
from acquisition.settings import FIND, Settings
from acquisition.validation import as_path
from acquisition.watching import Effects, Glimpse
from app.live.neurons.activity import Activity
from app.live.neurons.choice import Field, Shape, check_spots, field_in, with_spots
from app.live.neurons.finding import LEAST_BINS, Finder, bins_in
from app.live.neurons.stimulated import Stimulated
from reconstruction.neurons.live.averages import Responses
from reconstruction.neurons.live.change import RunningChange
from reconstruction.neurons.live.reading import VolumeReader

_REFERENCE_S = 0.2  # of frames, whose mean image spots are followed on
_MOST_UNHEARD = 10_000


class LiveCells:
    """Making it checks the settings, so that a wrong file is refused before any light."""

    def __init__(
        self,
        settings: Settings,
        plan: Plan,
        show: Callable[[Activity], None],
        keep_found_as: Path | None = None,
    ) -> None:
        """`show` is given each frame's activity, on the watching thread, and must not wait."""
        self._settings = settings
        self._plan = plan
        self._show = show
        self._keep_found_as = keep_found_as
        self.found_in: Path | None = None  # that file, once it holds the cells
        self.has_ended = False
        self._shape = shape = _shape_of(settings, plan)
        check_spots(settings.live_spots, shape)
        self.cells: Neurons | None = None  # once they are known. A rejected one reads NaN
        self._reader: VolumeReader | None = None
        self._change: RunningChange | None = None
        self._stimulated: Stimulated | None = None
        self._averaging = threading.Lock()
        self._offsets: NDArray[np.float64] | None = None  # of each plane
        self._unheard: deque[Rows] = deque(maxlen=_MOST_UNHEARD)
        self._unaveraged: deque[Activity] = deque(maxlen=_MOST_UNHEARD)
        self._frames_to_learn = 0
        self._finder: Finder | None = None
        self._is_looking = True
        self._read = self._unmatched = 0
        self.warnings: list[str] = []
        if settings.live_cells.strip().lower() == FIND:
            _check_time_to_find(settings, plan)
            self._finder = Finder(shape, plan.frame_period_s, settings.find_cells_s)
        elif settings.live_cells:
            self._settle_on(field_in(as_path(settings.live_cells), shape))
            if self.cells is None:
                raise SettingsError(f"live_cells: {settings.live_cells} has no accepted neuron")
        else:
            self._settle_on(None)
            self._frames_to_learn = math.ceil(_REFERENCE_S / plan.frame_period_s)
        if not self._finder and (problem := self._unknown_cell()):
            raise SettingsError(problem)

    @property
    def doing(self) -> str:
        """How far the finding of the cells has come, while that goes on."""
        return self._finder.doing if self._finder and self._is_looking else ""

    def responses(self) -> dict[str, Responses]:
        """To each kind of stimulus so far. It is safe from any thread."""
        with self._averaging:
            return self._stimulated.responses() if self._stimulated else {}

    def take_dark(self, levels: Mapping[str, DarkLevel]) -> None:
        streams = self._plan.geometry.cell_streams
        if all(stream.name in levels for stream in streams):
            rows = {stream.name: levels[stream.name].columns[None] for stream in streams}
            self._offsets = np.array([plane.mean() for plane in self._plan.geometry.split(rows)])

    def hear(self, rows: Rows) -> None:
        if rows.dataset.startswith(f"{OUTPUTS}/"):
            self._unheard.append(rows)

    def take(self, glimpse: Glimpse, effects: Effects) -> None:
        planes = self._plan.geometry.split(glimpse.pictures)
        if self._finder and self._is_looking:
            self._look_for_cells(self._finder, planes)
        if self._reader is None or self.cells is None:
            return
        copies = self._reader.shrink(planes)
        if not glimpse.is_whole():
            return
        if self._frames_to_learn:
            self._frames_to_learn -= 1
            self._reader.learn(copies)
        light = self._reader.read(copies)
        change = self._change or self._begin(self.cells, effects)
        dff = np.full(len(self.cells), np.nan, np.float32)
        dff[self.cells.accepted] = change(light.total, light.own)
        effects.react(dff, glimpse.arrived_s)
        activity = Activity(glimpse.number, glimpse.time_s, dff, light.shift_px, glimpse.arrived_s)
        self._show(activity)
        for rows in activity_rows(activity.number, activity.time_s, dff, activity.shift_px):
            effects.keep(rows)
        self._read += 1
        if np.isnan(light.shift_px).any():
            self._unmatched += 1
        else:
            self._average(activity)

    def end(self) -> list[str]:
        self.has_ended = True
        if self._finder:
            self._finder.close()
        with self._averaging:
            if self._stimulated:
                self._catch_up(self._stimulated)
                self._stimulated.finish()
        if self._is_looking and self._finder:
            self.warnings.append("The run ended before its live cells had been found.")
        if self._unmatched:
            self.warnings.append(
                f"{self._unmatched} of {self._read} frames did not show the field of the live "
                "cells, so they have no ΔF/F and no rule acted on them."
            )
        return self.warnings

    def _look_for_cells(self, finder: Finder, planes: Sequence[NDArray[Any]]) -> None:
        field = finder.take(planes)
        if field is None:
            return
        if self._keep_found_as and field.neurons.accepted.any():
            finder.keep_as(self._keep_found_as)
            self.found_in = self._keep_found_as
        self._settle_on(field)
        finder.close()
        if self.cells and not field.neurons.accepted.any():
            self.warnings.append("No live cell was found, so only the spots are read.")
        if problem := self._unknown_cell() if self.cells else "No live cell was found":
            self.warnings.append(f"{problem}.")

    def _settle_on(self, field: Field | None) -> None:
        """With None there are only spots."""
        self._is_looking = False
        cells = with_spots(field.neurons if field else None, self._settings.live_spots, self._shape)
        if cells is None:
            return
        rows = cells.accepted
        self._reader = VolumeReader(self._shape, cells.plane[rows], cells.footprints[rows])
        self.cells = cells
        if field:
            self._reader.learn(self._reader.shrink(list(field.mean)))
            self._offsets = field.offsets if self._offsets is None else self._offsets

    def _unknown_cell(self) -> str:
        """Which rule names a cell that is not read out, if any does."""
        known = np.ones(len(self._settings.live_spots), bool)
        if self.cells:
            known = self.cells.accepted
        for number, rule in enumerate(self._settings.rules, start=1):
            for cell in rule.cells:
                if cell > len(known):
                    return f"rules.{number}: cell {cell} is none of the {known.sum()} live cells"
                if not known[cell - 1]:
                    return f"rules.{number}: cell {cell} was rejected, so it is not read out"
        return ""

    def _begin(self, cells: Neurons, effects: Effects) -> RunningChange:
        """At the first frame, since the dark has been measured by then."""
        period_s = self._plan.frame_period_s
        if self._offsets is None:
            self._offsets = np.zeros(self._shape[0])
            self.warnings.append("The camera's offset is unknown, so the live ΔF/F is too small.")
        self._change = RunningChange(self._offsets[cells.plane[cells.accepted]], period_s)
        self._stimulated = Stimulated(self._plan.signals, len(cells), period_s)
        for rows in cell_rows(cells.plane, cells.centre_px):
            effects.keep(rows)
        return self._change

    def _average(self, activity: Activity) -> None:
        """While another thread reads the averages, it is left for the next frame."""
        assert self._stimulated
        self._unaveraged.append(activity)
        if self._averaging.acquire(blocking=False):
            try:
                self._catch_up(self._stimulated)
            finally:
                self._averaging.release()

    def _catch_up(self, stimulated: Stimulated) -> None:
        while self._unheard:
            stimulated.hear(self._unheard.popleft())
        while self._unaveraged:
            stimulated.add(self._unaveraged.popleft())


def _shape_of(settings: Settings, plan: Plan) -> Shape:
    streams = plan.geometry.cell_streams
    if not streams:
        raise SettingsError("live cells are read from cameras, and this microscope has none")
    if settings.slices > 1 or len(settings.colours) > 1:
        raise SettingsError("live cells need the same picture in every frame: one slice and colour")
    blank = {stream.name: np.empty(stream.block_shape, np.uint16) for stream in streams}
    planes = plan.geometry.split(blank)
    height, width = planes[0].shape
    return len(planes), height, width


def _check_time_to_find(settings: Settings, plan: Plan) -> None:
    period_s = plan.frame_period_s
    if bins_in(settings.find_cells_s, period_s) < LEAST_BINS:
        raise SettingsError(f"find_cells_s must hold {LEAST_BINS} frames, of {period_s:g} s each")
    if plan.frames and plan.frames * period_s <= settings.find_cells_s:
        raise SettingsError(
            f"this run lasts {plan.frames * period_s:g} s, so it would end before its live cells "
            f"are found in the first {settings.find_cells_s:g} s"
        )
