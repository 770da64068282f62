"""What `traces` settles before it reads a movie through, so that bad input is refused at once."""

import glob
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Source
from acquisition.files.series import DENOISED, Series
from app.jobs.limits import check_fits, check_not_elements
from app.jobs.neurons.channel import liveliness_by_channel
from app.jobs.neurons.events import Events, events_of
from app.jobs.neurons.offers import LEAST_FRAMES
from app.jobs.neurons.offset import Offset
from app.jobs.neurons.options import TraceOptions
from app.jobs.neurons.responses import Conditions, conditions_of
from app.jobs.neurons.resting import resting_frames
from app.jobs.neurons.retiming import retimed
from app.jobs.neurons.reuse import check_same_grid
from app.jobs.neurons.source import fingerprint
from app.jobs.neurons.survey import least_bytes_per_px
from app.jobs.request import Request
from reconstruction.neurons.liveliness import LEAST_LIVELINESS
from reconstruction.neurons.stretches import frame_period_s, stretches_of
from reconstruction.neurons.timeline import Timeline
from reconstruction.progress import Progress

_LEAST_SIDE_PX = 8
_RATES_ALIKE_WITHIN = 0.001


@dataclass(frozen=True, kw_only=True, eq=False)
class Prepared:
    """The movie, and what is to be read of it."""

    series: Series
    timeline: Timeline
    channel: int  # among those of the series
    channel_in_file: int
    remarks: list[str]  # on the channel and the rate
    events: Events
    conditions: Conditions
    resting: range | None  # the frames that were stated to give F₀
    earlier: NeuronResult | None  # whose cells are reused


def prepare(request: Request[TraceOptions], series: Series, progress: Progress) -> Prepared:
    """The series has every channel of the file if a ratio is asked for."""
    options = request.options
    if request.part.channel is None or options.ratio_channel is None or series.provenance.detector:
        check_not_elements(series, "traces")
    _check_size(series)
    _check_measured(series)
    channel, remarks = _channel(request, series, progress)
    own_times_s = series.provenance.start_times_s
    if options.rate_hz:
        # The rate is that of the file's time points, before any were left out or summed.
        numbers = np.array(request.part.first_times(series.shape.t))
        series = retimed(series, numbers / options.rate_hz)
    times_s = series.provenance.start_times_of(channel)
    stretches = [range(series.shape.t)] if times_s is None else stretches_of(times_s)
    timeline = Timeline(stretches, times_s)
    series = _with_inputs_of_frames(series, timeline.period_s)

    events = events_of(options, series.provenance, timeline)
    conditions = conditions_of(events, timeline, options.before_s, options.after_s)
    if times_s is not None and not conditions and (options.events or options.marker is not None):
        raise SettingsError(
            f"no event falls within the frames of {series.path}, "
            f"which go from {np.nanmin(times_s):.6g} to {np.nanmax(times_s):.6g} s"
        )
    resting = resting_frames(options.baseline_s, timeline)
    earlier = NeuronResult(options.cells) if options.cells else None
    if earlier:
        check_same_grid(earlier, series)
    _warn(request, series, channel)
    if earlier:
        request.use(earlier.path.name, earlier.series.provenance)
    return Prepared(
        series=series,
        timeline=timeline,
        channel=channel,
        channel_in_file=request.part.channel or channel,
        remarks=remarks + _of_rate(request, own_times_s, timeline),
        events=events,
        conditions=conditions,
        resting=resting,
        earlier=earlier,
    )


def source_of(
    request: Request[TraceOptions], prepared: Prepared, offset: Offset, of_ratio: Offset | None
) -> Source:
    """All that it takes to read a further cell in the same way."""
    series, path = prepared.series, request.files[0]
    part = request.part.model_dump(exclude_defaults=True)
    part["position"] = request.positions[request.number]
    if of_ratio:
        part.pop("channel", None)
    # An offset that is not known is taken too low, which cannot make ΔF/F too large.
    errors = np.zeros_like(offset.counts) if offset.warning else offset.uncertainty
    resting = prepared.resting
    is_file = series.format != "array" and (path.exists() or glob.has_magic(str(path)))
    return Source(
        path=str(path.absolute()) if is_file else "",
        axes=request.axes,
        part=part,
        channel=prepared.channel,
        ratio_channel=request.options.ratio_channel,
        offsets=offset.counts.tolist(),
        offset_errors=errors.tolist(),
        ratio_offsets=of_ratio.counts.tolist() if of_ratio else (),
        baseline_frames=(resting.start, resting.stop) if resting else None,
        fingerprint=fingerprint(series, prepared.channel),
    )


