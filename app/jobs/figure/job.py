"""The `figure` job: what it shows of a file where its options do not say."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from acquisition.errors import SettingsError
from acquisition.files.series import Series
from acquisition.validation import flag, suggestion
from app.jobs.figure.figure import Figure, Subject
from app.jobs.figure.options import LIFETIME_OPTIONS, MP4, VIDEO_OPTIONS, FigureOptions
from app.jobs.report import Report
from app.jobs.request import Request
from app.viewing.layers import Layer, default_layers
from app.viewing.lifetimes import Colouring, Estimate
from app.viewing.view import Mode, View
from reconstruction.display.colours import COLOUR_MAPS

Value = TypeVar("Value")
_LEVELS_SHARE = 0.05  # of the progress


def figure(request: Request[FigureOptions]) -> Report:
    options = request.options
    is_video = request.out.name.lower().endswith(MP4)
    for name in VIDEO_OPTIONS:
        if getattr(options, name) and not is_video:
            raise SettingsError(f"{flag(name)} is for a video: end the result's name in {MP4}")
    usual = {"??": "TZ"}
    if options.video == "time" or options.mean_of > 1:
        usual["?"] = "T"
    elif options.video or options.project or options.plane is not None:
        usual["?"] = "Z"
    with request.open(usual=usual) as series:
        series = _numbered(request, request.with_step(series, Report()))
        video = _video(series, options) if is_video else None
        subject = Subject(series, _layers(series, options), _view(series, options, video))
        made = Figure(subject, options.model_copy(update={"video": video}))
        with request.saving([]) as (partial,):
            made.find_levels(request.progress.part(0, _LEVELS_SHARE))
            made.layers = _with_given_levels(made.layers, options)
            record = made.write(partial, request.progress.part(_LEVELS_SHARE, 1))
    return Report(record.found, record.remarks)


def _numbered(request: Request[FigureOptions], series: Series) -> Series:
    """The time points of a part keep the numbers that they have in the file."""
    if series.provenance.time_points is not None:
        return series
    return series.with_facts(time_points=np.array(request.part.first_times(series.shape.t)))


def _video(series: Series, options: FigureOptions) -> str:
    shape = series.shape
    if options.video in ("z", "turn") and shape.z == 1:
        raise SettingsError(
            f"--video {options.video} needs a stack, and {series.path} has one plane"
        )
    if options.video:
        return options.video
    if shape.t > 1 or shape.z == 1 or options.plane is not None or options.project == "mean":
        return "time"
    return "turn" if options.project else "z"


def _view(series: Series, options: FigureOptions, video: str | None) -> View:
    shape = series.shape
    if options.plane is not None and options.plane >= shape.z:
        raise SettingsError(f"--plane must be below {series.path}'s {shape.z} planes")
    if options.mean_of > shape.t:
        raise SettingsError(
            f"--mean-of {options.mean_of} needs as many time points, and the part of {series.path} "
            f"that is taken has {shape.t}"
        )
    if options.project == "depth" and shape.z == 1:
        raise SettingsError(f"--project depth needs a stack, and {series.path} has one plane")
    is_one_plane = shape.z == 1 or options.plane is not None or video == "z"
    mode = Mode.PLANE if is_one_plane else Mode(options.project or Mode.MAX)
    # The first of the time points that lack the least, among those with a whole running mean.
    first = options.mean_of - 1
    planes = slice(None) if options.plane is None else slice(options.plane, options.plane + 1)
    time = first + int(series.blank[first:, planes].sum(axis=(1, 2)).argmin())
    return View(mode, time=time, z=options.plane or 0, mean_of=options.mean_of)


def _layers(series: Series, options: FigureOptions) -> list[Layer]:
    layers = [layer for layer in default_layers(series) if layer.is_shown]
    layers = _with_colouring(layers, series, options)
    if options.project == "depth" and len(layers) > 1:
        raise SettingsError(
            f"--project depth shows one colour, and {series.path} has {len(layers)}: give --channel"
        )
    for name in options.colour_maps:
        if name not in COLOUR_MAPS:
            raise SettingsError(f"--colour-maps: unknown '{name}'; {suggestion(name, COLOUR_MAPS)}")
    maps = _for_each(layers, "colour_maps", options.colour_maps)
    layers = [
        replace(layer, colour_map=colour_map or layer.colour_map)
        for layer, colour_map in zip(layers, maps, strict=True)
    ]
    if options.black and options.white:  # so none have to be found
        return _with_given_levels([replace(layer, levels=(0, 1)) for layer in layers], options)
    return layers


def _with_colouring(layers: list[Layer], series: Series, options: FigureOptions) -> list[Layer]:
    """Of a lifetime result, one colour or pulse is left."""
    if layers[0].colouring is None:
        for name in LIFETIME_OPTIONS:
            if getattr(options, name) not in (None, ()):
                raise SettingsError(f"{flag(name)} needs lifetimes, and {series.path} has none")
        return layers
    number = options.lifetime_of or 0
    if number >= len(layers):
        raise SettingsError(f"--lifetime-of must be below {series.path}'s {len(layers)} colours")
    if options.lifetime == "none":
        return [replace(layers[number], colouring=None, colour_map="grey")]
    span_ns = (options.range_ns[0], options.range_ns[1]) if options.range_ns else None
    colouring = Colouring(Estimate(options.lifetime or Estimate.MODULATION), span_ns)
    return [replace(layers[number], colouring=colouring)]


def _with_given_levels(layers: Sequence[Layer], options: FigureOptions) -> list[Layer]:
    blacks = _for_each(layers, "black", options.black)
    whites = _for_each(layers, "white", options.white)
    changed = []
    for layer, black, white in zip(layers, blacks, whites, strict=True):
        black = layer.look.levels[0] if black is None else black
        white = layer.look.levels[1] if white is None else white
        if white <= black:
            raise SettingsError(
                f"--white must be above --black, and for {layer.name} they would be "
                f"{white:g} and {black:g}"
            )
        changed.append(replace(layer, levels=(black, white)))
    return changed


def _for_each(layers: Sequence[Layer], name: str, given: Sequence[Value]) -> Sequence[Value | None]:
    if len(given) == len(layers):
        return given
    if len(given) > 1:
        names = ", ".join(layer.name for layer in layers)
        raise SettingsError(f"{flag(name)} has {len(given)} values: give one for each of {names}")
    return [given[0] if given else None] * len(layers)
