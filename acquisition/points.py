"""The points of an experiment: where each belongs in the data, where to move, and when."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from acquisition.accessories import Positions

USUAL_ORDER = "tpzc"  # the letters of an Index's axes


class Index(NamedTuple):
    """A point's place in the data. Each position is a series of its own."""

    time: int = 0
    position: int = 0
    z: int = 0
    colour: int = 0


def strides_of(shape: Index, order: str) -> Index:
    """After how many points each index goes up by one."""
    lengths = dict(zip(USUAL_ORDER, shape, strict=True))
    inner_axes = [order.partition(axis)[2] for axis in USUAL_ORDER]
    return Index(*(math.prod(lengths[axis] for axis in inner) for inner in inner_axes))


@dataclass(frozen=True)
class Point:
    """One stop of an experiment, at which frames are taken while nothing moves."""

    index: Index
    targets: Positions
    due_s: float = 0.0  # it starts no sooner than this after its time-lapse began
    opens_time_point: bool = True  # the others follow it without waiting


@dataclass(frozen=True)
class Schedule:
    """Generates the points. The first axis of `order` changes most slowly."""

    time_points: int = 1
    interval_s: float = 0.0
    positions: tuple[Positions, ...] = (Positions(),)  # a stack is centred on each one's focus
    z_slices: int = 1
    z_step_um: float = 0.0
    filter_slots: tuple[int | None, ...] = (None,)  # one for each colour
    order: str = USUAL_ORDER

    @property
    def shape(self) -> Index:
        return Index(self.time_points, len(self.positions), self.z_slices, len(self.filter_slots))

    @property
    def count(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def strides(self) -> Index:
        return strides_of(self.shape, self.order)

    def __iter__(self) -> Iterator[Point]:
        return map(self.numbered, range(self.count))

    def numbered(self, number: int) -> Point:
        """The point that has so many before it."""
        steps = zip(self.strides, self.shape, strict=True)
        index = Index(*(number // stride % length for stride, length in steps))
        return Point(
            index,
            self.targets(index),
            due_s=index.time * self.interval_s,
            opens_time_point=number % self.strides.time == 0,
        )

    def targets(self, index: Index) -> Positions:
        targets = self.positions[index.position]
        if self.z_slices > 1:
            assert targets.focus_um is not None
            steps_from_centre = index.z - (self.z_slices - 1) / 2
            focus_um = targets.focus_um + steps_from_centre * self.z_step_um
            targets = targets.model_copy(update={"focus_um": focus_um})
        slot = self.filter_slots[index.colour]
        if slot is not None:
            targets = targets.model_copy(update={"filter_slot": slot})
        return targets

    def stack_ends(self, position: int) -> list[Positions]:
        """If the devices can reach these, they can reach every slice."""
        return [self.targets(Index(0, position, z)) for z in sorted({0, self.z_slices - 1})]

    def time_left_s(self, done: float, point_s: float, lapsed_s: float) -> float:
        """After that many points, of so long each, and so long after this time-lapse began."""
        of_time_point = self.strides.time
        lapses_done, in_lapse = divmod(done, of_time_point * self.time_points)
        lapses_left = self.count / (of_time_point * self.time_points) - lapses_done
        if lapses_left <= 0:
            return 0.0
        last_due_s = (self.time_points - 1) * self.interval_s
        time_point_s = of_time_point * point_s
        busy_s = self.time_points * time_point_s - in_lapse * point_s
        if in_lapse < (self.time_points - 1) * of_time_point or not in_lapse % of_time_point:
            busy_s = max(busy_s, last_due_s - lapsed_s + time_point_s)
        whole_lapse_s = max(self.time_points * time_point_s, last_due_s + time_point_s)
        return busy_s + (lapses_left - 1) * whole_lapse_s
