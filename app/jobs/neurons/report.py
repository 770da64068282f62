"""What `traces` says of its work."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from acquisition.files.caveats import of_file
from acquisition.files.neurons.table import Neurons, Trials
from app.jobs.neurons.cells import Cells
from app.jobs.neurons.corrected import CorrectedMovie, Spoilt
from app.jobs.neurons.events import Events
from app.jobs.neurons.offset import Offset
from app.jobs.neurons.options import TraceOptions
from app.jobs.neurons.preparing import Prepared
from app.jobs.neurons.saturation import Saturation
from app.jobs.report import Report
from app.jobs.request import Request
from reconstruction.neurons.trials import LEAST_TRIALS

CAUSES = {Spoilt.MOTION: "motion", Spoilt.DARK: "darkness", Spoilt.STRAY_LIGHT: "stray light"}
_MOST_LISTED = 8
_AMPLE_TRIALS = 10
_OF_FOCUS = (
    "The focus seems to move, since some cells brighten just as others dim. Those that do only "
    "that are not counted, and the traces of the rest include it. If the sample cannot move, "
    "give --still."
)


def report_of(
    request: Request[TraceOptions],
    prepared: Prepared,
    movie: CorrectedMovie,
    offsets: tuple[Offset, Offset | None],
    saturation: Saturation,
    cells: Cells,
    neurons: Neurons,
    trials: Trials | None,
) -> Report:
    """The second of the `offsets` is that of the ratio's channel."""
    options, earlier = request.options, prepared.earlier
    offset, of_ratio = offsets
    count = len(neurons.accepted_rows)
    groups = int(neurons.group.max(initial=0))
    shift_px = float(abs(movie.shifts_px).max())
    spoilt = _spoilt_frames(movie.spoilt, request.part.first_times(len(movie.spoilt)))
    found: dict[str, object] = {
        "method": "traces",
        "neurons": count,
        "groups": groups,
        "diameter_px": cells.diameter_px,
        "bin_frames": prepared.timeline.bin_frames,
        "largest_shift_px": shift_px,
        "channel": prepared.channel_in_file,
        "offset": float(offset.counts.mean()),
        "offset_source": str(offset.origin),
        "spoilt_frames": spoilt,
    }
    which = f"neurons of {earlier.path.name}" if earlier else "active neurons"
    remarks = [
        f"{count} {which} in {groups} group{'' if groups == 1 else 's'}.",
        f"Motion: up to {shift_px:.1f} px.",
    ]
    if not earlier and (faint := len(cells.planes) - count):
        remarks.insert(1, f"Another {faint} fell below --min-snr.")
    if cells.twins:
        remarks.insert(1, f"Seen in two planes and counted once: {cells.twins}.")
    if count and not earlier:
        remarks.insert(1, _of_size(cells.diameter_px, prepared.series.pixel_size_um))
    remarks += [*movie.mending.remarks(), *prepared.remarks, offset.sentence]
    if resting := prepared.resting:
        remarks.append(f"F0 is the mean of the {len(resting)} frames in {options.baseline_s} s.")
    warnings = _of_dark_neurons(neurons) + _of_lost_events(prepared.events, trials)
    found["saturated"] = saturated = _numbers_of(saturation.clipped_neurons(neurons, movie))
    warnings += _of_saturated(saturated, saturation.top)
    if cells.focus_moves:
        warnings.append(_OF_FOCUS)
    if of_ratio:
        found["ratio_channel"] = options.ratio_channel
        found["ratio_offset"] = float(of_ratio.counts.mean())
        its_offset = of_ratio.sentence.removeprefix("Offset")
        remarks.append(f"The ratio is to channel {options.ratio_channel}. Its offset{its_offset}")
        if of_ratio.warning:
            warnings.append(
                f"The noise of channel {options.ratio_channel} does not tell its offset, so the "
                "ratio may be too small. Give what it reads in the dark with --ratio-offset."
            )
    if earlier:
        found["outside"] = outside = _numbers_of(earlier.neurons.accepted & ~neurons.accepted)
        warnings += _of_outside(outside, earlier.path.name)
    if trials:
        found["trials"] = len(trials.onset)
    remarks += _of_spoilt(spoilt) + _of_trials(trials, neurons)
    if options.corrected:
        remarks.append("The corrected movie is beside the result.")
    named = [*of_file(prepared.series.path.name, warnings)]
    if offset.warning and count:
        named.append(offset.warning)
    return Report(found, " ".join(remarks), warnings=tuple(named))


