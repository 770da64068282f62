"""From a scan of decays to its lifetime images and phasors, or to one image for each dye."""

from functools import partial
from pathlib import Path

import numpy as np

from acquisition.errors import FileError, SettingsError
from acquisition.files.results import ExtraDatasets
from acquisition.files.series import Series
from app.jobs.ism.alike_positions import alike_positions
from app.jobs.ism.changing_flaws import describe_changes
from app.jobs.ism.choosing import sharing_calibration
from app.jobs.ism.detector import detector_found, element_counts
from app.jobs.ism.inputs import colours_of
from app.jobs.ism.lifetimes.pulse_colours import pulse_colours
from app.jobs.ism.lifetimes.report import Summary, findings, sentences, warnings_of
from app.jobs.ism.lifetimes.series import AnalysedScans
from app.jobs.ism.offers import has_detector_array
from app.jobs.ism.options import LifetimeOptions
from app.jobs.ism.response import TimedScans
from app.jobs.limits import check_fits
from app.jobs.report import Report
from app.jobs.request import Request
from app.wording import describe_calibration

# What a pixel takes in memory.
_BYTES_PER_BIN = 16
_BYTES_PER_ELEMENT = 24


def lifetime(request: Request[LifetimeOptions]) -> Report:
    given = request.options
    with request.open(elements=element_counts(given) if given.detector else ()) as series:
        overview = None if request.on_demand else request.companion("_overview.png")
        scans = TimedScans.of(series, given.laser_mhz, given.dead_time_ns, given.dwell_us)
        is_array = bool(given.detector) or has_detector_array(series)
        options = _with_method(given, series, is_array=is_array)
        if len(scans.pulses.times_ns) > 1 and not options.pulses_ns:
            options = options.model_copy(update={"pulses_ns": tuple(scans.pulses.times_ns)})
        _check(series, scans, options)
        # Unless their sum is asked for, detectors that make up no array each see a colour.
        elements = None
        if not is_array:
            elements = scans.decays.shape.elements if given.method else 1
        if options.pulses_ns and not options.dye_count:
            colours = pulse_colours(request, series, options, scans, elements)
        else:
            colours = colours_of(request, series, options.of_dye(0), elements)
        if is_array and len(colours[0].channels) != scans.decays.shape.elements:
            raise FileError(
                f"{series.path} has the decays of {scans.decays.shape.elements} elements, "
                f"but the detector has {len(colours[0].channels)}"
            )
        method = options.of_dye(0).method
        colours_at = partial(colours_of, request, options=options.of_dye(0), elements=elements)
        no_share = request.progress.part(0, 0)
        alike = None if options.pulses_ns else alike_positions(request, colours, colours_at, method)
        if alike:
            colours = alike.calibrated(series, colours, no_share)
        else:
            # Later pulses have the same counts as the first, and take its calibration.
            first = [colour for colour in colours if not colour.pulse]
            colours[: len(first)] = sharing_calibration(first, method, no_share)
        analysed = AnalysedScans(request, options, colours, scans)
        report, companions = _report(request, options, analysed, overview)
        response = analysed.example.timing.response
        delays_ns = np.linspace(0, response.period_ns, len(response.histograms), endpoint=False)
        typical = [*analysed.example.reading.layers.values()] * len(colours)
        extra = ExtraDatasets(analysed.datasets, {"delay_ns": delays_ns}, typical=typical)
        report = request.write(analysed.result(), report, extra=extra, companions=companions)
        request.warn(*analysed.later_warnings())
        return report


def _with_method(options: LifetimeOptions, series: Series, *, is_array: bool) -> LifetimeOptions:
    """An array is sectioned unless another method is named. One detector has only its sum."""
    if is_array:
        return options.by_method(options.method or "s2flism")
    if options.method not in (None, "sum"):
        raise SettingsError(
            f"{series.path} is not from a known detector array, which {options.method} needs: "
            "leave out --method, or describe its array with --detector FILE"
        )
    if options.exclude and not options.method:
        raise SettingsError(
            f"{series.path} is not from a known detector array, so it has no elements to "
            "--exclude: choose one of its detectors with --channel"
        )
    return options.by_method("sum")


