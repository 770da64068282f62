"""`traces` beside suite2p 1.1.0 in one run, and on movies in which there is nothing to find.

python -m benchmarks.neurons PEER_PYTHON [simulated] [nothing] [measured] [--seed N] [--keep FOLDER]

suite2p is GPL, so it runs in its own environment. It is told the diameter, the rate and the decay,
and is scored on all its regions or on its classifier's, whichever is better for each movie.
`traces` gets only the file. With - for PEER_PYTHON it runs alone. CPU times need Linux or macOS.
"""

import argparse
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import tifffile
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.neuron_programs import Run, run_suite2p, run_traces, warm_suite2p
from benchmarks.neuron_scores import Neurons, Score, Truth, correlations, match, score
from simulators.calcium import CROWDED, CalciumMovie, Camera, Scene, Trials
from tests.support import SHARED

NUCLEI = Scene(
    shape=(160, 208),
    frames=1200,
    rate_hz=5,
    cells=330,
    diameter_px=6,
    spacing=0.85,
    nuclear_share=1,
    ensemble_share=0.6,
    bursts_hz=0.04,
    dff_per_spike=0.3,
    rise_s=0.25,
    decay_s=1.8,
    photons=40,
    cell_contrast=1.5,
    detector=Camera(),
    motion_px=1.5,
)
LARGE = Scene(
    shape=(256, 224),
    frames=2100,
    rate_hz=30,
    cells=110,
    diameter_px=15,
    bursts_hz=0.15,
    rise_s=0.02,
    decay_s=0.35,
    photons=3,
    motion_px=3,
)
MIXED = Scene(
    shape=(192, 256),
    frames=1200,
    rate_hz=10,
    trials=Trials(count=12),
    cells=190,
    diameter_px=11,
    nuclear_share=0.4,
    bursts_hz=0.05,
    dff_per_spike=0.4,
    decay_s=1.1,
    photons=25,
    cell_contrast=0.8,
    bleaching=0.35,
    detector=Camera(),
)
SCENES = {
    "crowded": CROWDED,
    "crowded_deforming": replace(CROWDED, deformation_px=2),
    "nuclei": NUCLEI,
    "nuclei_deforming": replace(NUCLEI, deformation_px=1.5),
    "large": LARGE,
    "large_deforming": replace(LARGE, deformation_px=3),
    "trials": MIXED,
    "trials_deforming": replace(MIXED, deformation_px=2),
}
EMPTY_MOVIES = 10
LEAST_CORRELATION = 0.5  # of two programs' traces of one measured cell
# Neither file holds its rate, so these are guesses, and both programs are given the rate.
MEASURED = {
    "calcium_mouse": {"diameter_px": 4, "rate_hz": 8, "decay_s": 1.0, "planes": 1},
    "calcium_zebrafish": {"diameter_px": 4, "rate_hz": 2, "decay_s": 1.5, "planes": 2},
}


def simulated(arguments: argparse.Namespace, folder: Path) -> None:
    rows: dict[str, list[tuple[str, Score, float]]] = {"ours": [], "suite2p": []}
    for name in arguments.movies:
        scene = SCENES[name]
        movie = CalciumMovie(scene, seed=1000 * arguments.seed + list(SCENES).index(name))
        truth = Truth.of(movie)
        path = write_movie(folder / f"{name}.tif", movie.array(), scene)
        np.savez_compressed(path.with_suffix(".npz"), **asdict(truth), **further_truth(movie))
        print(f"{name}: {len(truth.dff)} active cells of {scene.diameter_px:g} pixels")
        ours = run_traces(path, path.with_suffix(".h5"))
        rows["ours"].append((name, own := score(ours.neurons, truth), ours.cpu_s))
        print(f"  ours     {own}, {ours.cpu_s:.1f} CPU s", flush=True)
        if not arguments.peer:
            continue
        told = {key: getattr(scene, key) for key in ("diameter_px", "rate_hz", "decay_s")}
        peer = run_suite2p(arguments.peer, path, **told)
        scores = {
            "all regions": score(peer.neurons, truth),
            "classified": score(peer.neurons.only(peer.accepted), truth),
        }
        better = max(scores, key=lambda choice: scores[choice].f1)
        rows["suite2p"].append((name, scores[better], peer.cpu_s))
        print(f"  suite2p  {scores[better]}, {peer.cpu_s:.1f} CPU s ({better})", flush=True)
    for program, runs in rows.items():
        if runs:
            deforming = [each for name, each, _ in runs if SCENES[name].deformation_px]
            print(
                f"{program}: {sum(cpu_s for *_, cpu_s in runs):.0f} CPU s in all;",
                f"in the deforming movies {sum(each.misses for each in deforming)} missed",
                f"and {sum(each.false_finds for each in deforming)} false",
            )


