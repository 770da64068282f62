"""One period of the waveforms, laid out against the camera's rolling shutter for plotting."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from acquisition.kinds.transim.rig import TransimRig
from drivers.camera import CameraSetup
from drivers.daq import Waveforms

_MOST_POINTS = 1000


@dataclass(frozen=True)
class WaveformChart:
    """The curves of one period, thinned out for drawing."""

    times_ms: NDArray[np.float64]
    volts: dict[str, NDArray[np.float64]]  # by actuator, and the laser's gate as 0 or 1
    line_rows: dict[str, NDArray[np.float64]]  # where each camera's rescan should put the line
    opens_ms: tuple[float, float]  # the first row, and the last
    exposure_ms: float
    rows: int


def chart_of(rig: TransimRig, waveforms: Waveforms, camera: CameraSetup) -> WaveformChart:
    shown = np.arange(0, waveforms.samples, waveforms.samples // _MOST_POINTS + 1)
    volts = {name: waveforms.analog_v[a.channel][shown] for name, a in rig.actuators.items()}
    gates = [waveforms.digital[line][shown] for line in rig.gate_lines.values()]
    line_rows = {}
    for device in rig.cameras:
        galvo = device.rescan_galvo
        lag = round(galvo.lag_us * 1e-6 * waveforms.sample_rate_hz)
        place_v = np.roll(waveforms.analog_v[galvo.channel], lag)[shown] - galvo.offset_v
        line_rows[device.name] = place_v * galvo.um_per_volt / rig.planes.pixel_um + camera.rows / 2
    return WaveformChart(
        times_ms=shown * 1e3 / waveforms.sample_rate_hz,
        volts=volts | {"laser gate": np.max(gates, axis=0).astype(float)},
        line_rows=line_rows,
        opens_ms=(1e3 * camera.trigger_delay_s, 1e3 * (camera.trigger_delay_s + camera.sweep_s)),
        exposure_ms=1e3 * camera.exposure_s,
        rows=camera.rows,
    )
