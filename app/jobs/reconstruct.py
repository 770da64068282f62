"""From a file to its in-focus ISM images or its aligned TranSIM volumes."""

from dataclasses import asdict, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.opening import open_series
from acquisition.files.results import check_destination, write_result
from acquisition.files.series import Series
from acquisition.plan import PlaneGeometry
from acquisition.validation import validated
from app.jobs.convert import ELEMENT_COUNTS, AnyPath, require_frames
from app.jobs.ism_inputs import Colour, colours_of
from app.jobs.options import Options, flag
from app.jobs.progress import OnProgress, ignore_progress
from app.rigs.calibration import check_editable, save_calibration
from reconstruction.ism.detectors import detector_named
from reconstruction.ism.methods import Method, set_up
from reconstruction.transim.volumes import PlaneAligner, stagger_matrices


def reconstruct(
    file: AnyPath,
    out: AnyPath,
    *,
    axes: str | None = None,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
    **given: Any,
) -> dict[str, Any]:
    """Reconstruct every frame of `file` into `out`, and return the method and its parameters.

    The further keywords are the fields of `Options`.
    """
    source, target = Path(file), Path(out)
    options = validated(Options, {k: v for k, v in given.items() if v is not None}, "reconstruct")
    check_destination(target, source, overwrite=overwrite)
    report = target.with_name(target.stem.removesuffix(".ome") + "_report.png")
    if options.report and report.exists() and not overwrite:
        raise FileError(f"{report} already exists; choose another name, or add --overwrite")
    if options.save_calibration:
        check_editable(options.rig or "")
    counts = [detector_named(options.detector).elements] if options.detector else ELEMENT_COUNTS
    with open_series(
        source, axes, [n * max(len(options.excitation_nm), 1) for n in counts]
    ) as series:
        require_frames(series)
        if series.planes is None:
            return _reconstruct_scans(series, options, target, report, overwrite, on_progress)
        for name in options.model_dump(exclude_defaults=True):
            raise SettingsError(f"{file} is a TranSIM recording, and {flag(name)} is for ISM scans")
        result, provenance = _aligned(series, series.planes, on_progress)
        write_result(result, target, provenance, overwrite=overwrite)
        return provenance


def _aligned(
    series: Series, planes: PlaneGeometry, on_progress: OnProgress
) -> tuple[Series, dict[str, Any]]:
    depth, height, width = planes.volume_shape
    matrices = stagger_matrices(depth, planes.stagger_px)
    aligner = PlaneAligner(matrices, (height, width))

    @lru_cache(maxsize=1)
    def volume(time: int) -> NDArray[np.uint16]:
        on_progress((time + 1) / series.shape[0])
        return aligner([series.read(time, z)[0] for z in range(depth)])

    result = replace(
        series,
        shape=(series.shape[0], depth, 1, *aligner.shape[1:]),
        read=lambda time, z: volume(time)[z][None],
    )
    return result, {"method": "align", "matrices": matrices.tolist(), "inferred_planes": []}


def _reconstruct_scans(
    series: Series,
    options: Options,
    out: Path,
    report: Path,
    overwrite: bool,
    on_progress: OnProgress,
) -> dict[str, Any]:
    colours = colours_of(series, options)
    outputs: dict[str, tuple[Colour, Method]] = {}
    found, picture = [], None
    for number, colour in enumerate(colours, start=1):
        on_progress(0)
        example, known = colour.scan(*colour.clearest()), colour.known
        method = set_up(options.recipe, known, example)
        name = options.method + f" colour {number}" * (len(colours) > 1)
        outputs[name] = colour, method
        for count in options.keep:
            recipe = replace(
                options.recipe, iterations=count, strength=method.parameters.get("strength")
            )
            kept = set_up(recipe, replace(known, calibration=method.calibration), example)
            outputs[f"{name}, {count} iterations"] = colour, kept
        optics = asdict(known.optics) if known.optics else series.optics
        found.append(
            {
                "detector": known.detector and known.detector.name,
                "optics": optics,
                **method.parameters,
            }
        )
        if options.report and number == 1:
            from app.jobs.report import draw_report  # Matplotlib is slow to import

            picture, measures = draw_report(
                series.path.name, options.method, method, known, example
            )
            found[0] |= {**measures, "report": report.name}
        del example  # a large scan must not be in memory twice
    calibration = next(iter(outputs.values()))[1].calibration
    if options.save_calibration and not (calibration and calibration.trusted):
        raise FileError(
            f"{series.path} gave no calibration that could be trusted, so none was saved"
        )
    provenance = {"method": options.method, "excluded_elements": options.exclude, **found[0]}
    if len(found) > 1:
        provenance["colours"] = found
    write_result(_result(outputs, options, on_progress), out, provenance, overwrite=overwrite)
    if picture:
        report.write_bytes(picture)
    if options.save_calibration and calibration and options.rig:
        save_calibration(options.rig, calibration.pose)
    return provenance


def _result(
    outputs: dict[str, tuple[Colour, Method]], options: Options, on_progress: OnProgress
) -> Series:
    first = next(iter(outputs.values()))[0]
    series, zoom = first.series, 1 + options.upsample
    times, planes, _, height, width = series.shape
    scans_per_time = 1 if first.whole_stacks else planes

    @lru_cache(maxsize=1)
    def images(time: int, z: int) -> NDArray[np.float32]:
        made: list[NDArray[np.float32]] = []
        for colour, method in outputs.values():

            def report(share: float) -> None:
                scans_done = time * scans_per_time + z + (len(made) + share) / len(outputs)
                on_progress(scans_done / (times * scans_per_time))

            half = colour.half(time, z) if options.regulariser == "consensus" else None
            image = method(colour.scan(time, z), report, half)
            report(1)
            made.append(image)
        return np.stack(made)

    pixel_um = series.pixel_size_um
    return replace(
        series,
        shape=(times, planes, len(outputs), zoom * height, zoom * width),
        dtype=np.dtype(np.float32),
        read=(lambda time, z: images(time, 0)[:, z]) if first.whole_stacks else images,
        pixel_size_um=pixel_um and (pixel_um[0] / zoom, pixel_um[1] / zoom),
        channel_names=list(outputs),
    )
