"""Keeping calibrations in a rig file, with the user's comments left as they are."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from acquisition.errors import FileError, SettingsError
from acquisition.files.atomic import atomic_write
from acquisition.rig import Rig
from acquisition.validation import as_path
from app.rigs.files import built_in_rigs, calibrated, load_rig, plain_key, rig_text
from app.rigs.previous import (
    NAMES,
    TUNING_KEY,
    keep_previous,
    keep_previous_tuning,
    name_of,
    previous_values,
    replaced_by,
)
from reconstruction.ism.detectors import DetectorPose


def is_editable(rig: str) -> bool:
    return rig.lower() not in built_in_rigs()


def check_editable(rig: str) -> None:
    if not is_editable(rig):
        raise FileError(f"{rig} is built in and cannot be changed; `photonloom init` makes a copy")


def pose_values(pose: DetectorPose) -> dict[str, Any]:
    rounded = {
        "pitch_nm": round(pose.pitch_nm, 4),
        "rotation_rad": round(pose.rotation_rad, 4),
        "mirrored": pose.mirrored,
        "offset_pitches": [round(pitches, 4) for pitches in pose.offset_pitches],
    }
    return {"calibration": rounded}


def save_in_rig(rig: str, values: Mapping[str, Any]) -> None:
    """Lay `values` over the file. They go to its objective, since they are measured through it."""
    check_editable(rig)
    loaded = load_rig(rig).rig
    for key in NAMES.keys() & values.keys():
        if key == TUNING_KEY:
            keep_previous_tuning(rig, values)
        else:
            keep_previous(rig, key, getattr(calibrated(loaded, {key: values[key]}), key))
    document = tomlkit.parse(rig_text(rig))
    if loaded.objective:
        values = {"objectives": {loaded.objective: values}}
    _overlay(document, values, Path(rig))
    with atomic_write(Path(rig)) as partial:
        partial.write_text(tomlkit.dumps(document), encoding="utf-8")
        load_rig(str(partial))  # never replace a rig file with one that does not load


def revert_calibration(rig: str | os.PathLike[str], which: str | None = None) -> str:
    """Give a rig file the response, pose or tuning that it had before, and return which it was.

    The one that goes is kept in its turn, so a second call undoes the first.

    Args:
        rig: The rig file.
        which: "response" or "pose" for ISM, or "tuning" for TranSIM. By default it is the newest.

    Example:
        >>> _ = photonloom.response("gold.h5", "of_gold.json", rig="rig.toml")
        >>> photonloom.revert_calibration("rig.toml")
        'response'
    """
    rig = str(as_path(rig))
    values = earlier_in_file(rig, which)
    save_in_rig(rig, values)
    return name_of(values)


def earlier_in_file(rig: str, which: str | None = None) -> dict[str, Any]:
    """The values that `revert_calibration` would save."""
    which = which and which.strip().lower()
    if which and which not in NAMES.values():
        raise SettingsError(
            f"the calibration to bring back is 'response' or 'pose', or a TranSIM's 'tuning', "
            f"not '{which}'"
        )
    check_editable(rig)
    previous = previous_values(rig)
    keys = [key for key in previous if not which or NAMES[key] == which]
    if not keys:
        wanted = which or _revertible(load_rig(rig).rig)
        raise FileError(f"{rig} has no earlier {wanted} to bring back")
    return previous[keys[-1]]


def earlier_unsaved(rig: Rig, changes: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Likewise for a built-in rig, whose `changes` are in no file."""
    made = [(key, values[key]) for values in changes for key in values if key in NAMES]
    if not made:
        raise FileError(f"{rig.name} has no earlier {_revertible(rig)} to bring back")
    last, _ = made.pop()
    if last == TUNING_KEY:
        newest = max(index for index, values in enumerate(changes) if last in values)
        for values in changes[:newest]:
            rig = calibrated(rig, dict(values))
        return dict(replaced_by(changes[newest], rig.model_dump()))
    return {last: dict(made).get(last, rig.model_dump()[last])}


def _revertible(rig: Rig) -> str:
    return "response or pose" if hasattr(rig, "response") else "tuning"


def _overlay(table: Any, values: Mapping[str, Any], rig: Path) -> None:
    for name, value in values.items():
        key = next((key for key in table if plain_key(key) == plain_key(name)), name)
        if isinstance(value, Mapping) and isinstance(table.get(key), list):
            for camera in table[key]:  # addressed by name
                own_name = next(camera[each] for each in camera if plain_key(each) == "name")
                _overlay(camera, value.get(plain_key(own_name), {}), rig)
        elif isinstance(value, Mapping):
            if not isinstance(table.get(key), Mapping):
                table[key] = tomlkit.inline_table()
            _overlay(table[key], value, rig)
        elif isinstance(value, Path):
            path = Path(os.path.realpath(value))
            folder = Path(os.path.realpath(rig.parent))
            if folder in path.parents:
                path = path.relative_to(folder)
            table[key] = path.as_posix()
        else:
            table[key] = value
