"""A file of beads as one z-stack for each plane, however it was recorded."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.provenance import Provenance
from acquisition.files.series import Series
from app.jobs.gaps import bridged, fullest_time
from app.jobs.volumes.offers import LEAST_BEAD_SLICES
from app.jobs.volumes.options import AlignOptions, BeadOptions
from app.jobs.volumes.planes import piezo_stacks

# Whatever a TIFF calls its two leading axes, they are the scan's slices and then the planes.
SLICES_AND_PLANES = dict.fromkeys(("??", "Z?", "ZC", "TC", "TZ"), "ZC")
_LEAST_SIDE_PX = 16


def bead_stacks(series: Series, options: AlignOptions | BeadOptions) -> tuple[list[Series], float]:
    """One z-stack of one time point and channel for each plane, and the step between slices.

    A TIFF's planes are its channels. Gaps are bridged, and stay marked as blank.
    """
    staggered = series.provenance.staggered
    if staggered:
        stacks = [_one_channel(stack, 0) for stack in piezo_stacks(series)]
    else:
        stacks = [_one_channel(series, channel) for channel in range(series.shape.channel)]
    if staggered and len(staggered.focus_um) == 1:  # the piezo was stepped from elsewhere
        stacks = [_frames_as_slices(stack) for stack in stacks]
    stacks = [bridged(stack.choose_times([fullest_time(stack)])) for stack in stacks]
    first = stacks[0]
    if first.shape.z < LEAST_BEAD_SLICES:
        raise FileError(
            f"{series.path} is no z-stack: "
            f"it has {first.shape.z} slices of at least {LEAST_BEAD_SLICES}"
        )
    if min(first.shape.image) < _LEAST_SIDE_PX:
        raise FileError(
            f"{series.path} is too small to show beads: its planes are {first.shape.image}"
        )
    step_um = options.z_step_um or first.provenance.z_step_um
    if not step_um and first.provenance.is_uneven:
        raise FileError(f"{series.path} has unevenly spaced slices, and beads need an even step")
    if not step_um:
        raise SettingsError(f"{series.path} does not hold its z step: give --z-step-um")
    if options.pixel_um:
        pixel_um = (options.pixel_um, options.pixel_um)
        stacks = [replace(stack, pixel_size_um=pixel_um) for stack in stacks]
    return stacks, step_um


def _one_channel(series: Series, channel: int) -> Series:
    def read(time: int, z: int) -> NDArray[Any]:
        return series.read(time, z)[[channel]]

    return series.with_channels([(f"channel {channel}", [channel])], read)


def _frames_as_slices(stack: Series) -> Series:
    """Each trigger is a slice, so a lost frame leaves a gap."""
    triggers, summed = stack.provenance.triggers, stack.provenance.summed_frames
    if triggers is None or stack.provenance.colours[1:] or summed > 1:
        triggers = np.arange(stack.shape.t)
    time_of_slice = {trigger: time for time, trigger in enumerate(triggers.tolist())}
    shape = stack.shape._replace(t=1, z=max(time_of_slice) + 1)
    blank = np.array([z not in time_of_slice for z in range(shape.z)]).reshape(shape.planes)

    facts = Provenance(blank=blank, summed_frames=summed)

    def read(_: int, z: int) -> NDArray[Any]:
        if z not in time_of_slice:
            return np.zeros((shape.channel, *shape.image), stack.dtype)
        return stack.read(time_of_slice[z], 0)

    return replace(stack, shape=shape, read=read, provenance=facts)


def gaps_of(stack: Series) -> NDArray[np.intp]:
    return np.flatnonzero(stack.blank)
