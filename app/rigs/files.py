"""Reading rig files, built-in or the user's."""

import shutil
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, create_model

from acquisition.calibrations import Positive, read_calibration
from acquisition.errors import FileError, SettingsError
from acquisition.files.position_lists import file_named_by
from acquisition.rig import Rig
from acquisition.validation import Checked, Keyword, as_path, suggestion, validated
from app.kind import KINDS, Kind
from simulators.diodes import DARK_COUNTS_PER_S

LARGEST_RIG_BYTES = 1_000_000
_Pitches = Annotated[float, Field(ge=-3, le=3)]
_Speed = Annotated[float, Field(ge=-1000, le=1000)]


class Simulation(Checked):
    """The truth that simulated devices act out. Recordings never store it."""

    seed: int = Field(0, ge=0)
    beads_um: tuple[tuple[float, float, float], ...] = ()  # (z, y, x); they replace the tissue
    magnification: float = Field(450.0, ge=100, le=2000)
    detector_rotation_rad: float = 0.0
    detector_mirrored: bool = False
    dark_counts_per_s: float = Field(DARK_COUNTS_PER_S, ge=0, le=1e7)  # of each element
    # Each is an element and its dark counts a second.
    hot_elements: tuple[tuple[NonNegativeInt, Annotated[float, Field(ge=0, le=1e8)]], ...] = ()
    dead_elements: tuple[NonNegativeInt, ...] = ()
    sensitivity_spread: float = Field(0.0, ge=0, le=0.5)  # between elements, as a share
    detector_offset_pitches: tuple[_Pitches, _Pitches] = (0.0, 0.0)  # of the light, as (y, x)
    aberrations_rad: dict[str, float] = Field({})
    mirror_lag_us: float | None = Field(None, ge=0, le=5000)  # by default as the rig says
    um_per_volt: tuple[Positive, Positive] | None = None  # (y, x) of the scanner; likewise
    dfd_laser_mhz: float | None = Field(None, ge=4, le=200)
    dfd_bins: int = Field(91, ge=8, le=256)
    plane_error_um: float = Field(0.0, ge=0, le=20)  # how far planes lie from where the rig says
    drift_um_per_s: tuple[_Speed, _Speed, _Speed] = (0.0, 0.0, 0.0)  # (z, y, x) of the specimen
    stage_error_um: float = Field(0.0, ge=0, le=1000)  # the standard deviation of each move
    bleaching_dose_j_per_cm2: float | None = Field(None, ge=1e-6, le=1e12)  # leaves 1/e of the dye
    cables: dict[str, str] = Field({})  # the output that each of these inputs is wired to
    replay: bool = False
    cameras_count_triggers: bool = True


class _Preamble(Checked):
    format_version: Literal[1]
    microscope: Keyword
    simulation: Simulation = Simulation()


@dataclass(frozen=True)
class RigFile:
    """A rig file that has been read and checked."""

    origin: str  # its path, or the name of a built-in rig
    kind: Kind
    rig: Rig
    simulation: Simulation


def built_in_rigs() -> list[str]:
    """The simulated rigs. Templates are for real hardware, and need editing before they run."""
    return sorted(name for name in _shipped_files() if name not in KINDS)


@cache
def _shipped_files() -> dict[str, Path]:
    folders = [kind.rig_files for kind in KINDS.working().values()]
    return {file.stem: file for folder in folders for file in folder.glob("*.toml")}


def _path_of(rig: str) -> Path:
    return _shipped_files().get(rig.lower(), as_path(rig))


def rig_text(rig: str) -> str:
    """The text of a built-in rig, or of the file at that path."""
    path = _path_of(rig)
    if not path.is_file():
        raise FileError(f"no built-in rig or rig file '{rig}'; {suggestion(rig, built_in_rigs())}")
    if path.stat().st_size > LARGEST_RIG_BYTES:
        raise FileError(f"{path} is too large to be a rig file")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise FileError(f"{path} is not UTF-8 text: save the rig file as UTF-8") from None


def read_toml(rig: str | Path) -> dict[str, Any]:
    try:
        return _with_plain_keys(tomllib.loads(rig_text(str(rig))), str(rig))
    except tomllib.TOMLDecodeError as error:
        raise FileError(f"{rig} is not valid TOML: {error}") from None


def load_rig(rig: str) -> RigFile:
    if rig in KINDS:
        raise FileError(
            f"'{rig}' is a template, whose limits are not your instrument's: "
            f"write it out with `photonloom init {rig} -o rig.toml`, and edit it"
        )
    if rig.lower().endswith(".cfg"):
        raise FileError(f"{rig} is no rig file: `photonloom init --from` makes one of it")
    values = read_toml(rig)
    if not values:
        raise FileError(f"{rig} is empty; `photonloom init` writes a rig file to start from")
    values = _with_objective(values, rig)
    preamble = {key: values[key] for key in _Preamble.model_fields if key in values}
    kind = _kind_named(validated(_Preamble, preamble, rig).microscope, rig)
    folder = _path_of(rig).parent
    for key, calibration in kind.rig.calibration_files.items():
        if key in values:
            values[key] = read_calibration(calibration, _named_in(folder, values[key]))
    _locate_configs(values, folder)
    settings = values.get("settings")
    positions_file = positions_file_in(settings, folder)
    if positions_file and settings:
        del settings["positions"]  # only the finished rig can read them
    values.setdefault("name", Path(rig).stem)
    # Checked as one table, so that a mistyped key is compared with all that it could be.
    checked = validated(_with_preamble(kind.rig), values, rig)
    instrument = {key: value for key, value in checked if key not in _Preamble.model_fields}
    described = kind.rig(**instrument)
    if positions_file:
        listed = {"positions": described.read_positions(positions_file)}
        described = kind.rig(
            **instrument | {"settings": described.settings.model_copy(update=listed)}
        )
    return RigFile(rig, kind, described, checked.simulation)


