"""From a file's scans to its in-focus ISM images."""

from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.series import Series
from acquisition.validation import flag
from app.jobs.ism.alike_positions import alike_positions
from app.jobs.ism.changing_flaws import ChangedScans, changed_scans, describe_changes
from app.jobs.ism.choosing import sharing_calibration
from app.jobs.ism.inputs import ColourScans, colours_of, instrument_found, note_saved_pose
from app.jobs.ism.made_live import LiveImages, live_images
from app.jobs.ism.options import ReconstructOptions
from app.jobs.report import Report
from app.jobs.request import Request
from app.rigs.editing import check_editable, pose_values, save_in_rig
from app.wording import describe_colours
from reconstruction.ism.findings import Findings
from reconstruction.ism.methods import Counts, Method, set_up
from reconstruction.ism.modelling import TooCoarseError
from reconstruction.ism.recipe import Recipe
from reconstruction.progress import Progress

_SET_UP_IN_SCANS = 2  # setting a method up takes about as long as using it so many times
_MOST_KEPT_SET_UPS = 8  # each holds its PSFs
_SAVED = "calibration saved"  # from the first position that has one
_FOR_FINE_PIXELS = ("upsample", "uncertainty")


class _TooCoarseForNetworkError(SettingsError):
    """The pixels of a scan are too large for the network."""


@dataclass(frozen=True)
class _Channel:
    """One channel of the result."""

    name: str
    colour: ColourScans
    method: Method | None  # None if the run ended before this colour's first scan
    recipe: Recipe = field(default_factory=Recipe)
    changed: ChangedScans | None = None
    live: LiveImages = field(default_factory=LiveImages)
    layer: str | None = None  # of a deconvolution, if more than its focus is wanted


def reconstruct_scans(request: Request[ReconstructOptions], series: Series) -> Report:
    options = request.options
    draws_report = options.report and not request.on_demand
    overview = request.companion("_report.png") if draws_report else None
    if options.save_calibration:
        check_editable(options.rig or "")
    colours = colours_of(request, series, options)
    scans = series.shape.t if colours[0].as_stacks else series.shape.t * series.shape.z
    setting_up = request.setting_up(_SET_UP_IN_SCANS / (_SET_UP_IN_SCANS + scans))
    colours_at = partial(colours_of, request, options=options)
    if alike := alike_positions(request, colours, colours_at, options.method):
        colours = alike.modelled(series, colours, setting_up.part(0, 0.3))
    elif not all(live_images(request, colour).are_all for colour in colours):
        colours = sharing_calibration(colours, options.method, setting_up.part(0, 0.3))
    try:
        return _reconstructed(request, options, colours, overview, setting_up)
    except (TooCoarseError, _TooCoarseForNetworkError):
        if not (alike and alike.has_finer_than(series)):
            raise
    # An overview must not cost the fine scans beside it their result.
    asked = " and ".join(flag(name) for name in _FOR_FINE_PIXELS if getattr(options, name))
    request.warn(f"{series.path.name}: Its pixels are too coarse, so it was made without {asked}.")
    plain = options.model_copy(update=dict.fromkeys(_FOR_FINE_PIXELS, False))
    return _reconstructed(request, plain, colours, overview, setting_up)


def _reconstructed(
    request: Request[ReconstructOptions],
    options: ReconstructOptions,
    colours: list[ColourScans],
    overview: Path | None,
    setting_up: Progress,
) -> Report:
    series = colours[0].series
    channels: list[_Channel] = []
    by_label: dict[str, Findings] = {}
    by_colour = [instrument_found(colour) for colour in colours]
    companions: dict[Path, bytes] = {}
    of_changes = []
    for number, colour in enumerate(colours):
        progress = setting_up.part(0.3, 1).nth(number, len(colours))
        live = live_images(request, colour)
        is_needless = colour.blank.all() or live.are_all
        example = None
        if not is_needless:
            if colour.model is None:
                colour = replace(colour, chosen=colour.best_place(progress.part(0, 0.2)))
            example = colour.example(progress.part(0.2, 0.2))
        own = _shared_channels(
            request, live.calibrating(colour), options, example, progress.part(0.2, 0.6)
        )
        method = live.as_method() if live.are_all else own[0].method
        flaws = method.flaws if method and not options.ideal_detector else None
        changed = changed_scans(
            request, colour, flaws, example, live.paths, progress.part(0.6, 0.7)
        )
        own = [replace(channel, changed=changed) for channel in own]
        channels += [replace(own[0], method=method, live=live), *own[1:]]
        if method is None:
            continue
        by_colour[number] |= {**method.parameters, **live.found()}
        by_label[colour.label] = method.parameters
        if changes := changed.changes(flaws):
            by_colour[number]["changed_elements"] = changes
            of_changes.append(describe_changes(changes, colour.label))
        note_saved_pose(request, options.rig, method)
        if overview and example is not None and not companions:
            from app.jobs.ism.report import draw_report  # Matplotlib is slow to import

            companions[overview], measures = draw_report(
                request.caption(series.path.name),
                options.method,
                method,
                colour.instrument,
                replace(colour, model=None).example(progress.part(0.7, 0.7))
                if colour.model
                else example,
                progress.part(0.7, 1),
            )
            by_colour[number] |= {**measures, "report": overview.name}
        del example  # a large scan must not be in memory twice
    calibrations = [channel.method.calibration for channel in channels if channel.method]
    calibration = next((each for each in calibrations if each and each.trusted), None)
    has_lender = any(colour.instrument.lender for colour in colours)  # at another position
    if options.save_calibration and not (calibration or has_lender):
        raise FileError(
            f"{series.path} gave no calibration that could be trusted, so none was saved"
        )
    found = {"method": options.method, "excluded_elements": options.exclude, **by_colour[0]}
    if len(colours) > 1:
        found["colours"] = by_colour
    remarks = " ".join([describe_colours(by_label), *of_changes, options.idle_remark]).strip()
    report = Report(found, remarks, overview)
    request.write(_result(request, options, channels), report, companions=companions)
    if options.save_calibration and calibration and options.rig and _SAVED not in request.shared:
        request.shared[_SAVED] = True
        save_in_rig(options.rig, pose_values(calibration.pose))
    return report


