"""Which files the TranSIM jobs fit, and which of their options apply."""

from dataclasses import replace
from typing import TYPE_CHECKING

from app.jobs.offers import (
    Fit,
    Offer,
    Values,
    is_ours,
    known,
    lone_axis,
    longest_stack,
    stated,
    stated_alignment,
    stated_pixel,
)

if TYPE_CHECKING:
    from acquisition.files.series import Series

LEAST_BEAD_SLICES = 5
_LEAST_TRAINING_SLICES = 3  # for a factor of 2


def align_fit(series: "Series") -> Fit:
    facts, shape = series.provenance, series.shape
    if facts.staggered:
        if len(facts.staggered.focus_um) >= LEAST_BEAD_SLICES:
            return Fit.LIKELY
        return beads_fit(series)
    # A TIFF's planes are its channels, or the second of its two axes.
    stacks = shape.channel if is_ours(series) else sorted(shape.planes)[1]
    return beads_fit(series) if stacks > 1 and not facts.detector else Fit.NO


def beads_fit(series: "Series") -> Fit:
    slices = longest_stack(series)
    if staggered := series.provenance.staggered:
        slices = _bead_frames(series) or len(staggered.focus_um)
    return Fit.POSSIBLE if slices >= LEAST_BEAD_SLICES else Fit.NO


def densify_fit(series: "Series") -> Fit:
    if series.provenance.detector or longest_stack(series) < 2:
        return Fit.NO
    return Fit.LIKELY if series.provenance.staggered else Fit.POSSIBLE


def train_fit(series: "Series") -> Fit:
    staggered = series.provenance.staggered
    slices = len(staggered.focus_um) if staggered else longest_stack(series)
    return Fit.POSSIBLE if slices >= _LEAST_TRAINING_SLICES else Fit.NO


def align_offer(series: "Series | None", values: Values) -> Offer:
    if series is None:
        return Offer()
    offer = beads_offer(series, values)
    return replace(offer, needed=set(offer.needed) - {"pixel_um"})


def beads_offer(series: "Series | None", values: Values) -> Offer:
    if series is None:
        return Offer()
    facts = series.provenance
    step_um = facts.z_step_um
    if facts.staggered:
        step_um = replace(facts, depths_um=facts.staggered.focus_um).z_step_um
    sizes = {"z_step_um": stated([step_um], "µm"), "pixel_um": stated_pixel(series)}
    supplied = known(sizes)
    shape = None
    if slices := lone_axis(series):
        shape = series.shape._replace(t=1, z=slices, channel=1)
    return Offer(needed=sizes.keys() - supplied.keys(), supplied=supplied, shape=shape)


def densify_offer(series: "Series | None", values: Values) -> Offer:
    idle = {"network"} if values["model"] else set()
    if series is None:
        return Offer(idle=idle, rare={"alignment"})
    supplied = {
        "alignment": stated_alignment(series),
        "z step": stated([series.provenance.z_step_um], "µm"),
        "Pixel size": stated_pixel(series),
    }
    return Offer(idle=idle, rare={"alignment"}, supplied=known(supplied))


def train_offer(series: "Series | None", values: Values) -> Offer:
    return Offer(rare={"loss", "validation", "clean", "beads"})


def _bead_frames(series: "Series") -> int:
    """Where the piezo was stepped from elsewhere, each trigger is a slice. Otherwise 0."""
    facts = series.provenance
    if facts.staggered is None or len(facts.staggered.focus_um) > 1:
        return 0
    return series.shape.t + len(facts.lost)
