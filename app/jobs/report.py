"""What a job has to say of its work."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pydantic_core import to_jsonable_python


@dataclass(frozen=True)
class Report:
    """What a job has to say of its work. The warnings of its inputs are added for it."""

    found: Mapping[str, object] = field(default_factory=dict)  # what it used and found
    remarks: str | None = None  # the gist, in a sentence or two
    overview: Path | None = None  # a picture of how it went
    warnings: tuple[str, ...] = ()  # sentences, which all later results inherit


def checked_report(given: object) -> Report:
    """None stands for a job that has nothing to say."""
    if given is None:
        return Report()
    if not isinstance(given, Report):
        raise TypeError(f"a job's report must be a Report, not {type(given).__name__}")
    return given


def json_bytes(values: Mapping[str, object], indent: int | None = 1) -> bytes:
    return json.dumps(as_plain(values), indent=indent).encode()


def as_plain(values: Mapping[str, object]) -> dict[str, Any]:
    """As JSON can hold them, NumPy's numbers and arrays included."""
    return to_jsonable_python(dict(values), fallback=lambda value: np.asarray(value).tolist())
