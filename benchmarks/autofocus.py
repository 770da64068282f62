"""The error of autofocus, and its light, on specimens that it was not tuned on.

python -m benchmarks.autofocus simulated
python -m benchmarks.autofocus measured FOLDER_OF_STACKS
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

import photonloom
from app.live.focus_search import Span
from app.live.open_rig import OpenRig
from app.rigs.files import write_rig
from reconstruction.focusing.scores import Score, detail_power
from reconstruction.sharpness import sharpness
from simulators.bleaching import Bleaching
from tests.focus_replays import replay

PLACES_UM = {"sheet": 2011, "grid": 4007, "bead": 0, "blank": 1000}  # along x
# How far out of focus it starts at most, and a dose that fades the dye during the sweeps.
RIGS = {"sim-ism": (1.3, 60), "sim-cameras": (11, 0.3), "sim-transim": (10, 4)}
TRIALS = 2
# The step in slices, and the channel.
STACKS = {
    "beads.tif": (3, None),
    "chromosomes.tif": (2, None),
    "golgi_25_slices.tif": (2, None),
    "nuclei_confocal.tif": (2, None),
    "dna_confocal_widefield.tif": (2, 1),
}
FAULTS = ("as measured", "noisy", "hot pixels", "fading")


def simulated() -> None:
    rng = np.random.default_rng(21)
    for name, (reach_um, dose) in RIGS.items():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "rig.toml")
            write_rig(name, path, None)
            text = path.read_text(encoding="utf-8")
            text = text.replace("seed = 1", "seed = 77\nbeads_um = [[0, 1.3, -0.9]]")
            path.write_text(text, encoding="utf-8")
            with photonloom.open_rig(path) as rig:
                for specimen, x_um in PLACES_UM.items():
                    truths_um = rng.uniform(-reach_um, reach_um, TRIALS)
                    report(f"{name}, {specimen}", rig, truths_um, stage_x_um=x_um)
                sheet = {"stage_x_um": 1990}
                dim_mw = rig._microscope.rig.settings.laser_mw / 30
                truths_um = rng.uniform(-reach_um, reach_um, TRIALS)
                report(f"{name}, 1/30 of the power", rig, truths_um, laser_mw=dim_mw, **sheet)
                rig._microscope.accessories.stage.bench.bleaching = Bleaching(dose)
                report(f"{name}, bleaching", rig, truths_um[:1], **sheet)


def report(title: str, rig: OpenRig, truths_um: np.ndarray, **settings: float) -> None:
    bench = rig._microscope.accessories.stage.bench
    errors = []
    for truth_um in truths_um:
        bench.jump(z_um=truth_um - bench.drift_um()[0])
        began_s = time.perf_counter()
        found = rig.autofocus(focus_um=0, **settings)
        seconds = time.perf_counter() - began_s
        errors.append("none" if found.focus_um is None else f"{found.focus_um - truth_um:+.3f}")
    print(
        f"{title}: errors {', '.join(errors)} µm; {found.frames} frames, "
        f"the light of {found.light_frames:.1f}, {seconds:.1f} s. {found.message}"
    )


def measured(folder: Path) -> None:
    """No truth is known, so the answers are compared with the slice that `sharpness` picks."""
    rng = np.random.default_rng(21)
    for name, (step, channel) in STACKS.items():
        stack = tifffile.imread(folder / name).astype(np.float32)
        if channel is not None:
            stack = stack[:, channel]
        sharpest = np.argmax([sharpness(image) for image in stack])
        print(f"{name} {stack.shape}: slice {sharpest} is the sharpest")
        for fault in FAULTS:
            starts = (sharpest + rng.uniform(-3, 3, 6) * step).clip(0, len(stack) - 1)
            answers = [focus_in(stack, step, start, fault, rng) for start in starts]
            found = np.array([each for each in answers if each is not None]) - sharpest
            print(f"  {fault}: {len(found)} of {len(starts)} found, at {found.round(1)} from it")


def focus_in(
    stack: np.ndarray, step: int, start: float, fault: str, rng: np.random.Generator
) -> float | None:
    spread = float(stack.std())
    hot = rng.random(stack.shape[1:]) < 1e-3

    def score_at(depth: float, number: int) -> list[Score]:
        below = min(int(depth), len(stack) - 2)
        image = stack[below] + (depth - below) * (stack[below + 1] - stack[below])
        if fault == "noisy":
            image = image + rng.normal(0, spread, image.shape)
        elif fault == "hot pixels":
            image = np.where(hot, 100 * stack.max(), image)
        elif fault == "fading":
            image = image * 0.96**number
        return [detail_power(image)]

    return replay(score_at, step, start, travel=Span(0, len(stack) - 1))[0]


if __name__ == "__main__":
    if sys.argv[1:2] == ["measured"]:
        measured(Path(sys.argv[2]))
    else:
        simulated()
