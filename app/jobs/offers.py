"""How well a job fits a file, and which of its options apply. No pixel is read to tell."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from acquisition.quantities import number_text

if TYPE_CHECKING:  # it brings in HDF5, which `--help` does without
    from acquisition.files.series import Series, Shape

Values = Mapping[str, Any]  # every option of a job, as typed or else its default, and unchecked


class Fit(IntEnum):
    """Jobs are offered in this order, from the highest. If in doubt, a job is POSSIBLE."""

    NO = 0
    FAR_FETCHED = 1  # only if the file is not what it seems
    POSSIBLE = 2
    USUAL = 3
    LIKELY = 4
    MADE_FOR_IT = 5


@dataclass(frozen=True, kw_only=True)
class Offer:
    """What a form makes of a job's options, by their names. Any other is simply shown."""

    idle: Collection[str] = ()  # they do not apply, so they are neither shown nor sent
    needed: Collection[str] = ()  # the file lacks them, and the job cannot do without
    rare: Collection[str] = ()
    # What the file says, as text with its unit. A fact that has no option goes by its title.
    supplied: Mapping[str, str] = field(default_factory=dict)
    shape: "Shape | None" = None  # of the file, if this job takes its axes otherwise
    idle_parts: Collection[str] = ()  # the options of `Part` that the job refuses
    hints: Mapping[str, str] = field(default_factory=dict)  # what an empty one of `Part` means


def settled(offer_for: Callable[[Values], Offer], defaults: Values, typed: Values) -> Offer:
    """The offer in which what is typed for an idle option has no say over the others."""
    offer = Offer()
    for _ in range(len(typed) + 1):
        idle = set(offer.idle)
        applying = {name: value for name, value in typed.items() if name not in idle}
        offer = offer_for({**defaults, **applying})
        if set(offer.idle) == idle:
            break
    return offer


def fits_anything(series: "Series") -> Fit:
    return Fit.POSSIBLE


def suits_any_images(series: "Series") -> Fit:
    return Fit.USUAL


def offer_all(series: "Series | None", values: Values) -> Offer:
    return Offer()


def is_ours(series: "Series") -> bool:
    """Whether Photonloom wrote it. Any other file's axes may not be what they are called."""
    return series.provenance.triggers is not None or bool(series.provenance.steps)


def lone_axis(series: "Series") -> int:
    """The length of another program's one stack, which may be depth, time or channels, or 0."""
    longest = max(series.shape.planes)
    is_lone = math.prod(series.shape.planes) == longest > 1
    return longest if is_lone and not is_ours(series) else 0


def longest_stack(series: "Series") -> int:
    """The most slices that a job could find in it."""
    if is_ours(series) or series.provenance.detector:
        return series.shape.z
    return max(series.shape.planes)


def stated(values: Iterable[float | None], unit: str = "") -> str:
    """Such as 488, 640 nm. It is empty unless all are known."""
    listed = list(values)
    if not listed or None in listed:
        return ""
    rounded = [number_text(float(f"{value:.4g}")) for value in listed]
    return f"{', '.join(rounded)} {unit}".strip()


def stated_pixel(series: "Series", unit: str = "µm", per_um: float = 1) -> str:
    """One size if the pixels are square, or else that in y and that in x."""
    sizes = [stated([size_um * per_um]) for size_um in series.pixel_size_um or ()]
    return f"{' x '.join(dict.fromkeys(sizes))} {unit}" if sizes else ""


def stated_alignment(series: "Series") -> str:
    staggered = series.provenance.staggered
    if staggered is None:
        return ""
    return "measured on beads" if staggered.measured else "nominal, not measured"


def known(facts: Mapping[str, str]) -> dict[str, str]:
    return {name: text for name, text in facts.items() if text}
