"""How well the focus and the field are held, on specimens that holding was not tuned on.

python -m benchmarks.holding [FOLDER_OF_STACKS]

Every run drifts by 2 µm on each axis, and every frame is judged against its true place.
"""

import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from scipy import ndimage

import photonloom
from acquisition.plan import Plan
from app.rigs.files import rig_text
from benchmarks.rehearsal import Floats, Rehearsal, Scene, photographed, scanned
from simulators.specimen import Beads, Emitters, ReferenceSheet, Tissue

DRIFT_UM = 2.0
SEED = 78
RUNS = 10
STACKS = ("beads", "chromosomes", "golgi_25_slices", "nuclei_confocal")
SLICE_UM = 1.5  # as which the stacks' slices are played, so that two and a half make a span


def report(title: str, runs: Iterable[Rehearsal], tolerance_um: tuple[float, float]) -> None:
    played = list(runs)
    worst_um = np.array([(each.worst_um[0], each.worst_um[1:].max()) for each in played])
    focus, field = (f"{np.median(each):.0f}, worst {each.max():.0f}" for each in 1e3 * worst_um.T)
    is_held = (worst_um < tolerance_um).all(axis=1)
    is_warned = np.array([bool(each.warnings) for each in played])
    looks = np.mean([each.looks for each in played])
    breaks = np.mean([each.breaks for each in played])
    print(
        f"{title}: {is_held.sum()} of {len(played)} held; largest error of a run (median) in focus "
        f"{focus} nm, in place {field} nm; {looks:.1f} looks, {breaks:.1f} breaks; "
        f"{(~is_held & ~is_warned).sum()} missed in silence, "
        f"{(is_held & is_warned).sum()} warned in vain"
    )


def drifting(
    rig: str,
    scene: Scene,
    runs: int,
    reach_um: Any,
    times: int = 9,
    *,
    is_triggered: bool = False,
    **settings: Any,
) -> Iterator[Rehearsal]:
    """From random places within that reach (z, y, x), and in either direction."""
    rng = np.random.default_rng(SEED)
    for run in range(runs):
        rates = DRIFT_UM / (times - 1) * np.array([(-1) ** run, *rng.choice([-1, 1], 2)])
        start = (rng.uniform(-1, 1, 3) * reach_um).tolist()
        place = dict(zip(("focus_um", "stage_y_um", "stage_x_um"), start, strict=True))
        rehearsal = Rehearsal(rig, scene, rates.__mul__, is_triggered=is_triggered)
        yield rehearsal.play(time_points=times, interval_s=1, **place, **settings)


def scans() -> None:
    places_um = np.random.default_rng(SEED).uniform(-1, 1, (1500, 3)) * (0.5, 24, 24)
    tissue = Tissue(SEED).emitters
    specimens = {
        "tissue": tissue,
        "sheet": ReferenceSheet(SEED, 0).emitters,
        "beads": Beads(tuple(map(tuple, places_um))).emitters,
    }
    flaws: dict[str, Any] = {"pitch_nm": 200, "aberrations_rad": (("spherical", 0.3),)}

    def case(title: str, emitters: Emitters, runs: int, side: int, times: int, **how: Any) -> None:
        scene = scanned(lambda time_s: emitters, **how)
        size = {"pixels_y": side, "pixels_x": side}
        played = drifting("sim-ism", scene, runs, (0.25, 20, 20), times, **size)
        report(f"ISM, {title}, {side} pixels, {times} time points", played, (0.1, 0.08))

    for name, emitters in specimens.items():
        case(name, emitters, RUNS, side=64, times=9)
        case(name, emitters, 4, side=128, times=9)
        case(name, emitters, 2, side=64, times=100)
    case("tissue that fades", tissue, 4, side=96, times=9, light_at=lambda time_s: 0.85**time_s)
    scene = scanned(lambda time_s: tissue)
    played = drifting(
        "sim-ism", scene, RUNS, (0.25, 20, 20), is_triggered=True, pixels_y=96, pixels_x=96
    )
    report("ISM, tissue after a trigger, 96 pixels, 9 time points", played, (0.1, 0.08))
    case("tissue, wrong optics", tissue, 4, side=96, times=9, **flaws)


def cameras(folder: Path | None) -> None:
    for name, specimen in ("neurons", Tissue(SEED)), ("beads", ReferenceSheet(SEED, 0)):
        played = drifting("sim-cameras", photographed(specimen.cells), 4, (1, 100, 100))
        report(f"cameras, {name}", played, (1, 1))
    for name in STACKS if folder else ():
        assert folder
        scene = resampled(tifffile.imread(folder / f"{name}.tif"))
        played = drifting("sim-cameras", scene, 4, (3, 2, 2), rows=64, columns=64)
        report(f"cameras, measured {name}", played, (1, 1))


def resampled(stack: NDArray[Any]) -> Scene:
    """A measured stack (z, y, x) around its brightest slice, with more noise."""
    photons = ndimage.spline_filter(500 * (stack / stack.max()))
    middle = np.array([stack.std(axis=(1, 2)).argmax(), *np.divide(stack.shape[1:], 2)])
    noise = np.random.default_rng(SEED)

    def render(plan: Plan, field_um: Floats, time_s: float) -> dict[str, NDArray[Any]]:
        geometry: Any = plan.geometry
        camera = geometry.cameras[0]
        shape = (1, *camera.frame_shape)
        corner = middle + field_um / (SLICE_UM, *camera.pixel_size_um) - np.array(shape) // 2
        image = ndimage.affine_transform(
            photons, np.eye(3), corner, shape, mode="nearest", prefilter=False
        )
        return {camera.name: 100 + noise.poisson(image[0].clip(0))}

    return render


def in_real_time(name: str, duration_s: float, frames: int, **settings: Any) -> None:
    """A recording with the simulated devices. Its frames' places and times give their errors."""
    rates = np.array([1, -1, 1]) * DRIFT_UM / duration_s
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rig.toml")
        text = rig_text(name).replace("seed = 1", f"seed = {SEED}")
        if "[stage]" not in text:
            text += '\n[stage]\ndriver = "simulated"\n'
        path.write_text(text, encoding="utf-8")
        with photonloom.open_rig(path) as rig:
            bench = rig._microscope.accessories.stage.bench
            began_s = time.perf_counter() - bench.created_s
            bench.drift = lambda age_s: tuple(rates * (age_s - began_s))
            held = {"hold_focus": True, "hold_position": True}
            with rig.run(Path(folder, "a.h5"), frames=frames, **held, **settings) as run:
                fields_um = np.array([(f.z_um, *f.stage_um) - rates * f.time_s for f in run])
    worst_nm = (1e3 * abs(fields_um - fields_um[0]).max(axis=0)).round()
    print(
        f"{name} in real time, {frames} frames, {settings}: largest error (z, y, x) {worst_nm} nm, "
        f"{run.outcome.account.lost} frames lost, {run.outcome.status} {run.outcome.warnings}"
    )


if __name__ == "__main__":
    scans()
    cameras(Path(sys.argv[1]) if sys.argv[1:] else None)
    in_real_time("sim-ism", 8, 1, time_points=9, interval_s=1, pixels_y=96, pixels_x=96)
    in_real_time("sim-transim", 4, 1, time_points=9, interval_s=0.5)
    in_real_time("sim-transim", 12, 600)
    in_real_time("sim-transim-full", np.inf, 600)  # it replays its frames, so nothing drifts
