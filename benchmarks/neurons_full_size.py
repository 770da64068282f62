"""The CPU time and memory of `traces` on a moving recording of 6 x 920 x 682 at 100 Hz.

python -m benchmarks.neurons_full_size [SECONDS] [--folder PATH] [--keep FILE.h5]

Each recorded second takes 754 MB of the disk. The recording is deleted afterwards, unless --keep
names it, and a kept one of the same length is used again. CPU times need Linux or macOS.
"""

import argparse
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import photonloom
from acquisition.accounting import Account, Outcome, Status
from acquisition.files.writer import RecordingWriter
from acquisition.ring import Stamp, aligned_blocks
from app.rigs.devices import open_microscope
from app.rigs.files import load_rig
from benchmarks.measuring import children_cpu_s, run_measured
from benchmarks.neuron_scores import Neurons, Truth, score
from simulators.calcium import CalciumMovie, Camera, Scene

RIG = "sim-transim-full"
RATE_HZ = 100


def scene_of(seconds: float) -> Scene:
    """1,000 active cells of 6 µm, and 200 silent ones."""
    return Scene(
        shape=(920, 682),
        planes=6,
        frames=round(seconds * RATE_HZ),
        rate_hz=RATE_HZ,
        cells=1200,
        silent_share=1 / 6,
        diameter_px=15,
        nuclear_share=0.5,
        bursts_hz=0.2,
        photons=30,
        bleaching=0.05,
        detector=Camera(quick=True),
        motion_px=3,
        deformation_px=1.5,
    )


def record(path: Path, movie: CalciumMovie) -> None:
    """Write the movie as the simulated TranSIM would, with three planes on each camera."""
    scene = movie.scene
    with open_microscope(load_rig(RIG)) as microscope:
        plan = microscope.prepare(microscope.rig.settings, scene.frames).plan
    assert plan.geometry.volume_shape == (scene.planes, *scene.shape)
    names = [stream.name for stream in plan.geometry.streams]
    blocks = dict(zip(names, aligned_blocks(len(names), plan.geometry.frame_shape), strict=True))
    for block in blocks.values():
        block[:] = scene.detector.offset
    views = plan.geometry.split(blocks)
    recording = RecordingWriter(path, plan)
    with ThreadPoolExecutor(2) as threads:
        for number, time_s in enumerate(movie.times_s):
            frames = threads.map(partial(movie.frame, number), range(scene.planes))
            for view, frame in zip(views, frames, strict=True):
                view[:] = frame
            stamp = Stamp(number, number, arrival_s=time_s, time_s=time_s)
            for name, block in blocks.items():
                recording.append(name, stamp, block, hurry=False)
            if recording.commit_due:
                recording.commit(Account())
    account = Account(clocked=scene.frames, delivered=scene.frames)
    recording.finish(Outcome(Status.COMPLETE, account=account))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=10)
    parser.add_argument("--folder", help="for the result, and the recording if it is not kept")
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    began_s = time.monotonic()
    movie = CalciumMovie(scene_of(arguments.seconds))
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        path, result = arguments.keep or Path(folder, "recording.h5"), Path(folder, "traces.h5")
        if not path.exists():
            record(path, movie)
            print(f"made {path.stat().st_size / 1e9:.1f} GB in {time.monotonic() - began_s:.0f} s")
        elif photonloom.info(path)["frames"] != movie.scene.frames:
            parser.error(f"{path} does not last {arguments.seconds:g} s")
        before_s = children_cpu_s()
        wall_s, peak_gb = run_measured("traces", path, "-o", result)
        cpu_s = children_cpu_s() - before_s
        found = Neurons.from_result(result)
    print(
        f"{cpu_s / arguments.seconds:.2f} CPU s for each recorded second",
        f"({cpu_s:.1f} in all, and {wall_s:.1f} s by the clock), {peak_gb:.2f} GB at most",
    )
    truth = Truth.of(movie)
    print(f"{len(found.planes)} neurons for {len(truth.dff)} active cells: {score(found, truth)}")


if __name__ == "__main__":
    main()