def runs_of(is_chosen: NDArray[np.bool_]) -> list[range]:
    edges = np.flatnonzero(np.diff(is_chosen, prepend=False, append=False))
    return [range(*ends) for ends in edges.reshape(-1, 2).tolist()]


def _spoilt_frames(spoilt: NDArray[np.uint8], first_times: range) -> dict[str, list[list[int]]]:
    """For each cause, the first and one past the last of the file's time points that it spoils.

    `spoilt` is (time, plane), and `first_times` places its time points in the file.
    """
    by_cause = {}
    for cause, name in CAUSES.items():
        runs = [first_times[run.start : run.stop] for run in runs_of((spoilt == cause).any(axis=1))]
        if runs:
            by_cause[name] = [[run.start, run.stop] for run in runs]
    return by_cause


def _of_size(diameter_px: float, pixel_size_um: tuple[float, float] | None) -> str:
    """Where cells are not resolved, this is how a user sees that regions were found instead."""
    in_um = f" ({diameter_px * np.mean(pixel_size_um):.3g} µm)" if pixel_size_um else ""
    return f"Diameter: {diameter_px:.3g} px{in_um}."


def _of_spoilt(by_cause: dict[str, list[list[int]]]) -> list[str]:
    return [
        f"Frames spoilt by {name}: {_listed(f'{start}:{stop}' for start, stop in runs)}."
        for name, runs in by_cause.items()
    ]


def _numbers_of(is_chosen: NDArray[np.bool_]) -> list[int]:
    """As people count neurons, from 1."""
    return (np.flatnonzero(is_chosen) + 1).tolist()


def _of_dark_neurons(neurons: Neurons) -> list[str]:
    numbers = _numbers_of(neurons.dark_at_rest & neurons.accepted)
    if not numbers:
        return []
    return [
        f"The resting light of {_neurons(numbers)} cannot be told from the offset, so ΔF/F is "
        "only a lower bound there. Check --offset."
    ]


def _of_saturated(numbers: Sequence[int], top: float) -> list[str]:
    if not numbers:
        return []
    return [
        f"Pixels of {_neurons(numbers)} are saturated at {top:.7g}, so the peaks of ΔF/F and the "
        "spikes are too small there. Record with less light or gain."
    ]


def _of_outside(numbers: Sequence[int], earlier: str) -> list[str]:
    if not numbers:
        return []
    return [f"Its field does not hold {_neurons(numbers)} of {earlier}, so those rows are empty."]


def _of_lost_events(events: Events, trials: Trials | None) -> list[str]:
    count = sum(map(len, events.values()))
    lost = count - (len(trials.onset) if trials else 0)
    if not lost:
        return []
    return [f"Left out are {lost} of the {count} events, which have no frames of their own."]


def _of_trials(trials: Trials | None, neurons: Neurons) -> list[str]:
    if trials is None or not neurons.accepted.any():
        return []
    sentences = []
    for number, text in enumerate(trials.conditions[:_MOST_LISTED]):
        count = np.count_nonzero(trials.condition == number)
        if np.isfinite(trials.p_value[:, number]).any():
            verdict = f"{np.count_nonzero(trials.responsive[:, number])} of the neurons respond"
            if count < _AMPLE_TRIALS:
                verdict += f", though with under {_AMPLE_TRIALS} trials many can be missed"
        elif count < LEAST_TRIALS:
            verdict = f"it takes {LEAST_TRIALS} to tell which neurons respond"
        else:
            verdict = "telling which neurons respond takes frames before the events too"
        trial = "trial" if count == 1 else "trials"
        sentences.append(f"Averaged {count} {trial} around “{text}”: {verdict}.")
    return sentences


def _neurons(numbers: Sequence[int]) -> str:
    return f"neuron{'s' if len(numbers) > 1 else ''} {_listed(map(str, numbers))}"


def _listed(items: Iterable[str]) -> str:
    every = list(items)
    more = f" and {len(every) - _MOST_LISTED} more" if len(every) > _MOST_LISTED else ""
    return ", ".join(every[:_MOST_LISTED]) + more
