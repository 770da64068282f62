"""Which files the light-sheet jobs fit, and which of their options apply."""

from typing import TYPE_CHECKING

from app.jobs.lightsheet.options import OF_LEONARDO
from app.jobs.offers import Fit, Offer, Values, known, stated

if TYPE_CHECKING:
    from acquisition.files.series import Series

_OF_BACK_VIEWS = ("flip", "registered", "registration")


def destripe_fit(series: "Series") -> Fit:
    """The elements of a point scanner show no shadows of a sheet."""
    if series.provenance.detector or not series.holds_only_intensities:
        return Fit.NO
    return Fit.POSSIBLE


def fuse_fit(series: "Series") -> Fit:
    """It is asked only of two or four files, which few other jobs take."""
    return Fit.LIKELY


def destripe_offer(series: "Series | None", values: Values) -> Offer:
    idle = () if values["method"] == "leonardo" else OF_LEONARDO
    return Offer(idle=idle, rare={"angles_deg", "offset", "mask", "method", *OF_LEONARDO})


def fuse_offer(series: "Series | None", values: Values) -> Offer:
    idle = set()
    if values["files"] == 4:
        idle.add("along")
    elif values["files"] == 2 and values["along"] != "detection":
        idle.update(_OF_BACK_VIEWS)
    if not values["destripe"]:
        idle.update(("angles_deg", "offset"))
    voxel = ""
    if series and series.pixel_size_um:
        voxel = stated([series.provenance.z_step_um, *series.pixel_size_um], "µm")
    rare = {"registered", "registration", "reduce", "offset"}
    return Offer(idle=idle, rare=rare, supplied=known({"voxel_um": voxel}))
