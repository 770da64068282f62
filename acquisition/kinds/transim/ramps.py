"""Moving the DAQ's galvos and piezo in the dark, outside a run's repeating waveform."""

import time
from collections.abc import Mapping

from acquisition.errors import AcquisitionError
from acquisition.kinds.transim.rig import Actuator, TransimRig
from acquisition.kinds.transim.waveforms import ramp_waveforms
from drivers.analog import driven_position_um
from drivers.daq import WaveformOutput
from drivers.waiting import wait_for

_RAMP_GRACE_S = 2.0


def ramp_to(daq: WaveformOutput, rig: TransimRig, targets_v: Mapping[str, float]) -> None:
    """Move the actuators on those channels. The others stay where they are."""
    start_v = {each.channel: daq.held_v(each.channel) for each in rig.actuators.values()}
    sample_rate_hz = daq.accepted_rate_hz(rig.daq.sample_rate_hz)
    ramp = ramp_waveforms(rig, start_v, {**start_v, **targets_v}, sample_rate_hz)
    daq.load(ramp, repeats=1)
    try:
        daq.start()
        time.sleep(ramp.samples / sample_rate_hz)
        if not wait_for(lambda: daq.samples_played() >= ramp.samples, _RAMP_GRACE_S):
            raise AcquisitionError("the DAQ did not finish moving the scanners in time")
    finally:
        daq.stop()


class DaqPiezo:
    """The focus of a rig whose piezo is on the DAQ. It moves only while the clock is stopped."""

    def __init__(self, daq: WaveformOutput, rig: TransimRig, piezo: Actuator) -> None:
        self._daq = daq
        self._rig = rig
        self._piezo = piezo
        self.description = f"piezo on {piezo.channel}"
        ends_um = [
            (end_v - piezo.offset_v) * piezo.um_per_volt for end_v in (piezo.min_v, piezo.max_v)
        ]
        self.travel_um = (min(ends_um), max(ends_um))
        self._z_um = driven_position_um(
            daq.held_v(piezo.channel), piezo.offset_v, piezo.um_per_volt, self.travel_um
        )

    def position_um(self) -> float | None:
        return self._z_um

    def move_to(self, z_um: float) -> None:
        if z_um != self._z_um:
            volts = self._piezo.offset_v + z_um / self._piezo.um_per_volt
            ramp_to(self._daq, self._rig, {self._piezo.channel: volts})
            self._z_um = z_um

    def close(self) -> None:
        """The output keeps its level, so the sample stays in focus."""
