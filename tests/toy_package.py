"""A tiny kind of microscope and some live analyses, as another package would add them."""

import os
import time
from functools import partial
from importlib import invalidate_caches
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from acquisition.errors import FileError
from acquisition.files.camera_layout import CameraLayout
from acquisition.geometry import Geometry, Stream
from acquisition.microscope import Arrival, Microscope
from acquisition.preview import CameraPreview
from acquisition.rig import Rig
from acquisition.settings import Settings
from acquisition.validation import Checked, OneOf
from app import registry
from app.analysis import Curve, LiveAnalysis, Result
from app.kind import Kind
from app.live.camera_view import CAMERA_VIEW
from app.registry import Lazy
from app.rigs.simulated import Simulator

FULL_SCALE = 4095
ENTRY_POINTS = """
[photonloom.kinds]
toy = tests.toy_package:TOY

[photonloom.analyses]
counter = tests.toy_package:COUNTER
trouble = tests.toy_package:TROUBLE
only-ism = tests.toy_package:ONLY_ISM
missing = tests.toy_package:THERE_IS_NONE
"""


def install(folder, monkeypatch):
    """For this process and those that it spawns. Returns the folder for a command's path."""
    (details := folder / "toy-1.0.dist-info").mkdir()
    (details / "METADATA").write_text("Metadata-Version: 2.1\nName: toy\nVersion: 1.0\n")
    (details / "entry_points.txt").write_text(ENTRY_POINTS)
    monkeypatch.syspath_prepend(folder)
    invalidate_caches()
    monkeypatch.setattr(registry, "_entry_points", registry._entry_points.__wrapped__)
    return folder


def write_rig(path, *cameras, more=""):
    """Each camera is (name, rows, columns, rate_hz, pixel_um), with None for a shared trigger."""
    text = 'format_version = 1\nmicroscope = "toy"\n'
    for name, rows, columns, rate_hz, pixel_um in cameras:
        text += f'[[cameras]]\nname = "{name}"\nshape = [{rows}, {columns}]\n'
        if rate_hz:
            text += f"own_rate_hz = {rate_hz}\n"
        if pixel_um:
            text += f"pixel_um = {pixel_um}\n"
    path.write_text(text + more)
    return str(path)


class ToyCamera(Checked):
    name: str
    shape: tuple[int, int]
    own_rate_hz: float | None = None
    pixel_um: float | None = None


class ToySettings(Settings):
    rate_hz: float = 100.0
    rows: int | None = None
    readout: Annotated[str, OneOf(("slow", "fast"))] = "fast"
    cooled: bool = True
    by_camera: dict[str, int] = Field({})


class ToyRig(Rig):
    cameras: tuple[ToyCamera, ...]
    settings: ToySettings = ToySettings()


class ToyGeometry(Geometry):
    microscope: Literal["toy"] = "toy"
    cameras: tuple[ToyCamera, ...]

    @property
    def streams(self):
        return tuple(
            Stream(name=each.name, block_shape=each.shape, free_running=bool(each.own_rate_hz))
            for each in self.cameras
        )

    def describe(self):
        return f"{self.cameras[0].shape[0]} rows"

    def layout(self, plan):
        return CameraLayout(plan, dict.fromkeys(each.name for each in self.cameras))

    def read(self, file, path, header):
        raise FileError(f"{path} is a toy's")


class ToySource:
    """Its pictures are ramps with one saturated pixel, and their number in the first."""

    def __init__(self, camera, rate_hz, sequencer):
        self.streams = (camera.name,)
        self._rate_hz = camera.own_rate_hz or rate_hz
        self._sequencer = sequencer
        self._picture = np.indices(camera.shape).sum(axis=0) % 1000
        self._picture[5, 7] = FULL_SCALE
        self._sent = 0

    def arm(self):
        self._sent = 0

    disarm = arm

    def taken(self):
        taken = int(self._sequencer.elapsed_s() * self._rate_hz)
        return min(taken, self._sequencer.plan.frames or taken)

    def read(self, lend, timeout_s):
        if self._sent >= self.taken():
            time.sleep(0.002)
            return None
        slot = lend(self.streams[0])
        slot[:] = self._picture
        slot[0, 0] = self._sent % FULL_SCALE
        self._sent += 1
        return Arrival(self.streams[0], self._sent - 1)


