"""The scans of a file whose hot or dead elements are not those that it was calibrated with."""

import math
from collections.abc import Container
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from app.jobs.ism.choosing import Place
from app.jobs.ism.inputs import ColourScans
from app.jobs.request import Request
from reconstruction.ism.flaw_changes import FlawWatch
from reconstruction.ism.flaws import Flaws
from reconstruction.ism.methods import Counts, Method, set_up
from reconstruction.ism.recipe import Recipe
from reconstruction.progress import Progress

_MOST_COUNTS_BEFORE_A_PREVIEW = 50_000_000  # which take about a second to look through


@dataclass(frozen=True)
class ChangedScans:
    """Those of one colour, each with its own flaws, which are found when first needed."""

    colour: ColourScans
    watch: FlawWatch | None = None  # None if the flaws are not followed
    _found: dict[Place, Flaws | None] = field(default_factory=dict)
    # The last that was set up in place of each usual method, by that one's `id`, and on which scan.
    _methods: dict[int, tuple[Place, Method]] = field(default_factory=dict)

    def flaws_at(self, place: Place) -> Flaws | None:
        """None if they are the usual ones."""
        if self.watch and place not in self._found:
            self._found[place] = self.watch.changed(self.colour.scan(*place))
        return self._found.get(place)

    def method_at(self, place: Place, usual: Method, recipe: Recipe, progress: Progress) -> Method:
        """With the usual one's calibration and tuning, so that the frames can be compared."""
        flaws = self.flaws_at(place)
        if flaws is None:
            return usual
        model = self._model_for(place, flaws)
        if id(usual) not in self._methods or self._methods[id(usual)][0] != model:
            self._methods[id(usual)] = model, self._set_up_on(model, usual, recipe, progress)
        _, method = self._methods[id(usual)]
        assert method.flaws
        return replace(method, flaws=replace(method.flaws, dark=flaws.dark))

    def model_at(self, place: Place) -> Place | None:
        """The scan whose method that one shares. None if it has the usual one."""
        flaws = self.flaws_at(place)
        return self._model_for(place, flaws) if flaws else None

    def _model_for(self, place: Place, flaws: Flaws) -> Place:
        """The scan to set a method up on: one with the same states, which many scans share.

        It is the first such among the scan's number rounded down to ever finer powers of two. So
        it takes few looks, and does not depend on the order in which scans are asked for.
        """
        depth = 1 if self.colour.as_stacks else self.colour.series.shape.z
        time, z = place
        number = time * depth + z
        for bits in range(number.bit_length(), 0, -1):
            earlier = divmod(number >> bits << bits, depth)
            theirs = None if self.colour.lacks(earlier) else self.flaws_at(earlier)
            if theirs and _states(theirs) == _states(flaws):
                return earlier
        return place

    def _set_up_on(self, place: Place, usual: Method, recipe: Recipe, progress: Progress) -> Method:
        flaws = self.flaws_at(place)
        assert flaws and usual.flaws
        if not usual.uses_network and usual.deconvolution:
            strength = usual.parameters.get("strength")
            recipe = replace(recipe, iterations=usual.deconvolution.iterations, strength=strength)
        # The best scan cannot show the shift of an element that was flawed in it.
        has_recovered = not set(flaws.sound) <= set(usual.flaws.sound)
        example = self.colour.scan(*place) if has_recovered else self.colour.example(progress)
        instrument = replace(self.colour.instrument, calibration=usual.calibration, flaws=flaws)
        return set_up(recipe, instrument, example, progress)

    def changes(self, usual: Flaws | None) -> list[dict[str, Any]]:
        """Each element's other states, as a result lists them."""
        detector = self.colour.instrument.detector
        if not (usual and detector):
            return []
        times: dict[tuple[int, str], set[int]] = {}
        before = _states(usual)
        for (time, _), flaws in self._found.items():
            if flaws is None:
                continue
            for element, state in enumerate(_states(flaws)):
                if state != before[element] or flaws.dark[element] != usual.dark[element]:
                    times.setdefault((detector.numbers[element], state), set()).add(time)
        return [
            {"element": element, "state": state, "frames": sorted(frames)}
            for (element, state), frames in times.items()
        ]


