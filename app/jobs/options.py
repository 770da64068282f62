"""The options of `reconstruct`. The command line, the window and scripts all fill this in."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from acquisition.validation import AnyCase, Checked, Keyword, suggestion
from reconstruction.ism.detectors import DETECTORS
from reconstruction.ism.methods import DECONVOLVING, METHODS, REGULARISERS, STOPPING_RULES, Recipe

MOST_ITERATIONS = 10_000
CHOICES = {
    "method": tuple(METHODS),
    "regulariser": REGULARISERS,
    "detector": tuple(DETECTORS),
    "element_shape": ("square", "round", "hexagon"),
}
_ONLY_DECONVOLVING = ("exact", "upsample", "regulariser", "keep", "psf_stack")


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        return value.replace(",", " ").replace(";", " ").split()
    return [value] if isinstance(value, int | float) else value


def _paired(value: Any) -> Any:
    if isinstance(value, str):
        return dict(item.lower().partition("=")[::2] for item in _listed(value))
    return value


Several = BeforeValidator(_listed)
Count = Annotated[int, Field(ge=1, le=MOST_ITERATIONS)]


class Options(Checked):
    """What is given takes the place of what the file says. Titles are the window's labels."""

    method: Keyword = Field("s2ism", title="Method")
    iterations: int | str = Field(
        "auto", title="Iterations", description="A number, auto, flux or snr."
    )
    regulariser: Keyword | None = Field(None, title="Regulariser")
    strength: float | None = Field(
        None, ge=0, le=100, title="Strength", description="By default found."
    )
    upsample: bool = Field(False, title="Upsample", description="Twice the pixels each way.")
    report: bool = Field(False, title="Report", description="A PNG of quality measures.")
    excitation_nm: Annotated[tuple[float, ...], Several] = Field(
        (), title="Excitation (nm)", description="One for each colour."
    )
    emission_nm: Annotated[tuple[float, ...], Several] = Field(
        (), title="Emission (nm)", description="One for each colour."
    )
    na: float | None = Field(None, title="NA")
    refractive_index: float | None = Field(None, title="Immersion index")
    pixel_nm: float | None = Field(None, ge=1, le=1e5, title="Pixel size (nm)")
    detector: Keyword | None = Field(None, title="Detector")
    element_shape: Annotated[Literal["square", "round", "hexagon"] | None, AnyCase] = Field(
        None, title="Element shape"
    )
    exclude: Annotated[tuple[int, ...], Several] = Field(
        (), title="Exclude elements", description="Channels from 0, such as 3, 17."
    )
    aberrations: Annotated[dict[str, float], BeforeValidator(_paired)] = Field(
        {}, title="Aberrations (rad)", description="Such as spherical=0.3, coma-x=-0.2."
    )
    psf_stack: Path | None = Field(None, title="Bead stack", description="For measured PSFs.")
    planes: int = Field(2, ge=1, le=5, title="Planes", description="The first is in focus.")
    keep: Annotated[tuple[Count, ...], Several] = Field(
        (), max_length=32, title="Also keep", description="Iterations to save as more channels."
    )
    exact: bool = Field(False, title="Exact updates", description="The thesis's, one by one.")
    rig: str | None = Field(None, title="Rig file", description="For its optics and calibration.")
    save_calibration: bool = Field(False, title="Save calibration", description="To the rig file.")

    @field_validator("method", "regulariser", "detector")
    @classmethod
    def _known(cls, name: str | None, about: Any) -> str | None:
        if name is not None and name not in CHOICES[about.field_name]:
            raise ValueError(f"unknown '{name}'; {suggestion(name, CHOICES[about.field_name])}")
        return name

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


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
