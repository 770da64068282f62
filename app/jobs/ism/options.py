"""The options of the ISM jobs. Titles and descriptions are the window's and the help's."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from acquisition.validation import Checked, OneOf, Several, flag, listed, validated
from reconstruction.ism.detectors import DETECTORS
from reconstruction.ism.recipe import DECONVOLVING, METHODS, REGULARISERS, STOPPING_RULES, Recipe

MOST_ITERATIONS = 10_000
_ONLY_DECONVOLVING = ("exact", "upsample", "regulariser", "keep", "psf_stack")
# Each lifetime method, and the ISM method that it builds on.
_LIFETIME_METHODS = {"s2flism": "s2ism", "harmonic": "s2ism"} | {
    name: name for name in ("apr", "confocal", "sum")
}


def _paired(value: Any) -> Any:
    if isinstance(value, str):
        return dict(item.lower().partition("=")[::2] for item in listed(value))
    return value


Count = Annotated[int, Field(ge=1, le=MOST_ITERATIONS)]
Nanoseconds = Annotated[float, Field(ge=0, le=100)]
LaserMhz = Annotated[
    float | None,
    Field(ge=1, le=500, title="Laser frequency", description="In place of the file's."),
]


class InstrumentOptions(Checked):
    """What is given takes the place of what the file says."""

    excitation_nm: Annotated[tuple[float, ...], Several] = Field(
        (), title="Excitation", description="One for each colour, such as 488,640."
    )
    emission_nm: Annotated[tuple[float, ...], Several] = Field(
        (), title="Emission", description="One for each colour."
    )
    na: float | None = Field(None, title="NA", description="Numerical aperture.")
    refractive_index: float | None = Field(
        None, title="Immersion index", description="By default air, water or oil, by the NA."
    )
    pixel_nm: float | None = Field(
        None, ge=1, le=1e5, title="Pixel size", description="Of the scan."
    )
    detector: Annotated[str | None, OneOf(tuple(DETECTORS))] = Field(
        None, title="Detector", description="By default by its channels."
    )
    element_shape: Annotated[str | None, OneOf(("square", "round", "hexagon"))] = Field(
        None, title="Element shape", description="By default the detector's."
    )
    exclude: Annotated[tuple[int, ...], Several] = Field(
        (), title="Exclude elements", description="Channels from 0, such as 3,17."
    )
    aberrations: Annotated[dict[str, float], BeforeValidator(_paired)] = Field(
        {}, title="Aberrations", description="In rad, such as spherical=0.3,coma-x=-0.2."
    )
    psf_stack: Path | None = Field(
        None, title="Bead stack", description="A z-stack of one bead, for measured PSFs."
    )
    planes: int = Field(2, ge=1, le=5, title="Planes", description="The first is in focus.")
    exact: bool = Field(False, title="Exact updates", description="The thesis's, one by one.")
    rig: str | None = Field(None, title="Rig file", description="For its optics and calibration.")


class ReconstructOptions(InstrumentOptions):
    method: Annotated[str, OneOf(tuple(METHODS))] = Field(
        "s2ism", title="Method", description="For ISM."
    )
    iterations: int | str = Field(
        "auto", title="Iterations", description="A number, or a stopping rule: auto, flux or snr."
    )
    regulariser: Annotated[str | None, OneOf(REGULARISERS)] = Field(
        None, title="Regulariser", description="Holds the noise back."
    )
    strength: float | None = Field(
        None, ge=0, le=100, title="Strength", description="By default found from the data."
    )
    upsample: bool = Field(False, title="Upsample", description="Twice the pixels each way.")
    report: bool = Field(False, title="Report", description="A PNG of quality measures.")
    keep: Annotated[tuple[Count, ...], Several] = Field(
        (), max_length=32, title="Also keep", description="Iterations to save as more channels."
    )
    save_calibration: bool = Field(False, title="Save calibration", description="To the rig file.")
    alignment: Path | None = Field(
        None, title="Alignment", description="For TranSIM: from align, in place of the file's."
    )

    @field_validator("iterations", mode="before")
    @classmethod
    def _count_or_rule(cls, value: Any) -> int | str:
        text = str(value).strip().lower()
        if text in STOPPING_RULES:
            return text
        if not (text.isdecimal() and 1 <= int(text) <= MOST_ITERATIONS):
            raise ValueError(
                f"give 1 to {MOST_ITERATIONS} or one of {', '.join(STOPPING_RULES)}, not {value}"
            )
        return int(text)

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        for name in _ONLY_DECONVOLVING:
            if getattr(self, name) and self.method not in DECONVOLVING:
                raise ValueError(f"{flag(name)} is for s2ism and mid, not {self.method}")
        for name, needed in (("strength", "regulariser"), ("save_calibration", "rig")):
            if getattr(self, name) and not getattr(self, needed):
                raise ValueError(f"{flag(name)} needs {flag(needed)}")
        if self.psf_stack and (self.upsample or self.aberrations):
            raise ValueError("measured PSFs can be neither upsampled nor given aberrations")
        if self.iterations == "flux" and (self.method == "mid" or self.planes == 1):
            raise ValueError("the flux rule needs a background plane to exchange photons with")
        return self

    @property
    def recipe(self) -> Recipe:
        return Recipe(**{name: getattr(self, name) for name in Recipe.__dataclass_fields__})


class LifetimeOptions(InstrumentOptions):
    irf: Path | None = Field(
        None, title="Response", description="A scan of a scatterer, or a saved response."
    )
    irf_lifetime_ns: Nanoseconds = Field(
        0.0, title="Its lifetime", description="If that scan is of a known dye."
    )
    method: Annotated[str, OneOf(tuple(_LIFETIME_METHODS))] = Field(
        "s2flism", title="Method", description="harmonic is a fast form of s2flism."
    )
    iterations: Count | None = Field(
        None, title="Iterations", description="By default 20, and 100 for unmixing."
    )
    threshold: float = Field(
        0.1, ge=0, lt=1, title="Threshold", description="Share of the brightest pixels' light."
    )
    smooth_px: float | None = Field(
        None, ge=0, le=20, title="Smoothing", description="Of the phasors; by default as needed."
    )
    laser_mhz: LaserMhz = None
    lifetimes_ns: Annotated[tuple[Nanoseconds, ...], Several] = Field(
        (), max_length=6, title="Unmix dyes", description="Their lifetimes, such as 1.2,3.6."
    )
    pulses_ns: Annotated[tuple[Nanoseconds, ...], Several] = Field(
        (), max_length=6, title="Pulses", description="By default from the laser sequence."
    )
    cross_talk: Annotated[tuple[Annotated[float, Field(ge=0)], ...], Several] = Field(
        (), title="Cross-talk", description="Dye by dye, each pulse's share. By default found."
    )

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.lifetimes_ns and self.method != "s2flism":
            raise ValueError(f"unmixing is done by s2flism, not {self.method}")
        for name in ("pulses_ns", "cross_talk"):
            if getattr(self, name) and not self.lifetimes_ns:
                raise ValueError(f"{flag(name)} needs --lifetimes-ns")
        if self.own_optics not in (1, len(self.lifetimes_ns)):
            raise ValueError("give one wavelength, or one for each dye")
        if self.irf_lifetime_ns and not (self.irf and self.irf.suffix.lower() != ".json"):
            raise ValueError("--irf-lifetime-ns needs a scan as --irf")
        self.of_dye(0)
        return self

    @property
    def updates(self) -> int:
        return self.iterations or (100 if self.lifetimes_ns else 20)

    @property
    def own_optics(self) -> int:
        """How many dyes have wavelengths of their own."""
        return max(len(self.excitation_nm), len(self.emission_nm), 1) if self.lifetimes_ns else 1

    def of_dye(self, dye: int) -> ReconstructOptions:
        """For the ISM method that finds its PSFs."""
        values = {name: getattr(self, name) for name in InstrumentOptions.model_fields}
        for name in ("excitation_nm", "emission_nm") if self.lifetimes_ns else ():
            values[name] = values[name][dye : dye + 1] or values[name][:1]
        values |= {"method": _LIFETIME_METHODS[self.method], "iterations": self.updates}
        return validated(ReconstructOptions, values, "lifetime")


class ResponseOptions(Checked):
    lifetime_ns: Nanoseconds = Field(
        0.0, title="Lifetime", description="Of the dye that was scanned; 0 for a scatterer."
    )
    laser_mhz: LaserMhz = None
    rig: str | None = Field(None, title="Rig file", description="To keep the response in.")
