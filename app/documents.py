"""The files that Photonloom writes besides images: calibrations, tables, settings and models."""

import csv
import json
import re
import struct
import tomllib
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
from pydantic import JsonValue

from acquisition.calibrations import Alignment, Registration, SavedResponse, read_calibration
from acquisition.errors import FileError
from acquisition.files import hdf5
from app.detector_files import detector_from, geometry_of
from app.formats import NAMES

MODEL_KEY = "photonloom_model"
PICTURE = "PNG picture"
# A figure's record is JSON, in this text of a PNG and in this tag of an MP4.
FIGURE_KEY = "photonloom"
VIDEO_KEY = "description"
_LARGEST_TEXT_BYTES = 5_000_000
_PNG_START = b"\x89PNG"
_PNG_SIZE = struct.Struct(">16xII")  # width and height
_MP4_HEAD = struct.Struct("4x4s")
_MODEL_HEAD = struct.Struct("<8xc")  # a model's JSON follows its length
_TABLE_ENDINGS = (".csv", ".tsv")
# Each table, by the names of its first columns.
_TABLES = {
    ("plane", "z_um"): "Photonloom bead widths",
    ("neuron", "plane"): "Photonloom neurons",
    ("condition", "lag_s"): "Photonloom trial averages",
    ("time_s",): "Photonloom trace table",
    ("frame",): "Photonloom trace table",
}


@dataclass(frozen=True)
class Document:
    """A file of ours that holds no series of images."""

    path: Path
    format: str
    contents: Mapping[str, JsonValue]
    holds_settings: bool = False

    def summary(self) -> dict[str, Any]:
        """What `info` says, as plain data that JSON can hold."""
        of_any_file: dict[str, JsonValue] = {"warnings": [], "positions": None, "depths_um": None}
        return {"file": str(self.path), "format": self.format, **of_any_file, **self.contents}


def read_document(path: Path) -> Document:
    """By its content rather than its name."""
    try:
        with path.open("rb") as file:
            start = file.read(_LARGEST_TEXT_BYTES)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    if not start:
        raise FileError(f"{path} is empty")
    for read in (_picture, _video, _rois, _model, _json, _table, _toml, _detector):
        try:
            document = read(path, start)
        except (ValueError, struct.error, csv.Error, safetensors.SafetensorError, RecursionError):
            continue
        if document:
            return document
    raise FileError(f"{path} is not {NAMES}, nor any other file that Photonloom writes")


def _picture(path: Path, start: bytes) -> Document | None:
    if not start.startswith(_PNG_START):
        return None
    width, height = _PNG_SIZE.unpack_from(start)
    from PIL import PngImagePlugin

    try:
        with PngImagePlugin.PngImageFile(path) as picture:  # which reads no pixels
            record = json.loads(picture.info.get(FIGURE_KEY, "{}"))
    except (OSError, SyntaxError):
        raise FileError(f"{path} is a damaged PNG") from None
    return Document(path, PICTURE, {"shape": {"y": height, "x": width}, **_figure(record)})


def _rois(path: Path, start: bytes) -> Document | None:
    try:
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
    except zipfile.BadZipFile:
        return None
    if not names or not all(re.fullmatch(r"neuron_\d+\w*\.roi", name) for name in names):
        return None
    contents: dict[str, JsonValue] = {"simulated": "SIMULATED" in names[0], "neurons": len(names)}
    return Document(path, "Photonloom ROIs for Fiji", contents)


def exported_nwb(path: Path) -> Document | None:
    """Another program's NWB is None, since it may hold a movie."""
    if path.suffix.lower() != ".nwb" or not path.is_file():
        return None
    try:
        with hdf5.reading(path) as file:
            stored = json.loads(file["general/data_collection"][()])
        step = stored["steps"][-1]
        contents = {name: stored[name] for name in ("simulated", "warnings", "depths_um")}
        contents |= {"neurons": step["found"]["neurons"], "provenance": stored}
    except (FileError, OSError, LookupError, TypeError, ValueError):
        return None
    return Document(path, "Photonloom neurons in NWB", contents)


def _video(path: Path, start: bytes) -> Document | None:
    if _MP4_HEAD.unpack_from(start) != (b"ftyp",):
        return None
    import av  # slow to import

    try:
        with av.open(str(path.absolute()), format="mp4", metadata_errors="replace") as file:
            record = _figure(json.loads(file.metadata.get(VIDEO_KEY, "")))
    except av.FFmpegError:
        raise FileError(f"{path} is a damaged MP4") from None
    return Document(path, "MP4 video", record) if record else None


def _figure(record: JsonValue) -> dict[str, JsonValue]:
    """Nothing, for the text of another program."""
    return record if isinstance(record, dict) and "simulated" in record else {}


def _model(path: Path, start: bytes) -> Document | None:
    if _MODEL_HEAD.unpack_from(start) != (b"{",):
        return None
    with safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
    if MODEL_KEY not in metadata:
        return None
    return Document(path, "Photonloom model", json.loads(metadata[MODEL_KEY]))


def _json(path: Path, start: bytes) -> Document | None:
    values = json.loads(start)
    if not isinstance(values, dict):
        return None
    if "histograms" in values:
        histograms = read_calibration(SavedResponse, path).histograms
        del values["histograms"]
        size: dict[str, JsonValue] = {"elements": len(histograms), "time_bins": len(histograms[0])}
        return Document(path, "Photonloom response", values | size)
    if "plane_shape" in values:
        alignment = read_calibration(Alignment, path)
        for plane in values["planes"]:
            plane.pop("dark", None)  # a number for each column
        return Document(
            path, "Photonloom alignment", {**values, "depths_um": [*alignment.depths_um]}
        )
    if "flip" in values:
        read_calibration(Registration, path)
        return Document(path, "Photonloom registration", values)
    if "noisy" in values:
        return Document(path, "Photonloom training report", values)
    if values.keys() >= {"planes", "remarks"}:
        return Document(path, "Photonloom bead report", values)
    if path.name.startswith("batch_"):
        return Document(path, "Photonloom batch note", values)
    return None


def _table(path: Path, start: bytes) -> Document | None:
    """Only its head is read, since a table of traces can be gigabytes."""
    first_line, _, _ = start.partition(b"\n")
    columns = next(csv.reader([first_line.decode("utf-8-sig")]), [])
    for leading, name in _TABLES.items():
        if tuple(columns[: len(leading)]) == leading:
            return Document(path, name, {"columns": list(columns)})
    return None


def _toml(path: Path, start: bytes) -> Document | None:
    parsed = tomllib.loads(start.decode("utf-8-sig"))
    values = json.loads(json.dumps(parsed, default=str))  # TOML has dates, and JSON has none
    keys = {key.lower() for key in values}
    has_settings = "settings" in values
    if "microscope" in keys:
        return Document(path, "Photonloom rig file", values, holds_settings=has_settings)
    if has_settings:
        return Document(path, "Photonloom settings", values, holds_settings=True)
    if keys >= {"x", "y"}:
        return _described_detector(path)
    return None


def _detector(path: Path, start: bytes) -> Document | None:
    """Any table of two columns would pass for one, so its name must not say otherwise."""
    return _described_detector(path) if path.suffix.lower() in _TABLE_ENDINGS else None


def _described_detector(path: Path) -> Document:
    detector = detector_from(path)
    contents = {"elements": detector.elements, "central_element": detector.central_element}
    return Document(path, "ISM detector", geometry_of(detector) | contents)
