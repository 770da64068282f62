"""Autofocus on the simulated rigs, from a script and from the command line."""

import pickle
import subprocess
import sys

import pytest

import photonloom
from tests.support import ENVIRONMENT, call_command

SHEET = {"stage_x_um": 2000}
QUICK_CAMERAS = {"rows": 64, "columns": 96, "exposure_ms": 2, "rate_hz": 200, "laser_mw": 50}
QUICK_SCAN = {"pixels_x": 16, "pixels_y": 12, "pixel_nm": 150}


def bench_of(rig):
    return rig._microscope.accessories.stage.bench


@pytest.mark.parametrize(
    ("name", "settings", "truth_um", "range_um"),
    [
        ("sim-ism", QUICK_SCAN, 0.25, 0.9),
        ("sim-flim", QUICK_SCAN, -0.25, 0.9),
        ("sim-transim", {"rows": 128, "rate_hz": 200}, 2.2, 8),
    ],
)
def test_the_sheet_is_focused_whatever_else_is_set(name, settings, truth_um, range_um):
    experiment = {"z_slices": 3, "time_points": 4, "colours": "red,green", "wait_for_trigger": True}
    shares = []
    with photonloom.open_rig(name) as rig:
        bench_of(rig).jump(z_um=truth_um)
        found = rig.autofocus(range_um, on_progress=shares.append, **settings | SHEET | experiment)
        assert found.focus_um == pytest.approx(truth_um, abs=range_um / 20)
        left_um = rig._microscope.accessories.positions().focus_um
        assert left_um == pytest.approx(found.focus_um, abs=0.01)
    assert found.frames == len(found.depths_um) == len(found.scores) == 17
    assert max(map(abs, found.depths_um)) <= range_um
    assert shares == sorted(shares) and shares[-1] == 1
    assert pickle.loads(pickle.dumps(found)) == found


def test_the_focus_goes_back_in_the_dark_and_on_cancelling():
    with photonloom.open_rig("sim-cameras") as rig:
        bench = bench_of(rig)
        rig._microscope.accessories.focus.move_to(1.5)
        found = rig.autofocus(5, focus_um=3, **QUICK_CAMERAS | SHEET | {"laser_mw": 0})
        assert found.focus_um is None and "laser_mw is 0" in found.message
        assert bench.focus_um == 1.5

        def cancel_once_moved(share):
            if share > 0:
                raise photonloom.Cancelled

        with pytest.raises(photonloom.Cancelled):
            rig.autofocus(focus_um=3, on_progress=cancel_once_moved, **QUICK_CAMERAS)
        assert bench.focus_um == 1.5 and bench.light_changes[-1][1] == 0

        with pytest.raises(photonloom.SettingsError, match="32 pixels"):
            rig.autofocus(focus_um=3, rows=16)
        assert bench.focus_um == 1.5


def test_the_command_says_the_focus_or_fails():
    def autofocus(**settings):
        words = [f"--set={key}={value}" for key, value in (QUICK_CAMERAS | settings).items()]
        return call_command("autofocus", "sim-cameras", "--range-um", 6, *words)

    done = autofocus(focus_um=2, **SHEET)
    assert done.returncode == 0
    assert float(done.stdout.rpartition("focus_um=")[2]) == pytest.approx(0, abs=0.2)
    blank = autofocus(stage_x_um=1000)
    assert blank.returncode == 1 and "No focus was found" in blank.stderr


def test_it_needs_no_pytorch():
    gauges = ", ".join(f"app.kinds.{kind}.focus_gauge" for kind in ("cameras", "ism", "transim"))
    script = f"import sys, app.live.autofocus, {gauges}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], env=ENVIRONMENT).returncode == 0
