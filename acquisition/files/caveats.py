"""The sentences that warn of what a recording lacks."""

from collections.abc import Iterable, Sequence

import numpy as np

from acquisition.accounting import Status
from acquisition.files.events import BY_USER, PAUSED, Change
from acquisition.files.provenance import Provenance
from acquisition.files.series import Series

_MOST_NAMED = 10
_MOST_NAMED_GAPS = 4
_ENDINGS = {
    Status.INCOMPLETE: "The recording is incomplete",
    Status.STOPPED: "The recording was stopped before its end",
    Status.FAILED: "The recording failed before its end",
    Status.INTERRUPTED: "The recording was interrupted, so its end is missing",
    Status.RECORDING: "The recording was still going on when it was read",
}
_NEW_POWER = "The power was changed at {}, so brightness before and after cannot be compared."
_CHANGES = {  # by the first word of the setting
    PAUSED: "The run was paused at {}. The file holds the true times.",
    "focus": "The focus was moved at {}. The file holds the true depth of each plane.",
    "stage": "The stage was moved at {}. The file holds the true place of each plane.",
    "laser": _NEW_POWER,
    "colour": _NEW_POWER,
}


def of_file(name: str, sentences: Iterable[str]) -> tuple[str, ...]:
    """Warnings outlive their file in its results, so each says which file it is about."""
    return tuple(f"{name}: {sentence}" for sentence in sentences if sentence)


def ending_warning(status: Status, reason: str = "", lack: str = "") -> str:
    """Empty for a complete recording. `lack` says what that ending has cost it."""
    sentences = []
    if status is not Status.COMPLETE:
        cause = f" ({reason})" if reason else ""
        sentences.append(f"{_ENDINGS[status]}{cause}.")
    return " ".join([*sentences, lack]).strip()


def frame_warnings(facts: Provenance) -> list[str]:
    """Of frames that were lost, or may be wrongly paired."""
    sentences = []
    if len(facts.lost) == 1:
        sentences.append(f"The frame of trigger {facts.lost[0]} was lost.")
    elif facts.lost:
        triggers = some_numbers(facts.lost)
        sentences.append(f"{len(facts.lost)} frames were lost, at triggers {triggers}.")
    if facts.pairing_uncertain_from is not None:
        sentences.append(
            f"The pairing of frames with triggers is uncertain from trigger "
            f"{facts.pairing_uncertain_from} on, so later planes may be from different moments."
        )
    return sentences


def unreached_warning(reached: int, planned: int) -> str:
    """Empty if the recording has every position."""
    if reached >= planned:
        return ""
    return f"It has only {reached} of the experiment's {planned} positions."


def change_warnings(changes: Sequence[Change]) -> list[str]:
    """Of what the user changed during the run."""
    times_s: dict[str, list[float]] = {}
    for change in changes:
        ends_pause = change.setting == PAUSED and not change.value
        if change.cause == BY_USER and not ends_pause:
            kind = change.setting.partition("_")[0]
            times_s.setdefault(_CHANGES[kind], []).append(change.time_s)
    sentences = []
    for sentence, all_s in times_s.items():
        distinct = list(dict.fromkeys(f"{time_s:.1f} s" for time_s in all_s))
        sentences.append(sentence.format(_some(distinct[:_MOST_NAMED_GAPS], len(distinct))))
    return sentences


def blank_warning(series: Series, frame_planes: int, frame_channels: int) -> str:
    """Names the gaps of a recording whose frames each have that many planes and channels."""
    shape = series.shape
    slices = shape.z // frame_planes
    # A detector's elements are blank together, and are named by their colour.
    step = frame_channels if series.provenance.detector else 1
    gaps = np.argwhere(series.blank[:, ::frame_planes, ::step])
    if not len(gaps):
        return ""
    names = []
    for time, z_slice, group in gaps[:_MOST_NAMED_GAPS].tolist():
        name = f"time point {time}"
        if slices > 1:
            name += f" slice {z_slice}"
        if shape.channel > step:
            name += f" in {_channel_name(series, group * step)}"
        names.append(name)
    return f"Where frames are missing, the planes are blank: {_some(names, len(gaps), '; ')}."


def _channel_name(series: Series, channel: int) -> str:
    colour = series.provenance.colour_of(channel)
    if colour and series.provenance.detector:
        return colour.name
    if series.channel_names:
        return series.channel_names[channel]
    return f"channel {channel}"


def some_numbers(numbers: Sequence[int]) -> str:
    """The first few, and how many more there are."""
    return _some([str(number) for number in numbers[:_MOST_NAMED]], len(numbers))


def _some(names: Sequence[str], count: int, separator: str = ", ") -> str:
    listed = separator.join(names)
    if count > len(names):
        return f"{listed} and {count - len(names)} more"
    return listed
