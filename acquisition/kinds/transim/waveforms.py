"""The voltages of one TranSIM volume and of the ramps around a run, checked against limits."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicHermiteSpline

from acquisition.errors import SettingsError
from acquisition.kinds.transim.rig import Galvo, TransimRig, TransimSettings
from drivers.camera import CameraSetup
from drivers.daq import Waveforms

_MARGIN_LINES = 4  # for the jitter between the camera's clock and the card's
_SHORTEST_FLYBACK_SAMPLES = 8
_PIEZO_SETTLE_S = 0.02  # with an objective on it
_GALVO_SETTLE_S = 0.002


def volume_waveforms(
    rig: TransimRig,
    settings: TransimSettings,
    cameras: Mapping[str, CameraSetup],
    sample_rate_hz: float,
) -> Waveforms:
    """One period, starting with the trigger and ending with every line low.

    It opens the gates of both colours that are to alternate, and is not played before they do.
    """
    samples = _period_samples(settings, cameras, sample_rate_hz)
    times_s = np.arange(samples) / sample_rate_hz
    period_s = samples / sample_rate_hz

    galvos = rig.tuned_galvos(settings)

    def sweep_v(
        channel: str, camera: CameraSetup, centre_um: float = 0, stretch: float = 1
    ) -> NDArray[np.float64]:
        galvo = galvos[channel]
        ahead_s = galvo.lag_us * 1e-6 + galvo.phase_deg / 360 * period_s
        span_um = galvo.amplitude * stretch * camera.rows * rig.planes.pixel_um
        place = _sweep(times_s + ahead_s, period_s, camera, galvo)
        return galvo.offset_v + (centre_um + galvo.shift_um + place * span_um) / galvo.um_per_volt

    leader = cameras[rig.cameras[0].name]
    scan = rig.scan_galvo.channel
    analog_v = {scan: sweep_v(scan, leader, settings.pan_y_um, settings.row_stretch)}
    if piezo := rig.piezo:
        focus_v = piezo.offset_v + (settings.focus_um or 0.0) / piezo.um_per_volt
        analog_v[piezo.channel] = np.full(samples, focus_v)
    for camera in rig.cameras:
        channel = camera.rescan_galvo.channel
        analog_v[channel] = sweep_v(channel, cameras[camera.name])

    first_s = _line_enters_s(leader)
    gate = (times_s >= first_s - 1 / sample_rate_hz) & (times_s <= first_s + leader.sweep_s)
    gate[-1] = False
    digital = {camera.trigger_line: times_s < period_s / 2 for camera in rig.cameras}
    digital |= {line: np.zeros(samples, bool) for line in rig.gate_lines.values()}
    for turn in settings.turns():
        if turn.power_mw > 0:
            digital[rig.gate_lines[rig.laser_for(turn)]] = gate
    waveforms = Waveforms(sample_rate_hz, analog_v, digital)
    check_limits(waveforms, rig)
    return waveforms


def ramp_waveforms(
    rig: TransimRig,
    start_v: Mapping[str, float],
    end_v: Mapping[str, float],
    sample_rate_hz: float,
) -> Waveforms:
    """A smooth, dark move of every actuator at half its slew limit, then time to settle."""
    duration_ms = max(
        # A half cosine's steepest slope is pi / 2 times its mean.
        math.pi * abs(end_v[a.channel] - start_v[a.channel]) / a.max_slew_v_per_ms
        for a in rig.actuators.values()
    )
    moving = max(2, math.ceil(duration_ms * 1e-3 * sample_rate_hz))
    piezo_moves = rig.piezo and not math.isclose(
        start_v[rig.piezo.channel], end_v[rig.piezo.channel], abs_tol=1e-4
    )
    settle_s = _PIEZO_SETTLE_S if piezo_moves else _GALVO_SETTLE_S
    steps = np.arange(moving + math.ceil(settle_s * sample_rate_hz))
    done = (1 - np.cos(math.pi * np.minimum(steps / moving, 1))) / 2
    analog_v = {name: start_v[name] * (1 - done) + end_v[name] * done for name in end_v}
    digital = {line: np.zeros(len(steps), bool) for line in rig.digital_lines}
    return Waveforms(sample_rate_hz, analog_v, digital)


def check_limits(waveforms: Waveforms, rig: TransimRig) -> None:
    """Refuse a repeating waveform that any actuator could not follow. Nothing is clipped."""
    for name, actuator in rig.actuators.items():
        volts = waveforms.analog_v[actuator.channel]
        who = f"the {name} ({actuator.channel})"
        if not (volts.min() >= actuator.min_v and volts.max() <= actuator.max_v):
            raise SettingsError(
                f"{who} would go from {volts.min():.2f} to {volts.max():.2f} V, outside its "
                f"limits of {actuator.min_v:g} to {actuator.max_v:g} V"
            )
        slew = abs(volts - np.roll(volts, 1)).max() * waveforms.sample_rate_hz / 1e3
        if slew > actuator.max_slew_v_per_ms:
            raise SettingsError(
                f"{who} would move at {slew:.1f} V/ms, over its limit of "
                f"{actuator.max_slew_v_per_ms:g} V/ms: lower rate_hz or rows"
            )


def exposure_ends_s(camera: CameraSetup) -> float:
    """From the trigger to the end of the last row's exposure."""
    return camera.trigger_delay_s + camera.sweep_s + camera.exposure_s


