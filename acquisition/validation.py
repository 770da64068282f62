"""Frozen, validated values, and one clear message when typed input does not make one."""

import difflib
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, TypeVar, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from acquisition.errors import SettingsError


def _folded(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


AnyCase = BeforeValidator(_folded)
Keyword = Annotated[str, AnyCase]


class Checked(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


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
        cause = f"'{key}' is missing" + "".join(
            f"; is '{name}' a mistake for it?" for name in typed
        )
    elif problem["type"] == "value_error":
        cause = f"{key + ': ' if key else ''}{problem['ctx']['error']}"
    else:
        cause = f"{key} = {problem['input']!r:.60}: {problem['msg'].removeprefix('Input ')}"
    raise SettingsError(f"{origin}: {cause}")


def suggestion(typed: str, known: Iterable[str]) -> str:
    names = list(known)
    close = difflib.get_close_matches(typed.lower(), names, n=1)
    return f"did you mean '{close[0]}'?" if close else f"choose from {', '.join(names)}"


def _keys(model: Any, location: tuple[int | str, ...]) -> list[str]:
    for part in location:
        if isinstance(part, str):
            model = model.model_fields[part].annotation
            # Look through `tuple[Model, ...]` and `Model | None`.
            model = next(iter(get_args(model)), model)
    return list(model.model_fields)