class ToySequencer:
    lit_lasers = ()
    chart = None
    dark_frames = None

    def __init__(self, plan, rate_hz):
        self.plan = plan
        self.sources = [ToySource(camera, rate_hz, self) for camera in plan.geometry.cameras]
        self._started_s = self._stopped_s = None

    def elapsed_s(self):
        if self._started_s is None:
            return 0
        return (self._stopped_s or time.perf_counter()) - self._started_s

    def start_clock(self):
        self._started_s = time.perf_counter()

    def stop_clock(self):
        self._stopped_s = self._stopped_s or time.perf_counter()

    def blocks_clocked(self):
        return min(source.taken() for source in self.sources)

    def approach(self):
        """It has no scanners."""

    park = approach


class ToyMicroscope(Microscope):
    def prepare(self, settings, frames):
        cameras = self.rig.cameras
        if settings.rows:
            shapes = [(settings.rows, camera.shape[1]) for camera in cameras]
            cameras = [
                c.model_copy(update={"shape": s}) for c, s in zip(cameras, shapes, strict=True)
            ]
        geometry = ToyGeometry(cameras=cameras)
        period_s = 1 / settings.rate_hz
        plan = self.plan_point(
            settings, frames, geometry, frame_period_s=period_s, laser_mw=0, compress=False
        )
        return ToySequencer(plan, settings.rate_hz)


def assemble(rig, devices):
    return ToyMicroscope(rig, devices.lasers, devices.accessories)


class ToySimulator(Simulator):
    def detector(self, device):
        raise AssertionError("its cameras are no devices")

    def possible_faults(self):
        return ()


class ToyPreview(CameraPreview):
    def pixel_size_um(self, camera):
        (size_um,) = (each.pixel_um for each in self.plan.geometry.cameras if each.name == camera)
        return (size_um, size_um) if size_um else None

    def full_scale(self, camera):
        return FULL_SCALE


TOY = Kind(
    name="toy",
    rig=ToyRig,
    geometry=ToyGeometry,
    rig_files=Path(__file__).with_name("toy_rigs"),
    assemble=Lazy("tests.toy_package:assemble"),
    simulator=Lazy("tests.toy_package:ToySimulator"),
    self_test=Lazy("tests.toy_package:there_is_none"),
    preview=Lazy("tests.toy_package:ToyPreview"),
    analyses=(CAMERA_VIEW,),
)


class CounterOptions(Checked):
    gain: float = 1.0


def count_frames(options):
    numbers = []

    def analyse(frame):
        numbers.append(frame.number)
        return Result(
            images={"scaled": options.gain * frame.image},
            curves={"numbers": Curve(numbers, x_label="frames seen")},
            values={"sum": options.gain * sum(numbers)},
            remarks=f"<b>{frame.source}</b>",
        )

    return analyse


class TroubleOptions(Checked):
    how: Annotated[str, OneOf(("raise", "hang", "exit", "nonsense"))] = "raise"


def make_trouble(how, frame):
    if how == "hang":
        time.sleep(600)
    elif how == "exit":
        os._exit(1)
    elif how == "nonsense":
        return Result(images={"line": np.arange(3)})
    raise ValueError(f"no good at frame {frame.number}")


COUNTER = LiveAnalysis(
    name="counter", title="Counter", options=CounterOptions, every_frame=True, start=count_frames
)
TROUBLE = LiveAnalysis(
    name="trouble",
    title="Trouble",
    options=TroubleOptions,
    start=lambda options: partial(make_trouble, options.how),
)
ONLY_ISM = LiveAnalysis(name="only-ism", title="Only ISM", kinds=("ism",), start=count_frames)
