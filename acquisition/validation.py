"""Frozen, validated values, and one clear message when typed input does not make one."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath
from pathlib import Path
from types import NoneType
from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    field_validator,
)
from pydantic.fields import FieldInfo

from acquisition.errors import SettingsError
from acquisition.quantities import parse_number, split_numbers, unit_of


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def listed(value: Any) -> Any:
    if is_unset(value):
        return []
    if isinstance(value, str):
        return value.replace(",", " ").replace(";", " ").split()
    return [value] if isinstance(value, int | float) else value


def with_ranges(value: Any) -> Any:
    """As `listed`, with each range such as 10-12 spelt out."""
    items = listed(value)
    if not isinstance(items, list | tuple):
        return items
    numbers: list[Any] = []
    for item in items:
        if found := _RANGE.fullmatch(str(item)):
            first, last = sorted(map(int, found.groups()))
            numbers += range(first, last + 1)
        else:
            numbers.append(item)
    return numbers


_RANGE = re.compile(r"([0-9]{1,5})-([0-9]{1,5})")
UNSET = "none"  # for an optional number, in text and in TOML, which has no null
AnyPath = str | PathLike[str]
AnyCase = BeforeValidator(_folded)
Several = BeforeValidator(listed)  # typed as 1,2,3
Keyword = Annotated[str, AnyCase]
NameOrPath = BeforeValidator(lambda value: fspath(value) if isinstance(value, PathLike) else value)


def is_unset(value: Any) -> bool:
    return isinstance(value, str) and _folded(value) == UNSET


def as_path(name: AnyPath) -> Path:
    """With a leading ~ as the home folder. A name that only begins with it stays as it is."""
    path = Path(name)
    return path.expanduser() if path.parts[:1] == ("~",) else path


@dataclass(frozen=True)
class OneOf:
    """For text in any letter case. Forms and help list the choices, and a typo gets a hint."""

    choices: tuple[str, ...]

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> Any:
        return BeforeValidator(self._check).__get_pydantic_core_schema__(source, handler)

    def _check(self, value: Any) -> Any:
        if value is None:
            return None
        name = str(value).strip().lower().replace("_", "-")
        if name not in self.choices:
            raise ValueError(f"unknown '{name}'; {suggestion(name, self.choices)}")
        return name


def choices_of(field: FieldInfo) -> tuple[str, ...]:
    if get_origin(field.annotation) is Literal:
        return tuple(each for each in get_args(field.annotation) if isinstance(each, str))
    return next((rule.choices for rule in field.metadata if isinstance(rule, OneOf)), ())


def is_switch(field: FieldInfo) -> bool:
    return field.annotation in (bool, bool | None)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def is_list(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is tuple


def number_kind(annotation: Any) -> type[int] | type[float] | None:
    """Of a number, an optional one or a list of them. None for anything else."""
    if annotation is int or annotation is float:
        return annotation
    parts = [part for part in get_args(annotation) if part not in (NoneType, ...)]
    if get_origin(annotation) is Annotated or len(parts) == 1:
        return number_kind(parts[0])
    return None


class Stored(BaseModel):
    """A value that files hold. Unknown keys are ignored, so that a format can grow."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Checked(BaseModel):
    """Values that people type. Unknown keys are refused; a number may have a comma or unit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _read_typed_numbers(cls, value: Any, info: ValidationInfo) -> Any:
        name = str(info.field_name)
        field = cls.model_fields[name]
        kind = number_kind(field.annotation)
        if kind is None or not isinstance(value, str):
            return value
        if is_unset(value) and NoneType in get_args(field.annotation):
            return None
        if not any(map(str.isdigit, value)):
            return value
        read = partial(parse_number, unit=unit_of(name), whole=kind is int)
        if not is_list(field):
            return read(value)
        # Whole numbers have no decimal comma, so every comma parts two of them.
        items = with_ranges(value) if kind is int else split_numbers(value)
        return [read(str(item)) for item in items]


Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], values: Mapping[str, Any], origin: str) -> Model:
    """Build `model`, or raise a SettingsError that names `origin`, the key and the cause."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A mistyped key also makes the right one missing; the typo is the better message.
        problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    location = problem["loc"]
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in location)
    if problem["type"] == "extra_forbidden":
        cause = f"unknown key '{key}'; {suggestion(str(location[-1]), _keys(model, location[:-1]))}"
    elif problem["type"] == "missing":
        # Tables that pass keys on to a driver take a mistyped one without complaint.
        strangers = set(problem["input"]) - set(_keys(model, location[:-1]))
        typed = difflib.get_close_matches(str(location[-1]), strangers, n=1, cutoff=0.8)
        cause = f"'{key}' is missing"
        if typed:
            cause += f"; is '{typed[0]}' a mistake for it?"
    elif problem["type"] == "value_error":
        cause = str(problem["ctx"]["error"])
        if key:
            cause = f"{key}: {cause}"
    else:
        cause = f"{key} = {problem['input']!r:.60}: {problem['msg'].removeprefix('Input ')}"
    raise SettingsError(f"{origin}: {cause}")


def suggestion(typed: str, known: Iterable[str]) -> str:
    names = list(known)
    with_unit = [name for name in names if name.rpartition("_")[0] == typed and unit_of(name)]
    close = with_unit or difflib.get_close_matches(typed.lower(), names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(names)}"


def _keys(model: Any, location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        if part in model.model_fields:  # and is not an index, or the name of a table
            model = model.model_fields[part].annotation
            # Look through `tuple[Model, ...]`, `dict[str, Model]` and `Model | None`.
            model = next((inner for inner in get_args(model) if inner is not str), model)
    return list(model.model_fields)
