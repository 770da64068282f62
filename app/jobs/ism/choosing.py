"""Choosing the scan of a file that its detector is calibrated on, whichever colour that is in."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from app.jobs.ism.options import PINHOLES
from reconstruction.ism.calibration import shared_detail
from reconstruction.ism.lattice import find_lattice
from reconstruction.ism.methods import Instrument, calibrated
from reconstruction.progress import Progress

if TYPE_CHECKING:
    from app.jobs.ism.inputs import ColourScans

_FIRST_LOOKS = 5
_MOST_HURRIED_LOOKS = 33
_AMPLE_MISFIT = 0.1

Place = tuple[int, int]  # (t, z)


def best_place(
    usable: NDArray[np.bool_],
    read: Callable[[int, int], NDArray[Any]],
    instrument: Instrument,
    progress: Progress,
    on_giving_up: Callable[[], None] | None = None,
) -> Place:
    """Of the `usable` scans (t, z), the one with most fine detail.

    It looks at a few that are spread through the file, and then ever more closely between them,
    until one is ample for a calibration or there are none left. With `on_giving_up` it stops after
    a few dozen, and calls that.
    """
    places = [(time, z) for time, z in np.argwhere(usable).tolist()]
    if len(places) == 1:
        return places[0]
    details: dict[Place, float] = {}
    best = None
    looks = _FIRST_LOOKS
    while True:
        spread = np.linspace(0, len(places) - 1, min(looks, len(places))).round().astype(int)
        for place in (places[index] for index in spread):
            if place not in details:
                progress(len(details) / len(places))
                details[place] = shared_detail(read(*place))
        earlier, best = best, max(details, key=details.__getitem__)
        if len(details) == len(places) or instrument.detector is None:
            return best
        if best != earlier:
            detector, pixel_nm = instrument.detector, instrument.pixel_nm
            lattice = find_lattice(read(*best), detector, pixel_nm, progress.heartbeat)
            if lattice.misfit < _AMPLE_MISFIT:
                return best
        if on_giving_up and looks >= _MOST_HURRIED_LOOKS:
            on_giving_up()
            return best
        looks = 2 * looks - 1


def sharing_calibration(
    colours: list["ColourScans"], method: str, progress: Progress
) -> list["ColourScans"]:
    """The colours, each calibrated. One that is too dim will borrow from the best."""
    if len(colours) == 1 or method in PINHOLES:
        return colours
    colours = [
        calibrated_colour(colour, progress.nth(number, len(colours)))
        for number, colour in enumerate(colours)
    ]
    found = [colour.instrument.calibration for colour in colours]
    trusted = [calibration for calibration in found if calibration and calibration.trusted]
    if not trusted:
        return colours
    lender = min(trusted, key=lambda calibration: calibration.misfit)
    own = [calibration if calibration in trusted else None for calibration in found]
    return [
        replace(colour, instrument=replace(colour.instrument, calibration=kept, lender=lender))
        for colour, kept in zip(colours, own, strict=True)
    ]


def calibrated_colour(colour: "ColourScans", progress: Progress) -> "ColourScans":
    """On its best scan, if enough is known of the instrument."""
    known = colour.instrument
    can_be = known.detector and known.optics and known.pixel_nm and known.bead_stack is None
    if not can_be or colour.blank.all():
        return colour
    colour = replace(colour, chosen=colour.best_place(progress.part(0, 0.5)))
    instrument = calibrated(known, colour.example(progress.part(0.5, 0.5)), progress.part(0.5, 1))
    return replace(colour, instrument=instrument)
