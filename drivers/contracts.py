"""What every driver of a protocol promises, as tests that a driver's own package can run.

Subclass a contract under a name that pytest collects, and supply the fixtures that it names:

    class TestMyLaser(LaserContract):
        @pytest.fixture
        def laser(self):
            with connect(MyLaser, port="COM3") as laser:
                yield laser

        @pytest.fixture
        def light_mw(self):
            return my_power_meter.read_mw

The tests light and move whatever they are given, so give them a stand-in, or clear the stage.
Pytest explains failed asserts only in test files, so each one here has its own message.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, Protocol, TypeVar

import numpy as np
import pytest
from numpy.typing import NDArray

from drivers.accessories import CardTrigger, FilterWheel, Shutter, TriggerInput, XyStage
from drivers.camera import Camera, CameraRequest
from drivers.connections import Connections
from drivers.daq import EdgeStart, WaveformOutput, Waveforms
from drivers.errors import DeviceError
from drivers.focus import Focus
from drivers.laser import Laser
from drivers.plain_camera import FrameStamp, PlainCamera, PlainCameraRequest
from drivers.signals import Changes, InputWiring, OutputWiring, SignalCard
from drivers.waiting import wait_for

DIGITAL_LINES = ("port0/line2", "port0/line0", "port0/line1")  # a gate, and two triggers
OUTPUTS = {
    "pulses": OutputWiring("pfi12", counter="ctr1"),
    "switch": OutputWiring("pfi1"),
    "level": OutputWiring("dev2/ao0", is_analog=True, safe_level=-1.0, counter="ctr2"),
}
INPUTS = {name: InputWiring(f"ai{n}") for n, name in enumerate(OUTPUTS)}  # each from its output
_PATIENCE_S = 30.0
_READ_TIMEOUT_S = 0.05
_LOGIC_THRESHOLD_V = 1.4

Reading = Callable[[], float]
Action = Callable[[], None]
Stamp = TypeVar("Stamp")


@contextmanager
def connect(driver: Any, /, **keys: Any) -> Iterator[Any]:
    """Open a driver's class from its own keys in a rig file's table, and close it afterwards.

    A DAQ is told that the rig uses `DIGITAL_LINES`.
    """
    options = driver.Options(**keys)
    with ExitStack() as closing:
        device = driver(options, Connections(closing, DIGITAL_LINES))
        closing.callback(device.close)
        yield device


class LaserContract:
    """The tests of a `Laser`.

    Supply the fixtures `laser`, and `light_mw`, a function that says what reaches the sample.
    """

    tolerance = 1e-6  # of a power, as a share of it

    @pytest.fixture
    def power_mw(self, laser: Laser) -> float:
        """The power that is tried: the middle of the range, unless a subclass chooses another."""
        return sum(laser.power_range_mw) / 2

    def test_it_is_lit_only_between_on_and_off(
        self, laser: Laser, light_mw: Reading, power_mw: float
    ) -> None:
        _expect("the light after connecting", light_mw(), 0)
        _expect("the setpoint", laser.set_power_mw(power_mw), self._about(power_mw))
        _expect("the light after setting the power", light_mw(), 0)
        laser.set_emission(True)
        laser.confirm_emission()
        _expect("the light when on", light_mw(), self._about(power_mw))
        laser.set_emission(False)
        _expect("the light when off", light_mw(), 0)

    def test_closing_goes_dark_and_can_be_repeated(
        self, laser: Laser, light_mw: Reading, power_mw: float
    ) -> None:
        laser.set_power_mw(power_mw)
        laser.set_emission(True)
        laser.close()
        laser.close()
        _expect("the light after closing", light_mw(), 0)

    def test_a_power_out_of_range_is_refused_and_changes_nothing(
        self, laser: Laser, light_mw: Reading, power_mw: float
    ) -> None:
        _, highest_mw = laser.power_range_mw
        laser.set_power_mw(power_mw)
        with pytest.raises(DeviceError):
            laser.set_power_mw(1.1 * highest_mw)
        laser.set_emission(True)
        _expect("the light after a refused power", light_mw(), self._about(power_mw))

    def _about(self, power_mw: float) -> Any:
        return pytest.approx(power_mw, rel=self.tolerance)


class FocusContract:
    """The tests of a `Focus`, which go to the low end of its travel.

    Supply the fixtures `focus`, and `true_um`, a function that says where the objective is.
    """

    tolerance_um = 1e-4

    def test_it_has_arrived_when_its_move_returns(self, focus: Focus, true_um: Reading) -> None:
        for z_um in (_within_travel_um(focus, 0.625), _within_travel_um(focus, 0)):
            focus.move_to(z_um)
            _expect("the objective's position", true_um(), self._about(z_um))

    def test_it_says_where_it_is(self, focus: Focus) -> None:
        z_um = _within_travel_um(focus, 0.425)
        focus.move_to(z_um)
        _expect("the position that it reports", focus.position_um(), self._about(z_um))

    def test_it_refuses_to_leave_its_travel(self, focus: Focus, true_um: Reading) -> None:
        z_um = _within_travel_um(focus, 0.53)
        focus.move_to(z_um)
        for share in (-0.005, 1.005):
            with pytest.raises(DeviceError):
                focus.move_to(_within_travel_um(focus, share))
        _expect("the position after a refused move", true_um(), self._about(z_um))

    def _about(self, z_um: float) -> Any:
        return pytest.approx(z_um, abs=self.tolerance_um)


class StageContract:
    """The tests of an `XyStage`. Supply the fixture `stage`."""

    tolerance_um = 0.02

    def test_it_goes_where_it_is_sent(self, stage: XyStage) -> None:
        y_um, x_um = stage.position_um()
        target_um = (y_um + 12, x_um - 30)
        stage.move_to(*target_um)
        about = pytest.approx(target_um, abs=self.tolerance_um)
        _expect("its position as (y, x)", stage.position_um(), about)


class WheelContract:
    """The tests of a `FilterWheel`. Supply the fixture `wheel`."""

    def test_it_selects_only_slots_that_it_has(self, wheel: FilterWheel) -> None:
        for slot in (0, wheel.slots - 1):
            wheel.select(slot)
            with pytest.raises(DeviceError):
                wheel.select(wheel.slots)
            _expect("its slot", wheel.slot(), slot)


class ShutterContract:
    """The tests of a `Shutter`.

    Supply the fixtures `shutter`, and `passes_light`, a function that says whether it is open.
    """

    def test_it_is_closed_at_both_ends_of_its_life(
        self, shutter: Shutter, passes_light: Callable[[], bool]
    ) -> None:
        assert not passes_light(), "it is open after connecting"
        for is_open in (True, False, True):
            shutter.set_open(is_open)
            _expect("whether light passes", passes_light(), is_open)
        shutter.close()
        assert not passes_light(), "it is open after it was disconnected"


class TriggerContract:
    """The tests of a `TriggerInput`.

    Supply the fixtures `trigger`, and `send_pulse`, a function that gives it one short pulse.
    """

    def test_a_pulse_is_remembered_until_the_next_arming(
        self, trigger: TriggerInput, send_pulse: Action
    ) -> None:
        for _ in range(2):
            trigger.arm()
            assert not trigger.has_fired(), "it has fired with no pulse since it was armed"
            send_pulse()
            assert wait_for(trigger.has_fired, _PATIENCE_S), "it missed a pulse"
            assert trigger.has_fired(), "it forgot the pulse once it had been asked"


class DaqContract:
    """The tests of a `WaveformOutput`, which play -1 to 2 V on ao0 and ao2, and `DIGITAL_LINES`.

    Supply the fixture `daq`.
    """

    tolerance_v = 1e-9

    @pytest.fixture
    def played(self) -> Waveforms:
        gate, trigger, _ = DIGITAL_LINES
        samples = 400
        return Waveforms(
            sample_rate_hz=200e3,
            analog_v={"ao2": np.linspace(0, 2, samples), "ao0": np.full(samples, -1.0)},
            digital={gate: np.ones(samples, bool), trigger: np.arange(samples) < 7},
        )

    def test_it_plays_its_repeats_and_holds_the_last_value(
        self, daq: WaveformOutput, played: Waveforms
    ) -> None:
        _play_three_times(daq, played)
        for channel, volts in played.analog_v.items():
            about = pytest.approx(volts[-1], abs=self.tolerance_v)
            _expect(f"the voltage left on {channel}", daq.held_v(channel), about)

    def test_it_plays_digital_lines_alone(self, daq: WaveformOutput, played: Waveforms) -> None:
        for _ in range(2):
            _play_three_times(daq, replace(played, analog_v={}))

    @pytest.mark.parametrize("volts", [1e3, np.nan])
    def test_a_sample_out_of_range_is_refused_by_channel(
        self, daq: WaveformOutput, played: Waveforms, volts: float
    ) -> None:
        played.analog_v["ao2"][-1] = volts
        with pytest.raises(DeviceError, match="ao2"):
            daq.load(played, 1)

    def test_waveforms_that_were_not_stopped_keep_their_outputs(
        self, daq: WaveformOutput, played: Waveforms
    ) -> None:
        daq.load(played, None)
        with pytest.raises(DeviceError):
            daq.load(played, None)


class _StartedCard(WaveformOutput, EdgeStart, Protocol):
    """A DAQ that an edge can start."""


class EdgeStartContract:
    """The tests of an `EdgeStart` and its `CardTrigger`, which play 0 V on ao0 and raise no line.

    Supply the fixtures `daq`, `trigger`, and `send_pulse`, a function that gives one short pulse.
    """

    @pytest.fixture(params=["analog clock", "digital clock"])
    def played(self, request: pytest.FixtureRequest) -> Waveforms:
        analog_v = {"ao0": np.zeros(100)} if request.param == "analog clock" else {}
        return Waveforms(100e3, analog_v, {DIGITAL_LINES[0]: np.zeros(100, bool)})

    def test_each_start_waits_for_an_edge_of_its_own(
        self, daq: _StartedCard, trigger: CardTrigger, send_pulse: Action, played: Waveforms
    ) -> None:
        edges_before = trigger.edges()
        for _ in range(2):
            daq.load(played, 3)
            send_pulse()
            daq.start_on_edge(trigger.terminal)
            time.sleep(0.01)
            _expect("the samples before the edge", daq.samples_played(), 0)
            send_pulse()
            has_played = wait_for(lambda: daq.samples_played() == 3 * played.samples, _PATIENCE_S)
            assert has_played, "the edge did not start it"
            daq.stop()
        _expect("the edges that were counted", trigger.edges() - edges_before, 4)

    def test_a_wait_that_was_stopped_is_forgotten(
        self, daq: _StartedCard, trigger: CardTrigger, played: Waveforms
    ) -> None:
        daq.load(played, None)
        daq.start_on_edge(trigger.terminal)
        daq.stop()
        _play_three_times(daq, played)

    def test_it_knows_its_own_terminals(self, daq: _StartedCard, trigger: CardTrigger) -> None:
        assert daq.has_terminal(trigger.terminal), "it disowns the trigger's terminal"
        assert not daq.has_terminal("/Elsewhere/PFI0"), "it claims another card's terminal"


class _Card(WaveformOutput, SignalCard, Protocol):
    """A DAQ with outputs and inputs."""


class SignalContract:
    """The tests of a `SignalCard`, which play 0 V on ao0 and nothing on `DIGITAL_LINES`.

    Supply the fixture `card`, connected with outputs and inputs like `OUTPUTS` and `INPUTS`, and
    with a cable from each output to the input of its name.
    """

    rate_hz = 100e3  # of both the waveforms and the inputs, so their samples are the same
    tolerance_v = 0.05

    @pytest.fixture(params=["analog clock", "digital clock"])
    def played(self, request: pytest.FixtureRequest) -> Waveforms:
        analog_v = {"ao0": np.zeros(100)} if request.param == "analog clock" else {}
        return Waveforms(self.rate_hz, analog_v, {DIGITAL_LINES[0]: np.zeros(100, bool)})

    @pytest.mark.parametrize(
        "samples", [[0, 4], [1, 250], [0, 4, 8, 12, 130, 777], [55, 199, 640, 1000]]
    )
    def test_each_edge_comes_within_a_sample(
        self, card: _Card, played: Waveforms, samples: list[int]
    ) -> None:
        """The clock ends at sample 1000."""
        pulses = len(samples) // 2
        changes = {
            "pulses": Changes(np.array(samples), np.tile([1.0, 0.0], pulses)),
            "level": Changes(np.array(samples), np.tile([3.0, -1.0], pulses)),
        }
        for _ in range(2):
            levels = self._record(card, played, changes)
            for name in changes:
                is_on = levels[name] > 0.5
                edges = np.flatnonzero(np.diff(is_on, prepend=False)).tolist()
                _expect(f"the edges of '{name}'", edges, pytest.approx(samples, abs=1))

    def test_an_analog_output_steps_through_its_levels(
        self, card: _Card, played: Waveforms
    ) -> None:
        changes = Changes(np.array([100, 200, 300]), np.array([2.0, -4.5, -1.0]))
        found_v = self._record(card, played, {"level": changes})["level"][50:450:100].tolist()
        _expect("its levels", found_v, pytest.approx([-1, 2, -4.5, -1], abs=self.tolerance_v))

    def test_outputs_are_set_on_demand_and_safe_after_a_stop(
        self, card: _Card, played: Waveforms
    ) -> None:
        self._start(card, played, {}, repeats=None)
        asked = {"pulses": 1.0, "switch": 1.0, "level": 2.5}
        for name, level in asked.items():
            card.set_output(name, level)
        time.sleep(0.005)
        self._expect_last(self._levels(card.read_inputs()), asked)
        card.stop()
        self._expect_safe(card, played)

    def test_a_stop_cuts_a_pulse_short(self, card: _Card, played: Waveforms) -> None:
        samples = np.array([10, 10**9])
        changes = {
            "pulses": Changes(samples, np.array([1.0, 0.0])),
            "level": Changes(samples, np.array([3.0, -1.0])),
        }
        self._start(card, played, changes, repeats=None)
        time.sleep(0.005)
        self._expect_last(self._levels(card.read_inputs()), {"pulses": 1.0, "level": 3.0})
        card.stop()
        self._expect_safe(card, played)

    def test_inputs_begin_with_the_clock_and_their_last_samples_outlast_a_stop(
        self, card: _Card, played: Waveforms
    ) -> None:
        card.load(played, None)
        card.load_signals({}, card.accepted_input_rate_hz(self.rate_hz))
        _expect("the samples before the start", card.read_inputs().shape, (len(INPUTS), 0))
        card.start()
        wait_for(lambda: card.samples_played() >= 500, _PATIENCE_S)
        card.stop()
        card.stop()
        volts = card.read_inputs()
        assert volts.shape[1] >= 500, "samples from before the stop are missing"
        _expect("their type", volts.dtype, np.float32)
        _expect("the samples that came twice", card.read_inputs().shape, (len(INPUTS), 0))

    def _start(
        self, card: _Card, played: Waveforms, changes: dict[str, Changes], repeats: int | None
    ) -> None:
        card.load(played, repeats)
        card.load_signals(changes, card.accepted_input_rate_hz(self.rate_hz))
        card.start()

    def _record(
        self, card: _Card, played: Waveforms, changes: dict[str, Changes]
    ) -> dict[str, NDArray[Any]]:
        repeats = 10
        self._start(card, played, changes, repeats)
        early_v = card.read_inputs()
        wait_for(lambda: card.samples_played() >= repeats * played.samples, _PATIENCE_S)
        time.sleep(0.001)  # the inputs go on
        card.stop()
        return self._levels(np.hstack([early_v, card.read_inputs()]))

    def _levels(self, volts: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """By output: volts, or whether a digital one is high."""
        levels = dict(zip(INPUTS, volts, strict=True))
        for name, output in OUTPUTS.items():
            if not output.is_analog:
                levels[name] = levels[name] > _LOGIC_THRESHOLD_V
        return levels

    def _expect_last(self, levels: dict[str, NDArray[Any]], expected: dict[str, float]) -> None:
        for name, level in expected.items():
            about = pytest.approx(level, abs=self.tolerance_v)
            _expect(f"the level of '{name}'", float(levels[name][-1]), about)

    def _expect_safe(self, card: _Card, played: Waveforms) -> None:
        safe = {name: output.safe_level for name, output in OUTPUTS.items()}
        self._expect_last(self._record(card, played, {}), safe)


class CameraContract:
    """The tests of a `Camera` with a rolling shutter, which must be able to bin by 2.

    Supply the fixtures `camera`, and `start`, a function that arms it and sends it triggers
    at least 4 ms apart until it is disarmed.
    """

    wanted = CameraRequest(rows=72, columns=120, binning=2, exposure_s=1e-3, line_interval_s=1e-5)

    def test_it_says_what_it_accepted(self, camera: Camera) -> None:
        setup = camera.configure(self.wanted)
        _expect("the binning", setup.binning, self.wanted.binning)
        _expect("the frames' shape", setup.frame_shape, self.wanted.frame_shape)
        about = pytest.approx(self.wanted.exposure_s, abs=setup.line_interval_s)
        _expect("the exposure", setup.exposure_s, about)
        busy_s = setup.exposure_s + setup.sweep_s
        assert setup.shortest_period_s >= busy_s, "its shortest period cannot hold a frame"

    def test_frames_are_numbered_from_each_arming_and_none_is_stale(
        self, camera: Camera, start: Action
    ) -> None:
        for request in (self.wanted, replace(self.wanted, binning=1)):
            shape = camera.configure(request).frame_shape
            start()
            _expect("the numbers", read_frames(camera.read_into, shape, 5), [0, 1, 2, 3, 4])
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
        _expect("the binning", setup.binning, self.wanted.binning)
        _expect("the exposure", setup.exposure_s, pytest.approx(self.wanted.exposure_s, rel=0.1))
        assert setup.shortest_period_s >= setup.exposure_s, "its period is below its exposure"
        frame = np.zeros(setup.frame_shape, np.uint16)
        start()
        assert camera.read_into(frame, _PATIENCE_S), "no frame came"
        assert frame.max() <= setup.full_scale, "a pixel is above its full scale"

    def test_frames_are_numbered_from_each_arming_and_none_is_stale(
        self, camera: PlainCamera, start: Action
    ) -> None:
        shape = camera.configure(self.wanted).frame_shape
        for _ in range(2):
            began_s = time.perf_counter()
            start()
            stamps = read_frames(camera.read_into, shape, 5)
            _expect("the numbers", [stamp.number for stamp in stamps], [0, 1, 2, 3, 4])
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
    deadline_s = time.monotonic() + _PATIENCE_S
    while len(stamps) < count:
        assert time.monotonic() < deadline_s, f"only {len(stamps)} of {count} frames came"
        frame = np.zeros(shape, np.uint16)
        stamp = read_into(frame, _READ_TIMEOUT_S)
        if stamp is not None:
            assert frame.any(), "a frame was left empty"
            stamps.append(stamp)
    return stamps


def _play_three_times(daq: WaveformOutput, waveforms: Waveforms) -> None:
    total = 3 * waveforms.samples
    daq.load(waveforms, repeats=3)
    _expect("the samples played before the start", daq.samples_played(), 0)
    daq.start()
    wait_for(lambda: daq.samples_played() >= total, _PATIENCE_S)
    _expect("the samples played", daq.samples_played(), total)
    daq.stop()
    daq.stop()


def _within_travel_um(focus: Focus, share: float) -> float:
    low_um, high_um = focus.travel_um
    return low_um + share * (high_um - low_um)


def _expect(what: str, found: object, expected: object) -> None:
    assert found == expected, f"{what}: expected {expected}, but found {found}"
