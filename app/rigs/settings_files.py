"""Settings as people give them: typed, in a TOML file, or from a recording's archive."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomlkit

from acquisition.accessories import Positions
from acquisition.errors import FileError
from acquisition.files.atomic import atomic_write
from acquisition.place_settings import STACK_ENDS
from acquisition.settings import ExperimentSettings
from acquisition.validation import UNSET, AnyPath, as_path, is_unset, listed
from app.opening import archived_settings
from app.rigs.files import positions_file_in, read_toml

_FORMAT_VERSION = 1
# A recording holds where the stage was, but loading it must not drive into today's sample.
OF_THE_DAY = {"stage_x_um", "stage_y_um", "comment"}


def save_settings(settings: Mapping[str, Any], path: Path) -> None:
    kept: dict[str, Any] = {}
    for name, value in settings.items():
        is_unset_position = value is None and name in Positions.model_fields
        if name not in OF_THE_DAY and not is_unset_position:
            kept[name] = _for_toml(value)
    if is_rig_file(path):
        raise FileError(f"{path} is a rig file, which saving would destroy: choose another name")
    with atomic_write(path) as partial:
        text = tomlkit.dumps({"format_version": _FORMAT_VERSION, "settings": kept})
        partial.write_text(text, encoding="utf-8")


def _for_toml(value: Any) -> Any:
    """TOML has no null. In a list of tables, such as `stimuli`, what is not set is left out."""
    if value is None:
        return UNSET
    if isinstance(value, list | tuple) and all(isinstance(item, dict) for item in value):
        return [{key: each for key, each in table.items() if each is not None} for table in value]
    return value


def changed(loaded: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """What is given now also replaces earlier settings that say the same in another way."""
    replaced: set[str] = set()
    if "laser_mw" in changes:
        replaced.add("colour_mw")
    if "z_slices" in changes:
        replaced.update(STACK_ENDS)
    if any(not is_unset(changes.get(end, UNSET)) for end in STACK_ENDS):
        replaced.add("z_slices")
    kept = {name: value for name, value in loaded.items() if name not in replaced}
    return {**kept, **changes}


def for_live_view(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of one point: in the first colour, or in both if two alternate."""
    point = in_first_colour(settings)
    if settings.get("alternate_colours"):
        point["alternate_colours"] = settings["alternate_colours"]
        point |= {name: listed(settings.get(name, ())) for name in ("colours", "colour_mw")}
    return point


def in_first_colour(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of one point: at the focus, in the first colour, and at once."""
    colours = listed(settings.get("colours", ()))
    powers = listed(settings.get("colour_mw", ()))
    if colours:  # without any, the powers are those of the lasers in a sequence
        colours, powers = colours[:1], powers[:1]
    return {
        **settings,
        **ExperimentSettings().model_dump(),
        "colours": colours,
        "colour_mw": powers,
    }


def without_idle_zero(settings: Mapping[str, Any]) -> dict[str, Any]:
    """For settings that were not just typed: a `laser_mw` of 0 that `colour_mw` overrode goes.

    Given again, that 0 would ask for darkness.
    """
    if settings.get("colour_mw") and settings.get("laser_mw") == 0:
        return {name: value for name, value in settings.items() if name != "laser_mw"}
    return dict(settings)


def is_rig_file(path: Path) -> bool:
    """Whether it is one, even if it does not load at the moment."""
    text = path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
    return bool(re.search(r"(?im)^\s*microscope\s*=", text))


def load_settings(file: AnyPath) -> dict[str, Any]:
    """Read settings, to give to `record` or to a rig's `run`. They are checked when used.

    Args:
        file: A settings file that the window saved, a rig file or a recording.

    Returns:
        The values by name, each in the unit that ends its name. A recording's comment and the
        place of its stage are left out.

    Raises:
        FileError: The file cannot be read, or holds no settings.

    Example:
        >>> small = {"pixels_y": 16, "pixels_x": 24}
        >>> outcome = photonloom.record("sim-ism", "earlier.h5", frames=1, settings=small)
        >>> photonloom.load_settings("earlier.h5")["pixels_x"]
        24
    """
    path = as_path(file)
    if path.suffix.lower() == ".toml" and path.is_file():
        values = read_toml(path)
        if (version := values.get("format_version", _FORMAT_VERSION)) != _FORMAT_VERSION:
            raise FileError(f"{path} has format_version = {version!r}, and this Photonloom reads 1")
        settings = values.get("settings")
        if positions_file := positions_file_in(settings, path.parent):
            values["settings"]["positions"] = str(positions_file.absolute())
    else:
        settings = archived_settings(path)
        if settings is not None:
            settings = {name: value for name, value in settings.items() if name not in OF_THE_DAY}
    if not isinstance(settings, dict):
        raise FileError(f"{path} holds no Photonloom settings")
    return without_idle_zero(settings)