def positions_file_in(settings: object, folder: Path) -> Path | None:
    """The file of positions that a table of settings names, from the folder of its own file."""
    path = file_named_by(settings.get("positions")) if isinstance(settings, dict) else None
    return _named_in(folder, path) if path else None


def calibration_paths(rig: str) -> list[Path]:
    """The files that a rig takes its calibrations from."""
    values = _with_objective(read_toml(rig), rig)
    keys = load_rig(rig).rig.calibration_files
    return [_named_in(_path_of(rig).parent, values[key]) for key in keys if key in values]


def _named_in(folder: Path, name: object) -> Path:
    return folder / str(name).replace("\\", "/")


def load_rig_of_kind(rig: str, kind: str) -> Rig:
    file = load_rig(rig)
    if file.kind.name != kind:
        raise SettingsError(f"{rig} has microscope = '{file.kind.name}', where '{kind}' is needed")
    return file.rig


def calibrated(rig: Rig, values: dict[str, Any]) -> Rig:
    """The rig with these laid over it. A path stands for the calibration in that file."""
    loaded = dict(values)
    for key, calibration in rig.calibration_files.items():
        if isinstance(values.get(key), Path):
            loaded[key] = read_calibration(calibration, values[key])
    return validated(type(rig), _overlaid(rig.model_dump(), loaded, rig.name), rig.name)


def write_rig(rig: str, path: Path, source: Path | None = None) -> None:
    """Copy a template or a rig; or describe the devices of another program's `source`."""
    text = _text_from(rig, source, path) if source else rig_text(rig)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise FileError(f"{path} already exists; choose another name") from None
    for kind in KINDS.working().values():
        for calibration in kind.rig_files.glob("*.json"):
            copy = path.with_name(calibration.name)
            if calibration.name in text and not copy.exists():
                shutil.copyfile(calibration, copy)


def _text_from(kind_name: str, source: Path, path: Path) -> str:
    writers = {name: kind.rig_from for name, kind in KINDS.working().items() if kind.rig_from}
    if kind_name.lower() not in writers:
        raise SettingsError(f"--from cannot make a rig of '{kind_name}'; {suggestion('', writers)}")
    return writers[kind_name.lower()].load()(source, path)


def _kind_named(name: str, origin: str) -> Kind:
    try:
        return KINDS[name]
    except SettingsError as error:
        raise SettingsError(f"{origin}: microscope = '{name}': {error}") from None


@cache
def _with_preamble(rig: type[Rig]) -> type[_Preamble]:
    bases: Any = (_Preamble, rig)
    return create_model("RigFile", __base__=bases)


def _locate_configs(values: dict[str, Any], folder: Path) -> None:
    """A device's `config` names Micro-Manager's file relative to the rig's. Make it absolute."""
    for value in values.values():
        tables = value if isinstance(value, list) else [value]  # the cameras are a list
        for table in tables:
            config = table.get("config") if isinstance(table, dict) else None
            if config and isinstance(config, str):
                table["config"] = str(_named_in(folder, config).absolute())


def _with_objective(values: dict[str, Any], origin: str) -> dict[str, Any]:
    """Lay the chosen objective's calibration over the rest of the file."""
    objectives, chosen = values.pop("objectives", {}), plain_key(str(values.get("objective", "")))
    if not (objectives or chosen):
        return values
    if not isinstance(objectives, dict) or not isinstance(objectives.get(chosen), dict):
        known = objectives if isinstance(objectives, dict) else ()
        raise SettingsError(
            f"{origin}: objective = '{chosen}' has no table under [objectives]; "
            f"{suggestion(chosen, known)}"
        )
    return _overlaid(values, objectives[chosen], origin)


def _overlaid(base: Any, over: Any, origin: str) -> Any:
    if isinstance(base, list | tuple) and isinstance(over, dict):  # cameras, addressed by name
        names = [
            plain_key(str(item.get("name"))) if isinstance(item, dict) else "" for item in base
        ]
        if strangers := sorted(over.keys() - names):
            raise SettingsError(
                f"{origin}: an objective calibrates '{strangers[0]}', which is no camera"
            )
        return [
            _overlaid(item, over.get(n, {}), origin) for item, n in zip(base, names, strict=True)
        ]
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: _overlaid(base.get(key), value, origin) for key, value in over.items()}
    return over


def plain_key(key: str) -> str:
    return key.strip().lower().replace("-", "_")


def _with_plain_keys(value: Any, origin: str) -> Any:
    if isinstance(value, list):
        return [_with_plain_keys(item, origin) for item in value]
    if not isinstance(value, dict):
        return value
    plain: dict[str, Any] = {}
    for key, item in value.items():
        if plain_key(key) in plain:
            raise SettingsError(f"{origin}: the key '{plain_key(key)}' is given twice")
        # Micro-Manager's property names are the vendor's, to the letter.
        verbatim = plain_key(key).endswith("properties")
        plain[plain_key(key)] = item if verbatim else _with_plain_keys(item, origin)
    return plain
