"""From a file to its in-focus ISM images or its aligned TranSIM volumes."""

import math
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.disk import size_text
from acquisition.files.opening import open_series
from acquisition.files.results import check_destination, write_result
from acquisition.files.series import Series
from acquisition.plan import PlaneGeometry
from acquisition.validation import suggestion
from app.jobs.convert import ELEMENT_COUNTS, AnyPath, require_frames
from app.jobs.progress import OnProgress, ignore_progress, reporting
from reconstruction.ism.calibration import calibrate
from reconstruction.ism.detectors import Detector, detector_named
from reconstruction.ism.methods import Apr, DetectorSum, Image, Method, S2ism, as_counts
from reconstruction.ism.optics import Optics, usual_refractive_index
from reconstruction.transim.volumes import PlaneAligner, stagger_matrices

METHODS = ("s2ism", "apr", "sum")
MOST_ITERATIONS = 10_000
_CALIBRATION_CANDIDATES = 5
_BYTES_PER_VALUE = {"s2ism": 26, "apr": 12, "sum": 12}  # working memory, per pixel and element


@dataclass(frozen=True)
class _Request:
    method: str
    iterations: int
    detector: str | None
    optics: dict[str, float]


def reconstruct(
    file: AnyPath,
    out: AnyPath,
    *,
    method: str | None = None,
    iterations: int = 20,
    excitation_nm: float | None = None,
    emission_nm: float | None = None,
    na: float | None = None,
    refractive_index: float | None = None,
    detector: str | None = None,
    pixel_nm: float | None = None,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> dict[str, Any]:
    """Reconstruct every frame of `file` into `out`, and return the method and its parameters.

    Options that are given take the place of what the file says.
    """
    given = {
        "excitation_nm": excitation_nm,
        "emission_nm": emission_nm,
        "na": na,
        "refractive_index": refractive_index,
    }
    optics = {name: value for name, value in given.items() if value is not None}
    request = _Request((method or METHODS[0]).lower(), iterations, detector, optics)
    _check(request, pixel_nm)
    check_destination(Path(out), Path(file), overwrite=overwrite)
    counts = [detector_named(detector).elements] if detector else ELEMENT_COUNTS
    with open_series(Path(file), axes, counts) as series:
        require_frames(series)
        if series.planes is None:
            if pixel_nm:
                series = replace(series, pixel_size_um=(pixel_nm / 1e3, pixel_nm / 1e3))
            result, provenance = _in_focus(series, request, on_progress)
        elif method or detector or optics or pixel_nm:
            raise SettingsError(
                f"{file} is a TranSIM recording, which takes no ISM method or optics"
            )
        else:
            result, provenance = _aligned(series, series.planes)
        write_result(reporting(result, on_progress), Path(out), provenance, overwrite=overwrite)
    return provenance


def _check(request: _Request, pixel_nm: float | None) -> None:
    if request.method not in METHODS:
        raise SettingsError(
            f"unknown method '{request.method}'; {suggestion(request.method, METHODS)}"
        )
    if not 1 <= request.iterations <= MOST_ITERATIONS:
        raise SettingsError(
            f"iterations must be from 1 to {MOST_ITERATIONS}, not {request.iterations}"
        )
    if pixel_nm is not None and not 1 <= pixel_nm <= 1e5:
        raise SettingsError(f"--pixel-nm must be from 1 to 100000, not {pixel_nm:g}")


def _aligned(series: Series, planes: PlaneGeometry) -> tuple[Series, dict[str, Any]]:
    depth, *plane_shape = planes.volume_shape
    matrices = stagger_matrices(depth, planes.stagger_px)
    aligner = PlaneAligner(matrices, (plane_shape[0], plane_shape[1]))

    @lru_cache(maxsize=1)
    def volume(time: int) -> NDArray[np.uint16]:
        return aligner([series.read(time, z)[0] for z in range(depth)])

    result = replace(
        series,
        shape=(series.shape[0], depth, 1, *aligner.shape[1:]),
        read=lambda time, z: volume(time)[z][None],
    )
    return result, {"method": "align", "matrices": matrices.tolist(), "inferred_planes": []}


def _in_focus(
    series: Series, request: _Request, on_progress: OnProgress
) -> tuple[Series, dict[str, Any]]:
    times, planes, _, height, width = series.shape
    detector = _detector(series, request)
    needed = math.prod(series.shape[2:]) * _BYTES_PER_VALUE[request.method]
    if needed > (free := psutil.virtual_memory().available):
        raise FileError(
            f"{series.path}: a scan of {height} x {width} needs {size_text(needed)} of memory, "
            f"and {size_text(free)} is free"
        )
    method, optics = _set_up(series, request, detector)

    def read(time: int, z: int) -> Image:
        def on_step(done: int) -> None:
            on_progress((time * planes + z + done / method.steps) / (times * planes))

        return method(_counts(series, time, z, detector), on_step)[None]

    result = replace(
        series,
        shape=(times, planes, 1, height, width),
        dtype=np.dtype(np.float32),
        read=read,
        channel_names=[request.method],
    )
    return result, {
        "method": request.method,
        "detector": detector and detector.name,
        "optics": optics,
        **method.parameters,
    }


def _set_up(
    series: Series, request: _Request, detector: Detector | None
) -> tuple[Method, dict[str, float]]:
    if request.method == "sum" or detector is None:
        return DetectorSum(), series.optics
    if request.method == "apr":
        return Apr(_clearest(series, detector), detector), series.optics
    known = series.optics | request.optics
    missing = [name for name in ("excitation_nm", "emission_nm", "na") if name not in known]
    if missing or series.pixel_size_um is None:
        missing += ["pixel_nm"] * (series.pixel_size_um is None)
        options = ", ".join("--" + name.replace("_", "-") for name in missing)
        what = "its pixel size" if missing == ["pixel_nm"] else "all the calibration"
        raise SettingsError(f"{series.path} does not hold {what} that s2ism needs: give {options}")
    optics = Optics(**({"refractive_index": usual_refractive_index(known["na"])} | known))
    pixel_nm = (series.pixel_size_um[0] * 1e3, series.pixel_size_um[1] * 1e3)
    calibration = calibrate(_clearest(series, detector), optics, detector, pixel_nm)
    method = S2ism(optics, detector, calibration, pixel_nm, series.shape[3:], request.iterations)
    return method, asdict(optics)


def _detector(series: Series, request: _Request) -> Detector | None:
    """None only for a plain sum over channels of an unknown detector."""
    channels = series.shape[2]
    name = request.detector or series.detector
    detector = detector_named(name) if name else ELEMENT_COUNTS.get(channels)
    if detector is None and (request.method != "sum" or channels == 1):
        known = ", ".join(f"{d.name} ({count})" for count, d in ELEMENT_COUNTS.items())
        raise FileError(
            f"{series.path} has {channels} channel{'s' * (channels > 1)}, which fits none of the "
            f"detectors {known}. If a TIFF's axes are mislabelled, name them with --axes"
        )
    if detector and detector.elements != channels:
        raise FileError(
            f"{series.path} has {channels} channels, but the detector {detector.name} "
            f"has {detector.elements} elements"
        )
    if request.method != "sum" and min(series.shape[3:]) < 8:
        raise FileError(f"{series.path} is too small to reconstruct: {series.shape[3:]} pixels")
    return detector


def _clearest(series: Series, detector: Detector) -> Image:
    """Of a few scans spread through the file, the one with most contrast beyond shot noise."""
    times, planes = series.shape[:2]
    places = np.unique(np.linspace(0, times * planes - 1, _CALIBRATION_CANDIDATES).astype(int))
    scans = (_counts(series, *divmod(int(place), planes), detector) for place in places)
    centre = detector.central_element
    return max(scans, key=lambda scan: scan[..., centre].var() - scan[..., centre].mean())


def _counts(series: Series, time: int, z: int, detector: Detector | None) -> Image:
    values = np.moveaxis(series.read(time, z), 0, -1).astype(np.float32)
    if not np.isfinite(values).all():
        raise FileError(f"{series.path} holds NaN or infinite values (frame {time}, plane {z})")
    return as_counts(values, detector)