def _check(series: Series, scans: TimedScans, options: LifetimeOptions) -> None:
    pulses = len(options.pulses_ns) or 1
    dyes = len(options.lifetimes_ns)
    if pulses > 1 and dyes and options.method != "s2flism":
        raise SettingsError(
            f"{series.path} has {pulses} unlike pulses in each period, and only s2flism unmixes "
            "those. Leave out --lifetimes-ns for an image of each pulse"
        )
    if pulses > 1 and options.dyes:
        raise SettingsError(
            f"{series.path} has {pulses} unlike pulses in each period, and --dyes takes one. Leave "
            "it out to see each pulse's lifetimes, and then list them with --lifetimes-ns"
        )
    if pulses == 1 and len(set(options.lifetimes_ns)) < dyes:
        raise SettingsError("--lifetimes-ns names one lifetime twice, which one pulse cannot unmix")
    if options.cross_talk and pulses == 1:
        raise SettingsError(f"{series.path} has one pulse, so there is no --cross-talk between any")
    if options.cross_talk and (
        len(options.cross_talk) != dyes * pulses
        or not np.reshape(options.cross_talk, (dyes, pulses)).any(axis=1).all()
    ):
        raise SettingsError(
            f"--cross-talk needs {pulses} shares for each of {dyes} dyes, not all 0"
        )
    elements = series.shape.channel
    check_fits(series, _BYTES_PER_BIN * scans.decays.bins + _BYTES_PER_ELEMENT * elements)


def _report(
    request: Request[LifetimeOptions],
    options: LifetimeOptions,
    analysed: AnalysedScans,
    overview: Path | None,
) -> tuple[Report, dict[Path, bytes]]:
    """With its picture, if that is wanted. Both are of one scan of each colour."""
    series = analysed.series
    places = analysed.reported()
    summaries = []
    for time, z, colour in places:
        scan = analysed.scan((time, z, colour), request.progress.part(0, 0))
        label, name = analysed.colours[colour].label.strip(), analysed.name_of(colour)
        summaries.append(Summary.of(label, name, _place_name(request, series, time, z), scan))
    for summary in summaries:
        request.warn(*(f"{series.path.name}: {warning}" for warning in warnings_of(summary)))
    leading = next((index for index, each in enumerate(summaries) if each.median_ns is not None), 0)
    *_, leading_colour = places[leading]
    found = {
        **detector_found(analysed.colours[0].detector),
        **analysed.analyses[leading_colour].method.parameters,
        **findings(summaries[leading], summaries, options),
    }
    calibrations = {
        analysed.name_of(colour): describe_calibration(analysis.method.parameters)
        for colour, analysis in analysed.analyses.items()
    }
    said = sentences(summaries, series.shape.t, calibrations)
    for colour, analysis in analysed.analyses.items():
        said.append(describe_changes(analysis.changes, analysed.colours[colour].label))
    if changes := analysed.analyses[leading_colour].changes:
        found["changed_elements"] = changes
    remarks = " ".join(filter(None, [*said, options.idle_remark]))
    if overview is None:
        return Report(found, remarks), {}
    from app.jobs.ism.lifetimes.overview import (  # Matplotlib is slow to import
        draw_dyes,
        draw_lifetimes,
    )

    draw = draw_dyes if options.dye_count else draw_lifetimes
    title = f"{request.caption(series.path.name)}\n{remarks}"
    try:
        picture = draw(title, summaries, series.pixel_size_um)
    except Exception as error:  # whatever Matplotlib objects to, the result is worth more
        return Report(found, f"{remarks} Its overview could not be drawn: {error}."), {}
    return Report(found, remarks, overview), {overview: picture}


def _place_name(request: Request[LifetimeOptions], series: Series, time: int, z: int) -> str:
    """In the result that is written. The first scan needs none."""
    time -= request.times.start if request.times else 0
    if (time, z) <= (0, 0):
        return ""
    names = [f"time point {time}"] if series.shape.t > 1 else []
    if series.shape.z > 1:
        names.append(f"slice {z}")
    return f"{' and '.join(names)}, counted from 0"
