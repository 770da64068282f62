"""One calibration and one set-up for all positions of a file that were scanned alike.

A tile that calibrated itself would differ from its neighbours in its PSFs and its brightness, and
an empty one could not calibrate at all. So each group takes both from its best scan.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.series import Series
from app.jobs.ism.choosing import best_place, calibrated_colour, sharing_calibration
from app.jobs.ism.inputs import ColourScans
from app.jobs.ism.options import PINHOLES
from app.jobs.request import Request
from reconstruction.ism.calibration import Calibration
from reconstruction.progress import Progress

_MOST_LENDERS_TRIED = 8  # groups, of which a script's recording may have a thousand

ColoursOf = Callable[[Series], list[ColourScans]]


class AlikePositions:
    """The groups of a file's positions. They are the same whichever positions a job is to write."""

    def __init__(self, request: Request[Any], colours_of: ColoursOf, method: str) -> None:
        self._series_at = lru_cache(maxsize=1)(request.other_positions())
        self._colours_of = colours_of
        self._method = method
        self._scans: dict[Hashable, dict[int, int]] = {}  # how many each position of a group has
        self._pixel_um: dict[Hashable, float] = {}
        self._models: dict[Hashable, list[ColourScans]] = {}
        self._borrowing: dict[Hashable, list[ColourScans]] = {}
        for position in range(request.positions_in_file):
            request.progress.heartbeat()
            try:
                series = self._series_at(position)
            except (FileError, SettingsError):  # the chosen part does not fit it
                continue
            if scans := series.shape.t * series.shape.z:
                group = _group_of(series)
                self._scans.setdefault(group, {})[position] = scans
                self._pixel_um[group] = max(series.pixel_size_um or [np.inf])

    def has_finer_than(self, series: Series) -> bool:
        return min(self._pixel_um.values()) < self._pixel_um[_group_of(series)]

    def modelled(
        self, series: Series, colours: list[ColourScans], progress: Progress
    ) -> list[ColourScans]:
        """One position's colours, each with the instrument and the `model` of its group."""
        group = _group_of(series)
        if group not in self._borrowing:
            self._borrowing[group] = self._with_lender(self._models_of(group, progress), progress)
        return [
            replace(colour, instrument=model.instrument, model=model)
            for colour, model in zip(colours, self._borrowing[group], strict=True)
        ]

    def calibrated(
        self, series: Series, colours: list[ColourScans], progress: Progress
    ) -> list[ColourScans]:
        """As `modelled`, for a job that takes only the calibration from the group."""
        calibrated = []
        for own, alike in zip(colours, self.modelled(series, colours, progress), strict=True):
            instrument = replace(alike.instrument, flaws=own.instrument.flaws)
            calibrated.append(replace(own, instrument=instrument))
        return calibrated

    def _models_of(self, group: Hashable, progress: Progress) -> list[ColourScans]:
        """Each colour at the position that has its best scan."""
        if group not in self._models:
            colours = self._colours_of(self._series_at(next(iter(self._scans[group]))))
            best = [self._at_best(colour, group, progress.part(0, 0)) for colour in colours]
            if len(best) == 1:
                self._models[group] = [calibrated_colour(best[0], progress)]
            else:
                self._models[group] = sharing_calibration(best, self._method, progress)
        return self._models[group]

    def _at_best(self, colour: ColourScans, group: Hashable, progress: Progress) -> ColourScans:
        positions = list(self._scans[group])
        edges = np.cumsum([0, *self._scans[group].values()])

        def located(scan: int) -> ColourScans:
            """Scans are counted through all the positions of the group."""
            member = int(np.searchsorted(edges, scan, side="right")) - 1
            own = self._series_at(positions[member])
            return replace(
                colour, series=own, chosen=divmod(scan - int(edges[member]), own.shape.z)
            )

        def read(scan: int, _: int) -> NDArray[Any]:
            return replace(located(scan), as_stacks=False).example(progress)

        every = np.ones((edges[-1], 1), bool)
        scan, _ = best_place(every, read, colour.instrument, progress, colour.on_giving_up)
        best = located(scan)
        assert best.chosen
        if best.as_stacks or best.lacks(best.chosen):  # a stack should have all its slices
            return replace(best, chosen=None)
        return best

    def _with_lender(self, models: list[ColourScans], progress: Progress) -> list[ColourScans]:
        """Scans that are too coarse or too empty to calibrate borrow from another group."""
        if _trusted_among(models) or not (lender := self._lender(progress.part(1, 1))):
            return models
        borrowing = []
        for model in models:
            instrument = replace(model.instrument, calibration=None, lender=lender)
            borrower = replace(model, instrument=instrument)
            borrowing.append(calibrated_colour(borrower, progress.part(1, 1)))
        return borrowing

    def _lender(self, progress: Progress) -> Calibration | None:
        finest_first = sorted(self._pixel_um, key=self._pixel_um.__getitem__)
        for group in finest_first[:_MOST_LENDERS_TRIED]:
            try:
                if lender := _trusted_among(self._models_of(group, progress)):
                    return lender
            except (FileError, SettingsError):  # the options do not suit it
                continue
        return None


def alike_positions(
    request: Request[Any], colours: list[ColourScans], colours_of: ColoursOf, method: str
) -> AlikePositions | None:
    """None if there is nothing to share. The requests for all positions get the same one."""
    if request.positions_in_file == 1 or method in PINHOLES or colours[0].detector is None:
        return None
    if AlikePositions not in request.shared:
        request.shared[AlikePositions] = AlikePositions(request, colours_of, method)
    return request.shared[AlikePositions]


def _group_of(series: Series) -> Hashable:
    """All that a set-up depends on, but for the sample."""
    facts = series.provenance
    optics = tuple(facts.optics_of(channel) for channel in range(series.shape.channel))
    timing = tuple(str(series.extras.get(name)) for name in ("dwell_us", "laser_line"))
    stack = (series.shape.z, facts.z_step_um and round(facts.z_step_um, 6))
    return series.pixel_size_um, series.shape.image, stack, optics, timing, series.decays is None


def _trusted_among(colours: list[ColourScans]) -> Calibration | None:
    calibrations = (colour.instrument.calibration for colour in colours)
    return next((each for each in calibrations if each and each.trusted), None)