def _shared_channels(
    request: Request[ReconstructOptions],
    colour: ColourScans,
    options: ReconstructOptions,
    example: Counts | None,
    progress: Progress,
) -> list[_Channel]:
    """As `_channels_of`, but positions that have the same model get the same methods."""
    if colour.model is None or example is None:
        return _channels_of(colour, options, example, progress)
    kept: dict[object, list[_Channel]] = request.shared.setdefault(_Channel, {})
    key = (id(colour.model), options.upsample, options.uncertainty)
    channels = kept.pop(key, None) or _channels_of(colour, options, example, progress)
    kept[key] = channels
    if len(kept) > _MOST_KEPT_SET_UPS:
        del kept[next(iter(kept))]  # the one that was used longest ago
    return [replace(channel, colour=colour) for channel in channels]


def _channels_of(
    colour: ColourScans, options: ReconstructOptions, example: Counts | None, progress: Progress
) -> list[_Channel]:
    """The colour's image, its other layers, and then the iterations that are to be kept."""
    name = options.method + colour.label
    kept_names = {count: f"{name}, {count} iterations" for count in options.keep}
    layers = [layer for layer in ("background", "uncertainty") if getattr(options, layer)]
    method = None
    if example is not None:
        method = set_up(options.recipe, colour.instrument, example, progress)
        if options.uncertainty and not method.uses_network:
            raise _TooCoarseForNetworkError(
                f"the pixels of {colour.series.path} are too coarse for the network that gives "
                "--uncertainty, so leave that out"
            )
    channels = [_Channel(name, colour, method, options.recipe, layer="focus" if layers else None)]
    channels += [_Channel(f"{name}, {layer}", colour, method, layer=layer) for layer in layers]
    if method is None or example is None:
        return channels + [_Channel(each, colour, None) for each in kept_names.values()]
    calibrated = replace(colour.instrument, calibration=method.calibration)
    strength = method.parameters.get("strength")
    for count, kept_name in kept_names.items():
        recipe = replace(options.recipe, iterations=count, strength=strength)
        kept = set_up(recipe, calibrated, example, progress.part(1, 1))
        channels.append(_Channel(kept_name, colour, kept, recipe))
    return channels


def _result(
    request: Request[ReconstructOptions], options: ReconstructOptions, channels: list[_Channel]
) -> Series:
    series, as_stacks = channels[0].colour.series, channels[0].colour.as_stacks
    zoom = 2 if options.upsample else 1
    size = (zoom * series.shape.y, zoom * series.shape.x)

    layers: dict[str, NDArray[np.float32]] = {}  # of the last focus, whose channels follow it

    def image_of(channel: _Channel, time: int, z: int, progress: Progress) -> NDArray[np.float32]:
        colour = channel.colour
        blank = series.blank[time, :, colour.channels.start]
        if as_stacks and (channel.method is None or blank.all()):
            return np.zeros((series.shape.z, *size), np.float32)
        if channel.method is None or (blank[z] and not as_stacks):
            return np.zeros(size, np.float32)
        if (time, z) in channel.live.paths:
            return channel.live.image(time, z)
        if channel.layer not in (None, "focus"):
            return layers[channel.layer]
        half = colour.half(time, z) if options.regulariser == "consensus" else None
        method = channel.method
        if channel.changed:
            method = channel.changed.method_at(
                (time, z), method, channel.recipe, progress.part(0, 0)
            )
        if channel.layer is None:
            return method(colour.scan(time, z), progress, half)
        layers.update(method.layers(colour.scan(time, z), progress, half))
        return layers["focus"]

    def images(time: int, z: int, progress: Progress) -> NDArray[np.float32]:
        made = []
        for number, channel in enumerate(channels):
            made.append(image_of(channel, time, z, progress.nth(number, len(channels))))
        return np.stack(made)

    @lru_cache(maxsize=1)
    def stacks(time: int) -> NDArray[np.float32]:
        return images(time, 0, request.stack_progress)

    def read(time: int, z: int) -> NDArray[np.float32]:
        if as_stacks:
            return stacks(time)[:, z]
        return images(time, z, request.plane_progress)

    sources = [(channel.name, channel.colour.channels) for channel in channels]
    result = series.with_channels(sources, read).with_images(read, np.float32, size)
    if crop := series.provenance.crop:
        result = result.with_facts(crop=crop.zoomed(zoom))
    if series.pixel_size_um is None:
        return result
    y_um, x_um = series.pixel_size_um
    return replace(result, pixel_size_um=(y_um / zoom, x_um / zoom))
