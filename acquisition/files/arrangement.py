"""An experiment's frames, stored as they were taken, put in order of time, z and colour."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.files.series import Series
from acquisition.plan import Plan


def arranged(flat: Series, plan: Plan) -> Series:
    """Time points that lack a frame are left out; a first stack that was cut short is kept."""
    assert flat.triggers is not None and flat.times_s is not None
    segments, colours = plan.segments, max(len(plan.colours), 1)
    focus_um = sorted({segment.z_um for segment in segments})
    if len(segments) == 1:
        return flat
    # (time point, frame at the point, z, colour), as indexes into `flat`, with -1 for none
    begun = min(plan.frames or 0, _through(flat.triggers, plan))
    numbers = np.arange(begun).reshape(-1, len(focus_um), colours, segments[0].frames or 1)
    places = np.where(np.isin(numbers, flat.triggers), np.searchsorted(flat.triggers, numbers), -1)
    places = np.moveaxis(places, -1, 1).reshape(-1, len(focus_um), colours)
    slices_done = (places >= 0).all(axis=2).cumprod(axis=1).sum(axis=1)
    slices = max(int(slices_done.max()), 1)
    places = places[slices_done == slices, :slices]
    planes = flat.shape[1]

    def read_with(read: Any) -> Any:
        def read_colours(time: int, z: int) -> NDArray[Any]:
            return np.concatenate([read(int(at), z % planes) for at in places[time, z // planes]])

        return read and read_colours

    step_um = focus_um[1] - focus_um[0] if slices > 1 else None
    names = [colour.name for colour in plan.colours]
    if flat.shape[2] > 1:
        names = [f"{name}, {channel}" for name in names for channel in flat.channel_names or ()]
    return replace(
        flat,
        shape=(len(places), slices * planes, colours * flat.shape[2], *flat.shape[3:]),
        read=read_with(flat.read),
        read_half=read_with(flat.read_half),
        decays=flat.decays and replace(flat.decays, stored_at=lambda at: (int(places[at]), 0)),
        times_s=flat.times_s[places[:, 0, 0]],
        triggers=flat.triggers[places[:, 0, 0]],
        z_step_um=flat.z_step_um if slices == 1 else None if flat.planes else step_um,
        focus_um=tuple(focus_um[:slices]),
        channel_names=names if colours > 1 else flat.channel_names,
        colours=plan.colours,
        details=flat.details | {"stored_frames": flat.shape[0]},
    )


def _through(triggers: NDArray[np.int64], plan: Plan) -> int:
    """The frames of all the time points that were begun."""
    per_time_point = (plan.frames or 0) // (plan.segments[-1].time_point + 1)
    return (int(triggers.max(initial=0)) // per_time_point + 1) * per_time_point
