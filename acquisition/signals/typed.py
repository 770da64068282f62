"""Settings that are lists of tables, and how they are typed on one line."""

import re
from typing import Any

from pydantic import BaseModel

from acquisition.quantities import number_text
from acquisition.validation import Checked, is_unset


class TypedTable(Checked):
    """One table of such a setting."""

    def __str__(self) -> str:
        """As it is typed."""
        return " ".join(f"{key}={_text(value)}" for key, value in self if value not in (None, ()))


def as_tables(value: Any) -> Any:
    """From one table, or from text such as `output=puff start_s=2 duration_s=0.5; output=...`."""
    if isinstance(value, dict | BaseModel):
        return [value]
    if is_unset(value):
        return []
    if isinstance(value, str):
        return [_table(text) for text in value.split(";") if text.strip()]
    return value


def _table(text: str) -> dict[str, str]:
    before, *parts = re.split(r"([A-Za-z_]+)\s*=", text)
    if before.strip():
        raise ValueError(
            f"give pairs such as 'output=puff duration_s=0.5', and not '{before.strip():.40}'"
        )
    keys = [key.lower() for key in parts[::2]]
    if len(set(keys)) < len(keys):
        raise ValueError("a key is given twice: put ; between two tables")
    return {key: value.strip(" \t\n,") for key, value in zip(keys, parts[1::2], strict=True)}


def _text(value: object) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    return number_text(value) if isinstance(value, float) else str(value)
