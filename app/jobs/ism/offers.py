"""Which files the ISM jobs fit, and which of their options apply."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from app.jobs.ism.options import InstrumentOptions, ReconstructOptions
from app.jobs.ism.options.lifetime import (
    IDLE_TO_DECONVOLVE_DYES,
    LIFETIME_METHODS_THAT_TAKE,
    SOLVING_DECAYS,
)
from app.jobs.ism.options.reconstruct import FLAWS, METHODS_THAT_TAKE, METHODS_THAT_USE
from app.jobs.offers import (
    Fit,
    Offer,
    Values,
    is_ours,
    known,
    lone_axis,
    stated,
    stated_alignment,
    stated_pixel,
)
from reconstruction.ism.detectors import ELEMENT_COUNTS
from reconstruction.ism.recipe import DECONVOLVING, Recipe

if TYPE_CHECKING:
    from acquisition.files.series import Series

_OF_MODEL = ("excitation_nm", "emission_nm", "na", "pixel_nm")  # what modelled PSFs need
_USUAL_TO_RECONSTRUCT = {"method", "iterations", "background", "upsample", "report"}
_RARE_FOR_LIFETIMES = {*InstrumentOptions.model_fields, "threshold", "smooth_px", "pulses_ns"}
_RARE_FOR_LIFETIMES |= {"dead_time_ns", "dwell_us"}

_DECONVOLVE_DYES = ("iterations", "exact", "pulses_ns")  # each asks for that


def reconstruct_fit(series: "Series") -> Fit:
    facts, shape = series.provenance, series.shape
    if not series.holds_only_intensities:
        return Fit.NO
    if facts.staggered:
        return Fit.MADE_FOR_IT
    if facts.detector or shape.channel in ELEMENT_COUNTS or _has_elements_as_slices(series):
        return Fit.LIKELY if series.decays else Fit.MADE_FOR_IT
    if facts.triggers is not None or any(step.job != "export" for step in facts.steps):
        return Fit.NO
    # It may be from a detector that the user describes, or be planes with an alignment.
    return Fit.FAR_FETCHED if max(shape.planes) > 1 else Fit.NO


def has_detector_array(series: "Series") -> bool:
    """Whether a scan of decays is from an array that is known without being described."""
    assert series.decays
    return bool(series.provenance.detector) or series.decays.shape.elements in ELEMENT_COUNTS


def lifetime_fit(series: "Series") -> Fit:
    return Fit.MADE_FOR_IT if series.decays else Fit.NO


def response_fit(series: "Series") -> Fit:
    return Fit.USUAL if series.decays else Fit.NO


def reconstruct_offer(series: "Series | None", values: Values) -> Offer:
    names = set(ReconstructOptions.model_fields)
    is_scan = series is not None and bool(series.provenance.detector)
    if (series and series.provenance.staggered) or (values["alignment"] and not is_scan):
        supplied = {}
        if series:
            supplied = {"alignment": stated_alignment(series), "Pixel size": stated_pixel(series)}
        return Offer(idle=names - {"alignment"}, supplied=known(supplied))
    idle = _idle_to_reconstruct(values)
    if is_scan:
        idle.add("alignment")
    rare = names - _USUAL_TO_RECONSTRUCT
    if series is None:
        return Offer(idle=idle, rare=rare)
    offer = _of_instrument(series, values, is_modelled=values["method"] in DECONVOLVING)
    supplied = {**offer.supplied, **_stated_counting(series)}
    if values["method"] == "mid":
        supplied["z step"] = stated([series.provenance.z_step_um], "µm")
    return replace(offer, idle=idle, rare=rare, supplied=known(supplied))


def lifetime_offer(series: "Series | None", values: Values) -> Offer:
    is_array = series is None or series.decays is None or has_detector_array(series)
    usual_method = "s2flism" if is_array or values["detector"] else "sum"
    values = {**values, "method": values["method"] or usual_method}
    idle = _idle_for_lifetimes(values)
    if series is None or series.decays is None:
        return Offer(idle=idle, rare=_RARE_FOR_LIFETIMES | {"laser_mhz"})
    offer = _of_instrument(series, values, is_modelled=values["method"] in SOLVING_DECAYS)
    supplied = {**offer.supplied, "laser_mhz": stated([series.decays.laser_mhz], "MHz")}
    supplied |= _stated_counting(series)
    needed = set(offer.needed)
    if not supplied["laser_mhz"]:
        needed.add("laser_mhz")
    if _unlike_pulses(series.decays.sequence) > 1:
        idle.add("dyes")
    if not is_array and not values["detector"]:
        idle.update(("method", "exclude"))
    if series.provenance.calibration.response:
        supplied["irf"] = "measured"
    return replace(
        offer, idle=idle, needed=needed, rare=_RARE_FOR_LIFETIMES, supplied=known(supplied)
    )


def response_offer(series: "Series | None", values: Values) -> Offer:
    if series is None or series.decays is None:
        return Offer()
    supplied = _stated_counting(series)
    if series.decays.laser_mhz is None:
        return Offer(needed={"laser_mhz"}, supplied=supplied)
    return Offer(supplied={"laser_mhz": stated([series.decays.laser_mhz], "MHz"), **supplied})


def _stated_counting(series: "Series") -> dict[str, str]:
    supplied = {}
    for name, unit in (("dead_time_ns", "ns"), ("dwell_us", "µs")):
        if isinstance(value := series.extras.get(name), int | float):
            supplied[name] = stated([value], unit)
    return supplied


def _unlike_pulses(sequence: tuple[int, ...]) -> int:
    from acquisition.files.decays import pulses_in  # too slow to import for `--help`

    return sum(map(bool, sequence)) // pulses_in(sequence)


def _has_elements_as_slices(series: "Series") -> bool:
    """Or as its columns, if it has no name for any axis. Depths or times speak against it."""
    facts = series.provenance
    if facts.depths_um or facts.times_s is not None:
        return False
    length = lone_axis(series)
    return length in ELEMENT_COUNTS or (length > 0 and series.shape.x in ELEMENT_COUNTS)


def _of_instrument(series: "Series", values: Values, *, is_modelled: bool) -> Offer:
    facts, shape = series.provenance, series.shape
    # A colour may leave out what it shares with the first, such as the objective.
    optics = [colour.optics.laid_over(facts.optics) for colour in facts.colours] or [facts.optics]
    supplied = {
        "excitation_nm": stated((each.excitation_nm for each in optics), "nm"),
        "emission_nm": stated((each.emission_nm for each in optics), "nm"),
        "na": stated(dict.fromkeys(each.na for each in optics)),
        "refractive_index": stated(dict.fromkeys(each.refractive_index for each in optics)),
        "pixel_nm": stated_pixel(series, "nm", per_um=1e3),
        "detector": facts.detector or "",
        "Calibration": "saved" if facts.calibration.pose else "",
    }
    needed = set()
    is_modelled = is_modelled or bool(values["aberrations"] or values["element_shape"])
    if is_modelled and not values["psf_stack"]:
        needed = {name for name in _OF_MODEL if not supplied[name]}
    if values["rig"]:
        needed &= {"pixel_nm"}
    if not is_ours(series) and (shape.channel in ELEMENT_COUNTS or _has_elements_as_slices(series)):
        shape = shape._replace(channel=1)  # they are one colour
    return Offer(needed=needed, supplied=supplied, shape=shape)


def _not_for(method: str, methods_by_option: Mapping[str, Iterable[str]]) -> set[str]:
    return {name for name, methods in methods_by_option.items() if method not in methods}


def _idle_to_reconstruct(values: Values) -> set[str]:
    """Of two options that exclude each other, one always stays, so that it can be undone."""
    method = values["method"]
    idle = _not_for(method, METHODS_THAT_TAKE | METHODS_THAT_USE)
    if method == "mid":
        idle.add("planes")
    if method != "s2ism" or values["planes"] == 1:
        idle.add("background")
    chosen = {name: values[name] for name in Recipe.__dataclass_fields__}
    chosen["iterations"] = str(values["iterations"]).lower()
    if not Recipe(**chosen).is_restrained:
        idle.add("uncertainty")
    if values["exact"]:
        idle.add("regulariser")
    if values["regulariser"] in (None, "consensus"):
        idle.add("strength")
    if values["ideal_detector"]:
        idle.update(FLAWS)
    if values["dark_scan"]:
        idle.add("dark_counts")
    if values["psf_stack"]:
        idle.update(("upsample", "aberrations", "element_shape"))
    if not values["rig"]:
        idle.add("save_calibration")
    return idle


def _idle_for_lifetimes(values: Values) -> set[str]:
    """Of two options that exclude each other, one always stays, so that it can be undone."""
    idle = _not_for(values["method"], LIFETIME_METHODS_THAT_TAKE)
    if values["method"] not in SOLVING_DECAYS:
        idle.update(METHODS_THAT_USE)
    if values["lifetimes_ns"] or values["pulses_ns"]:
        idle.add("dyes")
    if not values["lifetimes_ns"]:
        idle.add("cross_talk")
    elif values["method"] == "s2flism" and any(values[name] for name in _DECONVOLVE_DYES):
        idle.update(IDLE_TO_DECONVOLVE_DYES)
    if values["psf_stack"]:
        idle.update(("aberrations", "element_shape"))
    if not values["irf"] or str(values["irf"]).lower().endswith(".json"):
        idle.add("irf_lifetime_ns")
    return idle
