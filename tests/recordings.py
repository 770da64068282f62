"""Recordings written without a microscope, whose every frame says which it is."""

import itertools
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import h5py
import numpy as np

from acquisition.accounting import Account, Outcome, Status
from acquisition.files.header import read_header, store_outcome
from acquisition.files.writer import Marker, RecordingWriter
from acquisition.optics import KnownOptics
from acquisition.plan import Extent, Illumination, Segment
from acquisition.ring import Stamp
from app.kind import geometry_of

RELEASED = Path(__file__).parent / "files" / "released"
COLOURS = [("green", 488, 520), ("red", 640, 670), ("blue", 405, 450)]
POINT_PERIOD_S = 1.5
PLANE_DEPTHS_UM = {"ism": [0], "transim": [0, 20, 40, 60, 80, 100]}


@cache
def released_plan(kind):
    with h5py.File(RELEASED / f"{kind}-1.h5") as file:
        return read_header(file, RELEASED, geometry_of).plan


@dataclass(frozen=True)
class Taken:
    """A run on either kind of microscope. Its frame n is filled with n + 1, unless `light` says."""

    kind: str
    times: int = 1
    positions: int = 1
    slices: int = 1
    colours: int = 1
    repeats: int = 1  # frames at each point
    lost: frozenset = frozenset()
    stop: int | None = None  # the frames that were begun
    ending: Status = Status.STOPPED  # if it was
    z_step_um: float = 2.0
    interval_s: float = 0.0
    simulated: bool = True
    account: tuple = ()  # further items of the run's Account
    geometry: tuple = ()  # changes to the geometry

    @property
    def places(self):
        """The (time, position, z, colour, repeat) of each frame that was begun."""
        lengths = (self.times, self.positions, self.slices, self.colours, self.repeats)
        return list(itertools.product(*map(range, lengths)))[: self.stop]

    def time_s(self, frame):
        point, repeat = divmod(frame, self.repeats)
        return POINT_PERIOD_S * point + repeat * released_plan(self.kind).frame_period_s

    def z_um(self, position, z):
        return 7.0 * position - 2 + self.z_step_um * z

    def segments(self):
        points = itertools.product(
            *map(range, (self.times, self.positions, self.slices, self.colours))
        )
        return [
            Segment(
                frames=self.repeats,
                time_point=time,
                position=position,
                z_slice=z,
                colour=colour,
                z_um=self.z_um(position, z),
                stage_um=(100.0 * position + 3, -5.0),
                light=True,
                due_s=time * self.interval_s,
            )
            for time, position, z, colour in points
        ]

    def plan(self):
        base = released_plan(self.kind)
        segments = self.segments()
        shape = (self.times, self.positions, self.slices, self.colours)
        colours = [
            Illumination(
                name=name,
                optics=KnownOptics(excitation_nm=laser, emission_nm=band).laid_over(base.optics),
                laser_mw=1,
            )
            for name, laser, band in COLOURS[: self.colours]
        ]
        changes = {
            "point": segments[0],
            "extent": Extent(points=len(segments), shape=shape, interval_s=self.interval_s),
            "colours": tuple(colours),
            "optics": colours[0].optics,
            "simulated": self.simulated,
            "rig": base.rig | {"objective": "40x <water> & é"},
            "geometry": base.geometry.model_copy(update=dict(self.geometry)),
        }
        return base.model_copy(update=changes)

    def write(self, path, light=lambda frame, shape: np.full(shape, frame + 1)):
        plan, begun = self.plan(), len(self.places)
        writer = RecordingWriter(path, plan, self.segments())
        writer.mark(Marker(0, 0.25, "drug, 5 µM"))
        blocks, streams = plan.geometry.blocks_per_frame, plan.geometry.streams
        for frame, (number, stream) in itertools.product(range(begun), enumerate(streams)):
            # Only one of the cameras lacks a lost frame.
            if frame in self.lost and frame % len(streams) == number:
                continue
            for block in range(frame * blocks, (frame + 1) * blocks):
                values = np.ascontiguousarray(light(frame, stream.block_shape), np.uint16)
                stamp = Stamp(0, block, 0.0, self.time_s(frame), frame // self.repeats)
                writer.append(stream.name, stamp, values, hurry=False)
        status = Status.INCOMPLETE if self.lost else Status.COMPLETE
        if begun < plan.frames:
            status = self.ending
        account = Account(clocked=begun * blocks, **dict(self.account))
        # As after a crash, so that nothing is tidied away. The status is then set from outside.
        writer.commit(account)
        writer._transaction.close()
        with h5py.File(path, "r+") as file:
            store_outcome(file, plan, Outcome(status, account=account))
        return path