def _with_inputs_of_frames(series: Series, period_s: float) -> Series:
    """From the start of its first frame to the end of its last, since it may be a part."""
    times_s = series.provenance.times_s
    if times_s is None or not series.inputs:
        return series
    first_s, last_s = float(np.nanmin(times_s)), float(np.nanmax(times_s)) + period_s
    inputs = {name: each.between(first_s, last_s) for name, each in series.inputs.items()}
    return replace(series, inputs=inputs)


def _check_measured(series: Series) -> None:
    is_denoised = any(step.job == "denoised" for step in series.provenance.steps)
    if is_denoised or DENOISED in (series.channel_names or ()):
        raise FileError(
            f"{series.path} is a denoised movie, which was inferred from neurons that were found "
            "before: give the recording itself"
        )


def _check_size(series: Series) -> None:
    shape = series.shape
    if shape.t < LEAST_FRAMES or min(shape.image) < _LEAST_SIDE_PX:
        raise FileError(
            f"{series.path} has {shape.t} time points of {shape.y} x {shape.x}, and traces need "
            f"at least {LEAST_FRAMES} of {_LEAST_SIDE_PX} x {_LEAST_SIDE_PX}"
        )
    check_fits(series, least_bytes_per_px(series))


def _channel(
    request: Request[TraceOptions], series: Series, progress: Progress
) -> tuple[int, list[str]]:
    """The one to read, and what there is to say of it."""
    given, reference = request.part.channel, request.options.ratio_channel
    count = request.channel_count
    for name, number in (("--channel", given), ("--ratio-channel", reference)):
        if number is not None and number >= count:
            raise SettingsError(
                f"{name} {number}: {series.path} has {count} channel(s), counted from 0"
            )
    others = [channel for channel in range(count) if channel != reference]
    if reference is not None and (given == reference or not others):
        raise SettingsError(
            f"--ratio-channel {reference} is the channel that is read: name another"
        )
    if count == 1:
        return 0, []
    if given is not None or len(others) == 1:
        chosen = others[0] if given is None else given
        return (0 if reference is None else chosen), [
            f"Of its {count} channels, {chosen} was read."
        ]
    scores = liveliness_by_channel(series, progress)
    chosen = max(others, key=scores.__getitem__)
    why = "the most active"
    if scores[chosen] < LEAST_LIVELINESS:
        why = "though none is clearly active"
    return chosen, [
        f"Of its {count} channels, {chosen} was read, {why}: --channel chooses another."
    ]


def _of_rate(
    request: Request[TraceOptions], own_times_s: NDArray[np.float64] | None, timeline: Timeline
) -> list[str]:
    """What there is to say if the times that are used are not the file's own."""
    if timeline.times_s is None:
        assumed_hz = request.part.sum_frames / timeline.period_s
        return [f"The frame rate is unknown, and taken as {assumed_hz:g} Hz: give --rate-hz."]
    given_hz, own_period_s = request.options.rate_hz, frame_period_s(own_times_s)
    if not given_hz or own_times_s is None or not own_period_s:
        return []
    own_hz = request.part.sum_frames / own_period_s
    has_gaps = len(stretches_of(own_times_s)) > 1
    if not has_gaps and abs(own_hz / given_hz - 1) < _RATES_ALIKE_WITHIN:
        return []
    gaps = " and its gaps in time" if has_gaps else ""
    return [f"--rate-hz {given_hz:g} was used in place of the file's own {own_hz:.4g} Hz{gaps}."]


def _warn(request: Request[TraceOptions], series: Series, channel: int) -> None:
    name = series.path.name
    if series.blank[:, :, channel].any():
        request.warn(f"{name}: A neuron's trace is NaN wherever its plane is blank.")
    if series.provenance.inferred_planes:
        request.warn(f"{name}: No neurons were looked for in its inferred planes.")
    if series.provenance.staggered:
        request.use(f"the alignment in {name}", series.provenance.staggered.alignment)
