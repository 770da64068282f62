"""An experiment's frames, stored as they were taken, each put in the place that its point gives."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.decays import Decays, Place
from acquisition.files.point_table import PointTable, grouped, rows_of_frames
from acquisition.files.provenance import Colour, Provenance, as_dark_counts, as_moves_um
from acquisition.files.series import Read, Series
from acquisition.plan import Plan

_MISSING = -1
_MOVE_DIGITS = 6  # in µm, so that a rounding error is no move


class Arrangement:
    """Of a run that began so many frames. What all positions share is worked out once.

    Along t, `flat` has one frame after the other. Its provenance must hold their `triggers` and
    `times_s`. It may hold `blank` planes, `lost` triggers, `warnings` and `colours` of its own,
    and the `depths_um` from the focus of a frame's planes. The rest is taken from the plan.
    """

    def __init__(self, flat: Series, plan: Plan, points: PointTable, begun: int) -> None:
        self._flat = flat
        self._plan = plan
        triggers = flat.provenance.triggers
        assert triggers is not None
        reached = max(int(np.searchsorted(points["first_frame"], begun)), 1)
        self._points = points = points[:reached]
        self._rows_at = grouped(points["position"], np.arange(reached))
        rows = rows_of_frames(points, triggers)
        self._z, self._colours = points["z_slice"][rows], points["colour"][rows]
        self._frame_places_um = _places_um(points)[rows]
        # Each frame at a point is a t of its own.
        repeats = triggers - points["first_frame"][rows] + points["frames_before"][rows]
        if plan.alternates:  # by trigger, so that a lost frame moves no other
            repeats, self._colours = np.divmod(repeats, plan.turns)
        planned = (plan.point.frames or 0) // plan.turns
        frames_at_a_point = max(planned, repeats.max(initial=0) + 1)
        self._moments = points["time_point"][rows].astype(np.int64) * frames_at_a_point + repeats
        shown = np.flatnonzero(triggers < _end_of_whole_rounds(plan, begun))
        self._frames_at = grouped(points["position"][rows[shown]], shown)

    @property
    def positions(self) -> list[int]:
        """Those that the run reached, as its points number them. The first is always there."""
        return list(self._rows_at)

    def at(self, position: int) -> Series:
        """That position's frames by time, z and colour.

        A time point with no frame is left out, as are slices that the run never reached.
        Any other gap is blank.
        """
        flat, plan = self._flat, self._plan
        rows = self._rows_at[position]
        _, first_visits = np.unique(self._points["z_slice"][rows], return_index=True)
        slices = self._points[rows[first_visits]]
        time_points, places = self._places(position, len(slices))
        times, _, colours = places.shape
        shape = flat.shape._replace(
            t=times, z=len(slices) * flat.shape.z, channel=colours * flat.shape.channel
        )
        facts = replace(_by_plane(flat, places), time_points=time_points)
        facts = replace(facts, moves_um=self._moves_um(places, slices))
        facts = _at_depths(facts, tuple(slices["z_um"].tolist()))
        facts = _in_colours(facts, plan, flat.shape.channel)
        stage_um = slices[["stage_y_um", "stage_x_um"]][0].item()
        return replace(
            flat,
            shape=shape,
            read=_reader(flat, flat.read, places),
            read_half=_reader(flat, flat.read_half, places) if flat.read_half else None,
            decays=_decays(flat, flat.decays, places) if flat.decays else None,
            channel_names=_channel_names(flat, plan),
            provenance=replace(facts, stage_um=None if np.isnan(stage_um).any() else stage_um),
        )

    def _places(self, position: int, slices: int) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        """The number of each t in the plan, and the stored frame at each (t, slice, colour)."""
        here = self._frames_at.get(position, np.empty(0, np.intp))
        taken, t = np.unique(self._moments[here], return_inverse=True)
        places = np.full((len(taken), slices, max(len(self._plan.colours), 1)), _MISSING, np.intp)
        places[t, self._z[here], self._colours[here]] = here
        return taken, places

    def _moves_um(self, places: NDArray[np.intp], slices: PointTable) -> NDArray[np.float64] | None:
        """Of each plane, from the first visit to its slice."""
        first_um = _places_um(slices)
        first_um[:, 1:] = first_um[0, 1:]  # a series has one `stage_um` for all its slices
        moves_um = self._frame_places_um[places] - first_um[:, None]  # (t, slice, colour, 3)
        moves_um = np.nan_to_num(moves_um).round(_MOVE_DIGITS)  # NaN is of a device that it lacks
        for time in np.flatnonzero((places == _MISSING).any(axis=(1, 2))):
            is_gap = places[time] == _MISSING
            moves_um[time][is_gap] = moves_um[time][~is_gap][0]  # it goes with its time point
        if as_moves_um(moves_um) is None:
            return None
        frame = self._flat.shape
        return moves_um.repeat(frame.z, axis=1).repeat(frame.channel, axis=2)


def _places_um(points: PointTable) -> NDArray[np.float64]:
    """As (row, [z, y, x])."""
    return np.column_stack([points["z_um"], points["stage_y_um"], points["stage_x_um"]])


def _end_of_whole_rounds(plan: Plan, begun: int) -> int:
    """A movie that ended between the two colours of a pair ends with the pair before, if any."""
    if plan.extent.points > 1 or begun < plan.turns:
        return begun
    return begun - begun % plan.turns


def _by_plane(flat: Series, places: NDArray[np.intp]) -> Provenance:
    """With the times, triggers and blanks of the stored frames in their places."""
    facts = flat.provenance
    assert facts.triggers is not None and facts.times_s is not None
    times, slices, colours = places.shape
    missing = places == _MISSING

    def placed(values: NDArray[Any], in_gaps: float) -> NDArray[Any]:
        gathered = values[places]  # (t, slice, colour, plane, channel)
        gathered[missing] = in_gaps
        by_depth = gathered.swapaxes(2, 3)
        return by_depth.reshape(times, slices * flat.shape.z, colours * flat.shape.channel)

    blank = placed(flat.blank, True)
    times_s = placed(facts.times_s, np.nan)
    times_s[blank] = np.nan
    first_stored = places.min(axis=(1, 2), where=~missing, initial=flat.shape.t)
    return replace(
        facts,
        triggers=facts.triggers[first_stored],
        times_s=times_s,
        blank=blank if blank.any() else None,
        dark_counts=as_dark_counts(np.tile(np.array(facts.dark_counts, float), (slices, colours))),
    )


def _at_depths(facts: Provenance, focus_um: tuple[float, ...]) -> Provenance:
    within_um = facts.depths_um or (0.0,)
    staggered = facts.staggered
    if staggered:
        staggered = staggered.model_copy(update={"focus_um": focus_um})
    depths_um = tuple(focus + depth for focus in focus_um for depth in within_um)
    return replace(facts, depths_um=depths_um, staggered=staggered)


def _in_colours(facts: Provenance, plan: Plan, channels: int) -> Provenance:
    if not plan.colours:
        return facts
    exposure_s = plan.geometry.exposure_s
    colours = tuple(Colour(**dict(colour), exposure_s=exposure_s) for colour in plan.colours)
    numbers = tuple(number for number in range(len(colours)) for _ in range(channels))
    return replace(facts, colours=colours, colour_of_channel=numbers)


def _channel_names(flat: Series, plan: Plan) -> tuple[str, ...] | None:
    if len(plan.colours) < 2:
        return flat.channel_names
    if flat.shape.channel == 1:
        return tuple(colour.name for colour in plan.colours)
    own = flat.channel_names or [f"channel {number}" for number in range(flat.shape.channel)]
    return tuple(f"{colour.name}, {name}" for colour in plan.colours for name in own)


def _reader(flat: Series, read_frame: Read, places: NDArray[np.intp]) -> Read:
    def read_colour(frame: int, plane: int) -> NDArray[Any]:
        if frame == _MISSING:
            return np.zeros((flat.shape.channel, *flat.shape.image), flat.dtype)
        return read_frame(frame, plane)

    def read(time: int, z: int) -> NDArray[Any]:
        z_slice, plane = divmod(z, flat.shape.z)
        colours = [read_colour(frame, plane) for frame in places[time, z_slice].tolist()]
        if len(colours) == 1:  # a large scan must not be in memory twice
            return colours[0]
        return np.concatenate(colours)

    return read


def _decays(flat: Series, decays: Decays, places: NDArray[np.intp]) -> Decays:
    def stored_at(place: Place) -> tuple[int, ...]:
        if places[place] == _MISSING:
            raise FileError(f"{flat.path} has no scan at (time, z, colour) {place}")
        return decays.stored_at((int(places[place]), 0, 0))

    return replace(decays, stored_at=stored_at)
