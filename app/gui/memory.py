"""What the window keeps from one day to the next. Whatever cannot be read counts as forgotten."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter
from PySide6.QtCore import QByteArray, QSettings

from acquisition.rig import Rig
from acquisition.settings import Settings
from app.log import home_folder
from app.rigs.files import built_in_rigs
from app.rigs.settings_files import without_idle_zero

Kept = TypeVar("Kept")
_SECTION = "format_1"  # another version has another section, and so misreads nothing
_FIRST_RIG = "sim-ism"
_MOST_RECENT = 10
# Each power belongs to a colour, so these are recalled together or not at all.
_OF_THE_LIGHT = {"laser_mw", "colours", "colour_mw", "alternate_colours"}
# By rig and setting: what the rig started with, and what the user made of it.
_Changes = dict[str, dict[str, tuple[Any, Any]]]


def usual_store() -> QSettings:
    return QSettings(str(home_folder() / "window.ini"), QSettings.Format.IniFormat)


def rig_key(rig: str) -> str:
    """The name that opens it from any working folder."""
    if rig.lower() in built_in_rigs():
        return rig.lower()
    return os.path.abspath(os.path.expanduser(rig))  # noqa: PTH100, PTH111 (these never raise)


class Memory:
    """Each entry is read afresh and written by itself, since two windows may share the store."""

    def __init__(self, store: QSettings | None) -> None:
        """With no store, it lasts as long as the window."""
        self._store = store
        self._unstored: dict[str, str] = {}

    def recall(self, key: str, kind: type[Kept], otherwise: Kept) -> Kept:
        text = self._store.value(f"{_SECTION}/{key}") if self._store else self._unstored.get(key)
        if not isinstance(text, str):
            return otherwise
        try:
            return TypeAdapter(kind).validate_json(text)
        except ValueError:
            return otherwise

    def keep(self, key: str, value: object) -> None:
        if self._store:
            self._store.setValue(f"{_SECTION}/{key}", json.dumps(value))
        else:
            self._unstored[key] = json.dumps(value)

    def folder_of_version_0(self) -> str | None:
        """Before it had sections, the store held the recording folder as plain text."""
        folder = self._store.value("folder") if self._store else None
        return folder if isinstance(folder, str) else None

    def recall_bytes(self, key: str) -> QByteArray:
        return QByteArray.fromBase64(self.recall(key, str, "").encode(errors="replace"))

    def keep_bytes(self, key: str, content: QByteArray) -> None:
        self.keep(key, content.toBase64().toStdString())

    def sync(self) -> None:
        if self._store:
            self._store.sync()

    def recent_files(self) -> list[Path]:
        return list(map(Path, self.recall("recent_files", list[str], [])))

    def note_file(self, path: Path) -> None:
        self._note("recent_files", str(path.absolute()))

    def forget_files(self) -> None:
        self.keep("recent_files", [])

    def recent_rigs(self) -> list[str]:
        """The last one comes first."""
        return self.recall("recent_rigs", list[str], [])

    def last_rig(self) -> str:
        return next(iter(self.recent_rigs()), _FIRST_RIG)

    def note_rig(self, rig: str) -> None:
        self._note("recent_rigs", rig_key(rig))

    def keep_settings(self, origin: str, rig: Rig, settings: Settings) -> None:
        """Those that differ from the rig's own, but no position and nothing else transient."""
        starting = rig.settings.model_dump(mode="json")
        present = settings.model_dump(mode="json", exclude=set(settings.transient))
        names = {name for name, value in present.items() if value != starting[name]}
        if names & _OF_THE_LIGHT:
            names |= _OF_THE_LIGHT
        recent = self.recent_rigs()
        by_rig = {key: each for key, each in self._changes().items() if key in recent}
        by_rig[rig_key(origin)] = {name: (starting[name], present[name]) for name in sorted(names)}
        self.keep("settings", by_rig)

    def settings_for(self, origin: str, rig: Rig) -> dict[str, Any]:
        """What the user had changed, except where the rig file has been changed since.

        Raises:
            SettingsError: They no longer suit the rig.
        """
        starting = rig.settings.model_dump(mode="json", exclude=set(rig.settings.transient))
        changes = self._changes().get(rig_key(origin), {})
        values = {
            name: value
            for name, (started_with, value) in changes.items()
            if name in starting and starting[name] == started_with
        }
        if not values.keys() >= _OF_THE_LIGHT:
            values = {name: value for name, value in values.items() if name not in _OF_THE_LIGHT}
        return _checked(rig, values)

    def _changes(self) -> _Changes:
        return self.recall("settings", _Changes, {})

    def _note(self, key: str, newest: str) -> None:
        others = [each for each in self.recall(key, list[str], []) if each != newest]
        self.keep(key, [newest, *others][:_MOST_RECENT])


def _checked(rig: Rig, values: Mapping[str, Any]) -> dict[str, Any]:
    return rig.settings_with(without_idle_zero(values)).model_dump(include=set(values))
