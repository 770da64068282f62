"""A function for each job, whose signature and docstring are made from the job's options."""

import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from inspect import Parameter, Signature
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from acquisition.quantities import unit_of
from acquisition.validation import choices_of
from app.jobs.catalogue import JOBS
from app.jobs.job import Job
from app.jobs.part import Part

_WIDTH = 96
_TYPES_BY_NAME = {"times": "Span | None", "crop": "Crop | None"}
_TYPES_BY_NAME["baseline_s"] = "str | tuple[Float | None, Float | None] | None"
_TYPES_BY_NAME |= dict.fromkeys(("rig", "detector"), "AnyPath | None")
_TYPES_BY_NAME |= dict.fromkeys(
    ("alignment", "registration", "model"), "AnyPath | JobResult | None"
)
_WITH_NUMPY = {int: "Int", float: "Float", bool: "Bool"}


class _Text(str):
    """An annotation that `help` shows without quotes."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True)
class Argument:
    """One parameter of a job's function."""

    name: str
    type: str  # in the names that jobs.pyi defines
    default: object
    meaning: str
    is_keyword: bool = True

    @property
    def parameter(self) -> Parameter:
        kind = Parameter.KEYWORD_ONLY if self.is_keyword else Parameter.POSITIONAL_OR_KEYWORD
        return Parameter(self.name, kind, default=self.default, annotation=_Text(self.type))


_COMMON = (
    Argument(
        "axes",
        "str | None",
        None,
        "The input's axes if it does not name them, with a letter of TZCYX for each. C is the "
        "channels or a detector's elements. In an array, H is the time bins of decays.",
    ),
    Argument("overwrite", "bool", False, "Replace `out` if it exists."),
    Argument(
        "on_progress",
        "Callable[[float], object] | None",
        None,
        "Is given the share done, from 0 to 1. If it raises, the job ends and leaves no result.",
    ),
    Argument(
        "on_size",
        "Callable[[int], object] | None",
        None,
        "Is given the bytes that the result will take, before it is written.",
    ),
)


@cache
def function_for(name: str) -> Callable[..., Any]:
    job = JOBS[name]
    first, *_ = arguments = arguments_of(job)

    def function(*given: Any, **keywords: Any) -> Any:
        if first.name in keywords:
            given = (keywords.pop(first.name), *given)
        return job(*given, **keywords)

    function.__name__ = function.__qualname__ = job.name.replace("-", "_")
    function.__module__ = "photonloom"
    function.__doc__ = docstring_of(job)
    function.__signature__ = Signature(  # type: ignore[attr-defined]
        [argument.parameter for argument in arguments], return_annotation=_Text("JobResult")
    )
    return function


def arguments_of(job: Job) -> list[Argument]:
    source = "a file, a folder or pattern of slices, an array, or what `open_file` or a job gave"
    if tuple(job.inputs) == (1,):
        first = Argument("file", "Images", Parameter.empty, f"The input: {source}.", False)
    elif job.usually_one_file:
        meaning = f"The input: {source}. Or a list of them."
        first = Argument("file", "Images | Sequence[Images]", Parameter.empty, meaning, False)
    else:
        meaning = f"A list of inputs, each {source}."
        first = Argument("files", "Sequence[Images] | AnyPath", Parameter.empty, meaning, False)
    meaning = f"The result's name, which ends in {job.usual_endings}."
    if job.returns_arrays:
        meaning += " Without it the result stays in memory."
        out = Argument("out", "AnyPath | None", None, meaning, False)
    else:
        out = Argument("out", "AnyPath", Parameter.empty, meaning, False)
    fields = job.fields | Part.model_fields
    return [first, out, *(_option(name, field) for name, field in fields.items()), *_COMMON]


def docstring_of(job: Job) -> str:
    described = [f"{each.name}: {each.meaning}" for each in arguments_of(job)]
    returned = "A dictionary of what the job used and found, with its `warnings`."
    if job.makes_images:
        returned += (
            " Its `image` is the result as an array, with the axes of the array that was given."
            " Its `axes` names them, and `images` has the metadata."
        )
    if job.returns_arrays:
        returned += " Without `out`, its `datasets` has what an HDF5 result holds beside an image."
    paragraphs = [
        job.summary,
        "\n".join(["Args:", *(_wrapped(text, hanging=4) for text in described)]),
        f"Returns:\n{_wrapped(returned, hanging=0)}",
    ]
    if job.python_example:
        example = job.python_example.strip()
        paragraphs.append(f"Example:\n{textwrap.indent(example, ' ' * 4)}")
    return "\n\n".join(paragraphs)


def _wrapped(text: str, hanging: int) -> str:
    indent = " " * 4
    return textwrap.fill(
        text, _WIDTH, initial_indent=indent, subsequent_indent=indent + " " * hanging
    )


def _option(name: str, field: FieldInfo) -> Argument:
    # As a script spells it, and not the command line.
    meaning = re.sub(r"--([a-z][a-z-]*)", _as_keyword, field.description or field.title or "")
    sentences = [meaning]
    if unit := unit_of(name):
        sentences.append(f"It is in {unit.symbol}.")
    if choices := choices_of(field):
        sentences.append(f"It is one of {', '.join(choices)}.")
    default = (
        Parameter.empty if field.is_required() else field.get_default(call_default_factory=True)
    )
    annotation = _TYPES_BY_NAME.get(name) or _type_text(field.annotation)
    if choices:
        annotation = f"Literal[{', '.join(map(repr, choices))}]"
        annotation += " | None" if NoneType in get_args(field.annotation) else ""
    return Argument(name, annotation, default, " ".join(sentences).strip())


def _as_keyword(flag: re.Match[str]) -> str:
    return f"`{flag[1].replace('-', '_')}`"


def _type_text(annotation: Any) -> str:
    """What a script may give, which is more than the model keeps."""
    origin, parts = get_origin(annotation), get_args(annotation)
    if annotation is NoneType:
        return "None"
    if annotation is Path:
        return "Images"
    if origin is None and annotation in _WITH_NUMPY:
        return _WITH_NUMPY[annotation]
    if origin is None:
        return getattr(annotation, "__name__", str(annotation))
    if hasattr(annotation, "__metadata__"):
        return _type_text(parts[0])
    if origin is tuple:
        item = _type_text(parts[0])
        return f"{item} | Sequence[{item}] | NDArray[Any] | str"
    if origin is dict:
        return f"Mapping[{', '.join(map(_type_text, parts))}] | str"
    return " | ".join(map(_type_text, parts))
