"""How far a run has come, in the words of both the command line and the window."""

import math
from datetime import datetime

from acquisition.progress import Light, Progress, State, Timeline

_FARTHEST_END_S = 300 * 24 * 3600  # beyond that, a date would need its year


def describe_state(progress: Progress) -> str:
    """Darkness is only vouched for where the run's own lasers are the light."""
    is_dark = progress.laser_mw > 0 and progress.light in (Light.OFF, Light.BLANKED)
    if progress.state is State.PAUSED and is_dark:
        return "Paused and dark"
    return progress.state.capitalize()


def describe_point(timeline: Timeline) -> str:
    """The point that is being taken or is next, along the axes that the run has."""
    at, shape = timeline.at, timeline.shape
    parts = []
    if shape.time > 1:
        parts.append(f"Time point {at.time + 1:,} of {shape.time:,}")
    if shape.position > 1:
        parts.append(f"{timeline.position_name} ({at.position + 1:,} of {shape.position:,})")
    if shape.z > 1:
        parts.append(f"Slice {at.z + 1} of {shape.z}")
    if timeline.colour_name:
        parts.append(timeline.colour_name)
    return "  ·  ".join(parts)


def describe_times(progress: Progress, now: datetime | None = None) -> str:
    """What a run waits for, and when it will end."""
    timeline = progress.timeline
    said = []
    if progress.state is State.PAUSED:
        said.append(f"{describe_state(progress)}.")
    elif progress.is_pausing:
        said.append("Pausing…")
    elif timeline.next_s is not None:
        said.append(f"Next time point in {countdown_text(timeline.next_s)}.")
    if progress.planned_frames is None:
        said.append("It lasts until it is stopped.")
    elif timeline.left_s is not None:
        end = "" if progress.is_pausing else _end_text(timeline.left_s, now or datetime.now())
        said.append(f"{countdown_text(timeline.left_s)} left{end}.")
    return " ".join(said)


def _end_text(left_s: float, now: datetime) -> str:
    if left_s > _FARTHEST_END_S:
        return ""
    end = datetime.fromtimestamp(now.timestamp() + left_s)  # the clocks may change tonight
    day = "" if end.date() == now.date() else f" on {end:%a} {end.day} {end:%b}"
    return f", until {end:%H:%M}{day}"


def countdown_text(seconds: float) -> str:
    """In its two largest units."""
    minutes, whole_s = divmod(math.ceil(max(seconds, 0)), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days:,} d {hours} h"
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {whole_s} s" if minutes else f"{whole_s} s"
