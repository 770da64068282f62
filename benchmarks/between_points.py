"""The time that passes between points, and the memory of a long run.

python -m benchmarks.between_points [POINTS]

The simulated devices move at once, but their time to render a new field is counted as ours.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import h5py
import mm_test_adapters
import numpy as np
import psutil

import photonloom
from acquisition.progress import Progress

SMALL: dict[str, dict[str, float]] = {
    "sim-ism": {"pixels_y": 8, "pixels_x": 12, "dwell_us": 20},
    "sim-cameras": {"rows": 32, "columns": 48, "exposure_ms": 1, "rate_hz": 200},
    "sim-transim": {"rows": 16, "binning": 4, "rate_hz": 200},
}
EXPERIMENTS: dict[str, dict[str, float]] = {
    "time points": {"time_points": 200},
    "tiles": {"tiles_x": 20, "tiles_y": 10},
    "slices": {"z_slices": 200, "z_step_um": 0.02},
}
DEMO_RIG = """
format_version = 1
microscope = "cameras"
name = "demo"

[[cameras]]
name = "camera"
driver = "micromanager"
adapter = "DemoCamera"
device = "DCam"
"""


def steps_ms(path: Path) -> np.ndarray:
    """From the start of each point to that of the next."""
    with h5py.File(path) as file:
        return 1e3 * np.diff(file["photonloom/points"]["start_s"])


def gaps_ms(path: Path) -> np.ndarray:
    """From the end of each point's frame to the start of the next."""
    return steps_ms(path) - 1e3 * photonloom.info(path)["frame_period_s"]


def between_points(folder: Path) -> None:
    for rig, small in SMALL.items():
        for name, experiment in EXPERIMENTS.items():
            if (rig, name) == ("sim-transim", "tiles"):
                continue  # its planes share a field only at sizes that take long to simulate
            path = folder / f"{rig} {name}.h5"
            outcome = photonloom.record(rig, path, frames=1, settings=small | experiment)
            median, high = np.percentile(gaps_ms(path), [50, 95])
            print(f"{rig}, {name}: {outcome.status}, {median:.1f} ms, 95 % within {high:.1f} ms")


def scripted(folder: Path, takes: int = 100) -> None:
    path = folder / "scripted.h5"
    with photonloom.open_rig("sim-ism") as rig, rig.recording(path) as recording:
        for number in range(takes):
            recording.take("cell", stage_x_um=0.01 * number, **SMALL["sim-ism"])
    print(f"sim-ism, chosen by a script: {np.median(gaps_ms(path)):.1f} ms")


def beside_the_peer(folder: Path, points: int = 500) -> None:
    """From one point to the next on Micro-Manager's demo camera, with its 1 ms of exposure."""
    os.environ["MICROMANAGER_PATH"] = str(mm_test_adapters.device_adapter_path())
    import useq
    from pymmcore_plus import CMMCorePlus

    core = CMMCorePlus()
    core.loadDevice("Camera", "DemoCamera", "DCam")
    core.initializeAllDevices()
    core.setCameraDevice("Camera")
    core.definePixelSizeConfig("usual", "Camera", "Binning", "1")
    core.setPixelSizeUm("usual", 1.0)
    core.setROI(0, 0, 48, 32)
    core.setExposure(1)
    core.setAutoShutter(False)
    core.mda.engine.use_hardware_sequencing = False
    times_s: list[float] = []
    core.mda.events.frameReady.connect(lambda *frame: times_s.append(time.perf_counter()))
    lapse = useq.MDASequence(time_plan={"interval": 0, "loops": points})
    core.mda.run(lapse, output=folder / "peer.ome.tif")
    core.unloadAllDevices()

    (folder / "demo.toml").write_text(DEMO_RIG, encoding="utf-8")
    settings = {"rows": 32, "columns": 48, "exposure_ms": 1, "time_points": points}
    photonloom.record(folder / "demo.toml", folder / "demo.h5", frames=1, settings=settings)
    ours_ms, peer_ms = np.median(steps_ms(folder / "demo.h5")), 1e3 * np.median(np.diff(times_s))
    print(f"demo camera, a whole point: {ours_ms:.1f} ms, and in pymmcore-plus {peer_ms:.1f} ms")


def long_run(folder: Path, points: int) -> None:
    path = folder / "long.h5"
    settings = SMALL["sim-ism"] | {"time_points": points // 20, "tiles_x": 4, "z_slices": 5}
    resident_mb: dict[int, float] = {}

    def note(progress: Progress) -> None:
        resident_mb[10 * progress.frames // points] = psutil.Process().memory_info().rss / 1e6

    outcome = photonloom.record("sim-ism", path, frames=1, settings=settings, on_progress=note)
    gaps = gaps_ms(path)
    first, last = (np.median(part) for part in (gaps[: points // 10], gaps[-points // 10 :]))
    began_s = time.perf_counter()
    photonloom.info(path)
    print(f"{points} points: {outcome.status}, opened in {time.perf_counter() - began_s:.2f} s")
    print(f"  between points: {first:.1f} ms in the first tenth, and {last:.1f} ms in the last")
    print("  MB after each tenth:", *(round(mb) for mb in resident_mb.values()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        between_points(Path(scratch))
        scripted(Path(scratch))
        long_run(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 20_000)
        beside_the_peer(Path(scratch))  # last, since its cores' buffers stay in memory
