"""What the first line of a file of events says of its columns, as people name them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

_TIME_WORDS = ("time", "onset", "timestamp", "start", "t")
_TEXT_WORDS = (
    *("text", "condition", "marker", "label", "stimulus", "type"),
    *("stim", "stimuli", "cond", "event", "name"),
)
_OTHER_TIMES = {"end", "stop", "offset", "duration", "reaction", "response"}
_COUNTED = {"frame", "sample", "index", "volume", "tick"}
_SECONDS_IN = {
    **dict.fromkeys(("s", "sec", "second"), 1.0),
    **dict.fromkeys(("ms", "msec", "millisecond", "milli"), 1e-3),
    **dict.fromkeys(("us", "μs", "usec", "microsecond"), 1e-6),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), 3600.0),
}
_KNOWN_WORDS = {*_TIME_WORDS, *_TEXT_WORDS, *_OTHER_TIMES, *_COUNTED, *_SECONDS_IN}


class Columns(NamedTuple):
    """Where the times and the texts are, counted from 0."""

    time: int = 0
    text: int | None = 1
    unit_s: float = 1.0  # of the times


def columns_named(names: Sequence[str]) -> Columns:
    """Raises a ValueError that says why, and never guesses a unit."""
    words = [_words(name) for name in names]
    if len(names) == 1:
        return Columns(unit_s=_unit_s(names[0]))
    timed = _having(words, (*_TIME_WORDS, *_SECONDS_IN))
    onsets = [column for column in timed if _OTHER_TIMES.isdisjoint(words[column])]
    # A unit alone may be that of an interval or a latency.
    onsets = [column for column in onsets if _names_a_time(words[column])]
    if not onsets:
        raise ValueError("it has no column of events: name one time_s, time or onset")
    texts = [column for column in _having(words, _TEXT_WORDS) if column not in timed]
    texts = [column for column in texts if _OTHER_TIMES.isdisjoint(words[column])]
    return Columns(onsets[0], texts[0] if texts else None, _unit_s(names[onsets[0]]))


def _words(name: str) -> list[str]:
    """In lower case, and without the plural of any that is known."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name)  # as in OnsetTime
    words = re.findall(r"[^\W_]+", spaced.casefold())
    return [word[:-1] if word[-1] == "s" and word[:-1] in _KNOWN_WORDS else word for word in words]


def _names_a_time(words: list[str]) -> bool:
    return _KNOWN_WORDS.issuperset(words) or any(word in _TIME_WORDS for word in words)


def _having(words: Sequence[list[str]], wanted: Sequence[str]) -> list[int]:
    """The columns with any of those words. A plain name goes before one that says more."""
    ranks = {}
    for column, own in enumerate(words):
        if places := [wanted.index(word) for word in own if word in wanted]:
            has_more = any(word not in wanted and word != "trial" for word in own)
            ranks[column] = (has_more, min(places))
    return sorted(ranks, key=ranks.__getitem__)


def _unit_s(name: str) -> float:
    """Whatever is in brackets or follows the word for time must be a unit."""
    words = _words(name)
    timed = [place for place, word in enumerate(words) if word in _TIME_WORDS]
    following = words[timed[-1] + 1 :] if timed else []
    bracketed = _words(" ".join(re.findall(r"[(\[].*", name)))
    unknown = {*following, *bracketed} - {*_SECONDS_IN, "in"}
    units_s = {_SECONDS_IN[word] for word in words if word in _SECONDS_IN}
    if unknown or len(units_s) > 1 or not _COUNTED.isdisjoint(words):
        raise ValueError(
            f"the unit of '{name:.40}' is not known: give the times in s, ms or min, "
            "under a name such as time_s"
        )
    return units_s.pop() if units_s else 1.0