def changed_scans(
    request: Request[Any],
    colour: ColourScans,
    usual: Flaws | None,
    example: Counts | None,
    made_live: Container[Place],
    progress: Progress,
) -> ChangedScans:
    """It reads every scan, since a result's message is written before its images are made.

    The preview of a large file does without that message. Its images are the same.
    """
    detector = colour.instrument.detector
    if example is None or not (usual and detector):
        return ChangedScans(colour)
    is_there = ~colour.blank
    if colour.as_stacks:
        is_there = np.logical_or.reduce(is_there, axis=1, keepdims=True)
    if is_there.sum() == 1 and colour.model is None:
        return ChangedScans(colour)
    changed = ChangedScans(colour, FlawWatch.of(example, detector, usual))
    if request.on_demand and math.prod(colour.series.shape) > _MOST_COUNTS_BEFORE_A_PREVIEW:
        return changed
    wanted = [
        (time, z)
        for time, z in np.argwhere(is_there).tolist()
        if (time, z) not in made_live and (request.times is None or time in request.times)
    ]
    found = {}
    for number, place in enumerate(wanted):
        progress(number / len(wanted))
        if flaws := changed.flaws_at(place):
            found[place] = flaws
    in_turn = [(place[0], found.get(place, usual)) for place in wanted]
    for (earlier, later), elements in _first_changes(in_turn).items():
        named = _named([detector.numbers[each] for each in elements], colour.label)
        when = f"in frame {later}" if earlier == later else f"in frame {earlier} or {later}"
        request.warn(
            f"{colour.series.path.name}: {named} first changed {when}. A scan that changed partway "
            "has the wrong brightness, which --exclude avoids."
        )
    died = [place for place, own in found.items() if ((own.gains > 0) != (usual.gains > 0)).any()]
    if died and colour.instrument.bead_stack is not None:
        request.warn(
            f"{colour.series.path.name}: Its dead elements change, which a bead's PSFs cannot "
            "follow, so the brightness of its frames cannot be compared."
        )
    return changed


def _first_changes(in_turn: list[tuple[int, Flaws]]) -> dict[tuple[int, int], list[int]]:
    """The elements that first change their state between the scans of each pair of times."""
    first: dict[int, tuple[int, int]] = {}
    for (earlier, before), (later, after) in pairwise(in_turn):
        for element in np.flatnonzero(np.array(_states(before)) != _states(after)).tolist():
            first.setdefault(element, (earlier, later))
    return {times: [each for each in first if first[each] == times] for times in first.values()}


def _named(numbers: list[int], label: str) -> str:
    named = f"Element{'s' if len(numbers) > 1 else ''} {', '.join(map(str, numbers))}"
    return f"{named} of{label}" if label else named


def describe_changes(changes: list[dict[str, Any]], label: str) -> str:
    said = []
    groups: dict[tuple[str, int, int], list[int]] = {}
    for change in changes:
        frames = change["frames"]
        key = (change["state"], frames[0], len(frames))
        groups.setdefault(key, []).append(change["element"])
    for (state, first, count), elements in groups.items():
        verb = "are" if len(elements) > 1 else "is"
        where = f"frame {first}" if count == 1 else f"{count} frames, first in frame {first}"
        said.append(f"{_named(elements, label)} {verb} {state} in {where}.")
    return " ".join([*said, "Those frames were made with their own flaws."]) if said else ""


def _states(flaws: Flaws) -> list[str]:
    return [
        "hot" if element in flaws.hot else "sound" if gain else "dead"
        for element, gain in enumerate(flaws.gains)
    ]