def nothing(arguments: argparse.Namespace, folder: Path) -> None:
    """Silent cells in moving, active neuropil; and active cells, with the frames in any order."""
    scenes = list(SCENES.values())
    for place, kind in enumerate(("silent", "shuffled"), start=1):
        counts = []
        for number in range(EMPTY_MOVIES):
            seed = 1000 * arguments.seed + 100 * place + number
            scene = scenes[number % len(scenes)]
            if kind == "silent":
                frames = CalciumMovie(replace(scene, silent_share=1), seed).array()
            else:
                frames = np.random.default_rng(seed).permutation(CalciumMovie(scene, seed).array())
            path = write_movie(folder / f"{kind}.tif", frames, scene)
            counts.append(len(run_traces(path, path.with_suffix(".h5")).masks))
        print(f"{sum(counts)} false neurons in {len(counts)} {kind} movies: {counts}", flush=True)


def measured(arguments: argparse.Namespace, folder: Path) -> None:
    """There is no truth here, so it counts the cells that both find, and draws them all."""
    for name, told in MEASURED.items():
        path = SHARED / "stacks" / f"{name}.tif"
        if not path.exists():
            print(f"{name}: skipped, since there is no {path}")
            continue
        if not arguments.peer:
            print(f"{name}: skipped, since no environment with suite2p was named")
            continue
        ours = run_traces(path, folder / f"{name}.h5", "--rate-hz", told["rate_hz"])
        # suite2p reads noise from these compressed files, with no error, so it gets plain pages.
        frames = tifffile.imread(path).astype(np.int16)
        plain = folder / f"{name}_plain.tif"
        tifffile.imwrite(plain, frames.reshape(-1, *frames.shape[-2:]))
        peer = run_suite2p(arguments.peer, plain, **told)
        finds, regions = found_by_both(ours.neurons, peer.neurons, told["diameter_px"])
        print(
            f"{name}: we find {len(ours.masks)}, and suite2p {len(peer.masks)} regions,",
            f"of which it takes {peer.accepted.sum()} for cells. We have {len(regions)} of its",
            f"regions and {peer.accepted[regions].sum()} of its cells.",
        )
        figure = Figure(figsize=(12, 6 * told["planes"]), layout="constrained")
        for plane, axes in enumerate(figure.subplots(told["planes"], 2, squeeze=False)):
            draw_cells(axes[0], "Photonloom", ours, plane, finds)
            draw_cells(axes[1], "suite2p", peer, plane, regions)
        figure.suptitle(f"{name}. Green: found by both. Dotted: refused by suite2p's classifier.")
        figure.savefig(picture := Path(arguments.keep or ".", f"{name}_cells.png"))
        print(f"  See {picture}", flush=True)


def found_by_both(
    ours: Neurons, theirs: Neurons, diameter_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each. Their traces must agree too, since in a crowd places agree by chance."""
    planes = np.column_stack([theirs.planes] * 2)
    finds, regions = match(ours, Truth(planes, theirs.centres_px, theirs.traces, diameter_px))
    if not len(finds):
        return finds, regions
    alike = correlations(ours.traces[finds], theirs.traces[regions]) > LEAST_CORRELATION
    return finds[alike], regions[alike]


def draw_cells(axes: Axes, program: str, run: Run, plane: int, shared: np.ndarray) -> None:
    axes.imshow(run.mean[plane], cmap="gray", vmax=np.quantile(run.mean[plane], 0.998))
    cells = np.flatnonzero(run.neurons.planes == plane)
    for cell in cells:
        colour = "lime" if cell in shared else "magenta"
        style = "solid" if run.accepted[cell] else "dotted"
        axes.contour(run.masks[cell], [0.5], colors=colour, linestyles=style, linewidths=1)
    axes.set_title(f"{program}, plane {plane}: {len(cells)}")
    axes.set_axis_off()


def write_movie(path: Path, frames: np.ndarray, scene: Scene) -> Path:
    metadata = {"axes": "TZYX", "finterval": 1 / scene.rate_hz}
    tifffile.imwrite(path, frames, imagej=True, metadata=metadata)
    return path


def further_truth(movie: CalciumMovie) -> dict[str, np.ndarray]:
    """What the scorer does not need, for whoever keeps the movies and looks into a miss."""
    active = movie.activity.active
    return {
        "spikes": movie.activity.spikes[active],
        "silent_centres_px": movie.anatomy.centres_px[~active],
        "shifts_px": movie.motion.shifts_px,
        "offset": np.array(movie.scene.detector.offset),
    }


def main() -> None:
    parts = {part.__name__: part for part in (simulated, nothing, measured)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", type=lambda python: None if python == "-" else python)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seed", type=int, default=0, help="another makes a fresh set of movies")
    parser.add_argument("--movies", nargs="+", choices=SCENES, default=list(SCENES))
    parser.add_argument("--keep", type=Path, help="a folder for the movies, truths and results")
    arguments = parser.parse_args()
    if arguments.peer:
        warm_suite2p(arguments.peer)
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.parts:
            parts[name](arguments, arguments.keep or Path(scratch))


if __name__ == "__main__":
    main()