def fewest_samples(cameras: Mapping[str, CameraSetup], sample_rate_hz: float) -> int:
    """Of the shortest period that the cameras and the galvos can follow."""
    fewest = 0
    for camera in cameras.values():
        busy_s = max(camera.shortest_period_s, exposure_ends_s(camera))
        busy_s += _MARGIN_LINES * camera.line_interval_s
        for_camera = math.ceil(busy_s * sample_rate_hz)
        for_galvos = math.ceil(camera.sweep_s * sample_rate_hz) + _SHORTEST_FLYBACK_SAMPLES
        fewest = max(fewest, for_camera, for_galvos)
    return fewest


def _period_samples(
    settings: TransimSettings, cameras: Mapping[str, CameraSetup], sample_rate_hz: float
) -> int:
    rate_hz = settings.rate_hz
    faster = settings.temporal_compression
    samples = round(sample_rate_hz / rate_hz / faster)
    fewest = fewest_samples(cameras, sample_rate_hz)
    if samples < fewest:
        highest_hz = math.floor(10 * sample_rate_hz / fewest / faster) / 10  # rounded down
        raise SettingsError(
            f"rate_hz = {rate_hz:g} is too fast for {1e3 * fewest / sample_rate_hz:.2f} ms of "
            f"exposure and readout: the highest possible rate is {highest_hz:g} Hz. "
            "Fewer rows or a shorter exposure or line interval allow more"
        )
    return samples


def _line_enters_s(camera: CameraSetup) -> float:
    """The line crosses each row halfway through that row's exposure."""
    return camera.trigger_delay_s + (camera.exposure_s - camera.line_interval_s) / 2


def _sweep(
    times_s: NDArray[np.float64], period_s: float, camera: CameraSetup, galvo: Galvo
) -> NDArray[np.float64]:
    """From -0.5 to 0.5 in step with the shutter, then brake, return and speed up again."""
    sweep_s = camera.sweep_s
    straight_s = sweep_s if galvo.duty_cycle is None else galvo.duty_cycle * period_s
    if straight_s < sweep_s:
        raise SettingsError(
            f"the duty_cycle of the galvo on {galvo.channel} must be at least "
            f"{sweep_s / period_s:.3f}, the share of each period that the readout takes"
        )
    # At low rates the flyback is long, and a long turn would carry the mirror far outside.
    turn_s = galvo.smoothing * min(period_s - straight_s, sweep_s / 2)
    end = straight_s / sweep_s / 2
    turned = (straight_s + turn_s) / sweep_s / 2
    knots_s = [0, straight_s, straight_s + turn_s, period_s - turn_s, period_s]
    places = [-end, end, turned, -turned, -end]
    speeds = np.array([1, 1, 0, 0, 1]) / sweep_s
    since_straight_s = times_s - _line_enters_s(camera) + (straight_s - sweep_s) / 2
    return CubicHermiteSpline(knots_s, places, speeds)(since_straight_s % period_s)
