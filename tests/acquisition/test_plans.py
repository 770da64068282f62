import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acquisition.errors import SettingsError
from acquisition.kinds.transim.waveforms import check_limits, ramp_waveforms
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from tests.support import experiment_on

FULL = load_rig("sim-transim-full")


def prepare(file, **settings):
    with open_microscope(file) as microscope:
        return experiment_on(microscope, settings, 1).first_sequencer


@given(
    rows=st.integers(16, 230).map(lambda n: 4 * n),
    rate_hz=st.floats(2, 90),
    exposure_ms=st.floats(0.01, 0.8),
    pan_y_um=st.floats(-100, 100),
)
def test_the_line_follows_the_shutter_and_the_period_ends_dark(
    rows, rate_hz, exposure_ms, pan_y_um
):
    sequencer = prepare(
        FULL, rows=rows, rate_hz=rate_hz, exposure_ms=exposure_ms, pan_y_um=pan_y_um
    )
    waveforms, camera = sequencer.waveforms, sequencer.plan.geometry.cameras[0]
    row = np.arange(1, rows - 1)
    middle_s = (9 + row) * camera.line_interval_us * 1e-6 + camera.exposure_ms * 1e-3 / 2
    samples = np.arange(waveforms.samples)
    for galvo, centre_um in (
        (FULL.rig.scan_galvo, pan_y_um),
        (FULL.rig.cameras[1].rescan_galvo, 0),
    ):
        commanded = (middle_s - galvo.lag_us * 1e-6) * waveforms.sample_rate_hz
        volts = np.interp(
            commanded, samples, waveforms.analog_v[galvo.channel], period=len(samples)
        )
        expected_um = centre_um + (row + 0.5 - rows / 2) * 6.5 / 16
        np.testing.assert_allclose(volts * galvo.um_per_volt, expected_um, atol=1e-6)
    gate = waveforms.digital[FULL.rig.laser.gate_line]
    assert gate[(middle_s * waveforms.sample_rate_hz).astype(int)].all()
    assert not any(line[-1] for line in waveforms.digital.values())
    assert np.count_nonzero(np.diff(waveforms.digital["port0/line0"], prepend=False)) == 2


@given(st.lists(st.floats(0, 5), min_size=8, max_size=8))
def test_ramps_are_dark_and_within_the_slew_limit(volts):
    channels = [actuator.channel for actuator in FULL.rig.actuators.values()]
    start_v, end_v = (dict(zip(channels, v, strict=True)) for v in (volts[:4], volts[4:]))
    ramp = ramp_waveforms(FULL.rig, start_v, end_v, 200e3)
    for actuator in FULL.rig.actuators.values():
        path = ramp.analog_v[actuator.channel]
        assert (path[0], path[-1]) == (start_v[actuator.channel], end_v[actuator.channel])
        assert abs(np.diff(path)).max() * 200 <= actuator.max_slew_v_per_ms
    assert not any(line.any() for line in ramp.digital.values())


@pytest.mark.parametrize(("rows", "rate_hz"), [(920, 100), (460, 200)])
def test_both_full_modes_make_754_mb_a_second(rows, rate_hz):
    plan = prepare(FULL, rows=rows, rate_hz=rate_hz).plan
    assert plan.bytes_per_frame / plan.frame_period_s == pytest.approx(754e6, rel=1e-3)


def test_early_triggers_are_refused_with_a_rate_that_is_accepted(edited_rig):
    file = load_rig(edited_rig("sim-transim-full", {"per_ms = 12": "per_ms = 99"}))
    settings = {"rows": 460, "exposure_ms": 0.6}
    with pytest.raises(SettingsError, match="highest possible rate") as refusal:
        prepare(file, rate_hz=200, **settings)
    highest_hz = float(re.search(r"is ([\d.]+) Hz", str(refusal.value))[1])
    assert 188 < highest_hz < 192
    assert prepare(file, rate_hz=highest_hz, **settings).plan.frame_period_s > 5.2e-3


@pytest.mark.parametrize(
    ("rig", "settings", "message"),
    [
        ("sim-transim-full", {"pan_y_um": 363}, r"scan galvo \(ao0\) would go from .* to 5\.0"),
        ("sim-transim-full", {"focus_um": -51}, "focus_um = -51 is outside"),
        ("sim-transim-full", {"rate_hz": 106}, "V/ms"),
        ("sim-transim", {"laser_mw": 101}, "laser_mw = 101 is outside"),
        ("sim-ism", {"pan_x_um": 85}, "x mirror would reach 5.21 V"),
        ("sim-ism", {"focus_um": 51}, "travel"),
        ("sim-ism", {"dwell": 5}, "unknown key 'dwell'; did you mean 'dwell_us'"),
        ("sim-ism", {"dwell_us": "nan"}, "dwell_us = 'nan': should be a finite number"),
        ("sim-ism", {"dwell_us": "1,500"}, "dwell_us: '1,500' could mean 1500 or 1.5"),
        ("sim-ism", {"pixels_x": 10**9}, "pixels_x = 1000000000: should be less than"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(rig, settings, message):
    with pytest.raises(SettingsError, match=message):
        prepare(load_rig(rig), **settings)


def test_nan_in_a_waveform_is_refused():
    waveforms = prepare(FULL).waveforms
    waveforms.analog_v["ao2"][7] = np.nan
    with pytest.raises(SettingsError, match=r"rescan galvo of camera2 \(ao2\)"):
        check_limits(waveforms, FULL.rig)


def test_the_plan_holds_what_the_devices_accepted():
    scan = prepare(load_rig("sim-ism"), pixel_nm=10, dwell_us=4.02).plan.geometry
    assert scan.pixel_size_um[1] == pytest.approx(37 * 2**-16 * 17.3)  # 2.3 % short
    assert scan.bin_us == pytest.approx(1.0)
    planes = prepare(FULL, rows=463, line_interval_us=1, exposure_ms=0.1).plan.geometry
    assert planes.frame_shape == (460, 2048)
    assert planes.cameras[0].exposure_ms == pytest.approx(11 * 9.74436e-3)


def test_each_galvo_has_its_own_tuning(edited_rig):
    def sweep_um(tuning):
        rig = edited_rig("sim-transim", {'channel = "ao0"': f'channel = "ao0"\n{tuning}'})
        return 110 * prepare(load_rig(rig)).waveforms.analog_v["ao0"]

    plain = sweep_um("")
    np.testing.assert_allclose(sweep_um("amplitude = 0.5\nshift_um = 7"), plain / 2 + 7, atol=1e-9)
    np.testing.assert_allclose(sweep_um("phase_deg = 9"), np.roll(plain, -100), atol=1e-9)
    assert sweep_um("smoothing = 0.4").max() > plain.max()
    slopes = np.diff(sweep_um("duty_cycle = 0.6"))
    assert np.isclose(slopes, np.diff(plain)[100]).mean() == pytest.approx(0.6, abs=0.01)
    with pytest.raises(SettingsError, match=r"duty_cycle .* at least 0\.251"):
        sweep_um("duty_cycle = 0.2")
