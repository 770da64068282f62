"""What the drivers of cameras promise."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pytest

from drivers.camera import Camera, CameraRequest
from drivers.contracts.common import PATIENCE_S, Action, expect
from drivers.errors import DeviceError
from drivers.plain_camera import FrameStamp, PlainCamera, PlainCameraRequest

_READ_TIMEOUT_S = 0.05

Stamp = TypeVar("Stamp")


class CameraContract:
    """The tests of a `Camera` with a rolling shutter, which must be able to bin by 2.

    Supply the fixtures `camera`, and `start`, a function that arms it and sends it triggers
    at least 4 ms apart until it is disarmed.
    """

    wanted = CameraRequest(rows=72, columns=120, binning=2, exposure_s=1e-3, line_interval_s=1e-5)

    def test_it_says_what_it_accepted(self, camera: Camera) -> None:
        setup = camera.configure(self.wanted)
        expect("the binning", setup.binning, self.wanted.binning)
        expect("the frames' shape", setup.frame_shape, self.wanted.frame_shape)
        about = pytest.approx(self.wanted.exposure_s, abs=setup.line_interval_s)
        expect("the exposure", setup.exposure_s, about)
        busy_s = setup.exposure_s + setup.sweep_s
        assert setup.shortest_period_s >= busy_s, "its shortest period cannot hold a frame"

    def test_frames_are_numbered_from_each_arming_and_none_is_stale(
        self, camera: Camera, start: Action
    ) -> None:
        for request in (self.wanted, replace(self.wanted, binning=1)):
            shape = camera.configure(request).frame_shape
            start()
            expect("the numbers", read_frames(camera.read_into, shape, 5), [0, 1, 2, 3, 4])
            camera.disarm()
            camera.disarm()

    @pytest.mark.parametrize("change", [{"rows": 100_000}, {"binning": 37}])
    def test_what_it_cannot_do_is_refused(self, camera: Camera, change: dict[str, Any]) -> None:
        with pytest.raises(DeviceError, match=r"(?i)rows|binning"):
            camera.configure(replace(self.wanted, **change))


class PlainCameraContract:
    """The tests of a `PlainCamera`.

    Supply the fixture `camera`. For one that is triggered, also set `wanted` to say so, and
    supply `start`, a function that arms it and sends it triggers until it is disarmed.
    """

    wanted = PlainCameraRequest(exposure_s=0.005)
    tolerance_s = 0.05  # of a frame's time

    @pytest.fixture
    def start(self, camera: PlainCamera) -> Action:
        return camera.arm

    def test_it_says_what_it_accepted(self, camera: PlainCamera, start: Action) -> None:
        setup = camera.configure(self.wanted)
        expect("the binning", setup.binning, self.wanted.binning)
        expect("the exposure", setup.exposure_s, pytest.approx(self.wanted.exposure_s, rel=0.1))
        assert setup.shortest_period_s >= setup.exposure_s, "its period is below its exposure"
        frame = np.zeros(setup.frame_shape, np.uint16)
        start()
        assert camera.read_into(frame, PATIENCE_S), "no frame came"
        assert frame.max() <= setup.full_scale, "a pixel is above its full scale"

    def test_frames_are_numbered_from_each_arming_and_none_is_stale(
        self, camera: PlainCamera, start: Action
    ) -> None:
        shape = camera.configure(self.wanted).frame_shape
        for _ in range(2):
            began_s = time.perf_counter()
            start()
            stamps = read_frames(camera.read_into, shape, 5)
            expect("the numbers", [stamp.number for stamp in stamps], [0, 1, 2, 3, 4])
            self._check_times(stamps, began_s)
            time.sleep(2 * self.tolerance_s)  # it takes frames that are never read
            camera.disarm()
            camera.disarm()
            time.sleep(2 * self.tolerance_s)

    def test_a_frame_that_is_read_late_keeps_its_time(
        self, camera: PlainCamera, start: Action
    ) -> None:
        shape = camera.configure(self.wanted).frame_shape
        start()
        read_frames(camera.read_into, shape, 1)
        time.sleep(10 * self.tolerance_s)
        asked_s = time.perf_counter()
        (stamp,) = read_frames(camera.read_into, shape, 1)
        assert stamp.started_s < asked_s - self.tolerance_s, "it is timed by when it was read"

    @pytest.mark.parametrize("change", [{"rows": 100_000}, {"binning": 37}])
    def test_what_it_cannot_do_is_refused(
        self, camera: PlainCamera, change: dict[str, Any]
    ) -> None:
        with pytest.raises(DeviceError, match=r"(?i)rows|binning"):
            camera.configure(replace(self.wanted, **change))

    def _check_times(self, stamps: list[FrameStamp], began_s: float) -> None:
        times_s = [stamp.started_s for stamp in stamps]
        assert times_s == sorted(times_s), f"the frames' times go backwards: {times_s}"
        assert times_s[0] > began_s - self.tolerance_s, "a frame is from before the arming"
        assert times_s[-1] < time.perf_counter(), "a frame's time is in the future"


def read_frames(
    read_into: Callable[[Any, float], Stamp | None], shape: tuple[int, int], count: int
) -> list[Stamp]:
    """What a camera's `read_into` returns for its next frames, none of which may be empty."""
    stamps: list[Stamp] = []
    deadline_s = time.monotonic() + PATIENCE_S
    while len(stamps) < count:
        assert time.monotonic() < deadline_s, f"only {len(stamps)} of {count} frames came"
        frame = np.zeros(shape, np.uint16)
        stamp = read_into(frame, _READ_TIMEOUT_S)
        if stamp is not None:
            assert frame.any(), "a frame was left empty"
            stamps.append(stamp)
    return stamps
