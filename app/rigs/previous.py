"""The calibrations that a rig had before their last change, kept beside its file."""

import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from acquisition.calibrations import SavedPose, SavedResponse
from acquisition.errors import FileError
from acquisition.files.atomic import atomic_write, beside
from acquisition.rig import Rig
from app.rigs.files import load_rig, plain_key

TUNING_KEY = "cameras"  # which hold their rescan galvos
# By their keys in a rig file.
NAMES = {"response": "response", "calibration": "pose", TUNING_KEY: "tuning"}


class _Tuning(BaseModel):
    """Only the values that a tuning replaced."""

    cameras: dict[str, dict[str, dict[str, float]]]
    settings: dict[str, dict[str, dict[str, float]]] | None = None


_Key = Literal["response", "calibration", "cameras"]


class _Previous(BaseModel):
    format_version: Literal[1] = 1
    # By objective and then by key, with the last change last. A response is its file's name.
    objectives: dict[str, dict[_Key, str | _Tuning | SavedPose]] = {}


def keep_previous(rig: str, key: Any, new: SavedResponse | SavedPose) -> None:
    """Before the rig gets `new` for that key, and before any file of the old one is replaced."""
    loaded = load_rig(rig).rig
    old = getattr(loaded, key)
    if old != new:
        _keep(rig, loaded, key, old)


def keep_previous_tuning(rig: str, values: Mapping[str, Any]) -> None:
    """Before the rig gets these values of a tuning."""
    loaded = load_rig(rig).rig
    old = replaced_by(values, loaded.model_dump())
    if old != values:
        _keep(rig, loaded, TUNING_KEY, _Tuning(**old))


def replaced_by(values: Any, present: Any) -> Any:
    """The part of `present` that those nested values would replace."""
    if not isinstance(values, Mapping):
        return present
    if isinstance(present, list | tuple):  # cameras, addressed by name
        present = {plain_key(camera["name"]): camera for camera in present}
    return {key: replaced_by(values[key], present[key]) for key in values if key in present}


def _keep(rig: str, loaded: Rig, key: Any, old: SavedResponse | SavedPose | _Tuning | None) -> None:
    try:
        previous = _read(rig)
    except FileError:  # which must not stand in the way of a calibration
        previous = _Previous()
    kept = previous.objectives.setdefault(loaded.objective or "", {})
    if kept.pop(key, None) is None and old is None:
        return
    if old is not None:
        kept[key] = _copied(rig, old) if isinstance(old, SavedResponse) else old
    _write(_path_of(rig), previous.model_dump_json(indent=2))


def previous_values(rig: str) -> dict[str, dict[str, Any]]:
    """By key, the values for `save_in_rig`, with the last change last."""
    kept = _read(rig).objectives.get(load_rig(rig).rig.objective or "", {})
    previous: dict[str, dict[str, Any]] = {}
    for key, value in kept.items():
        if isinstance(value, str):
            previous[key] = {key: Path(rig).parent / value}
        elif isinstance(value, _Tuning):
            previous[key] = value.model_dump(exclude_none=True)
        else:
            previous[key] = {key: value.model_dump(mode="json")}
    return previous


def name_of(values: Mapping[str, Any]) -> str:
    """Of the one calibration that these values are."""
    (key,) = NAMES.keys() & values.keys()
    return NAMES[key]


def _copied(rig: str, response: SavedResponse) -> str:
    """The copy is named after its content, so no other response ever replaces it."""
    text = response.model_dump_json()
    path = beside(Path(rig), f"_response_{zlib.crc32(text.encode()):08x}.json")
    _write(path, text)
    return path.name


def _path_of(rig: str) -> Path:
    return beside(Path(rig), "_previous.json")


def _read(rig: str) -> _Previous:
    path = _path_of(rig)
    try:
        return _Previous.model_validate_json(path.read_bytes()) if path.exists() else _Previous()
    except ValidationError:
        raise FileError(f"{path} is damaged, so the earlier calibrations are not known") from None


def _write(path: Path, text: str) -> None:
    with atomic_write(path) as partial:
        partial.write_text(text, encoding="utf-8")
