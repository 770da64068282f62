"""Live cells: their speed at the full rate, their traces and verdicts, and the stimuli's timing.

python -m benchmarks.live_cells [speed] [accuracy] [timing] [--seconds N] [--seed N] [--folder PATH]

Each second of `speed` takes 754 MB of the folder's disk. The recordings are deleted afterwards.
"""

import argparse
import tempfile
from pathlib import Path

import h5py
import numpy as np
from PySide6.QtWidgets import QApplication

import photonloom
from acquisition.files.neurons.reading import NeuronResult
from app.gui.application import apply_theme
from app.gui.controller import Mode
from app.gui.garbage import collecting_on_this_thread
from app.rigs.files import load_rig, rig_text
from benchmarks.live_view import ready_window, wait
from benchmarks.neuron_scores import correlations
from simulators.animal import Animal
from simulators.specimen import Tissue

CELLS = 1000
RATE_HZ = 100
TRIALS = 10


def full_rate_settings() -> dict[str, object]:
    """The rig repeats four frames, so a cell's ΔF/F passes 0 many times a second."""
    rng = np.random.default_rng(0)
    spots = [
        {"plane": cell % 6, "y_px": y_px, "x_px": x_px, "diameter_px": 16}
        for cell, (y_px, x_px) in enumerate(rng.uniform(20, (900, 660), (CELLS, 2)).tolist())
    ]
    rule = {"cells": [1], "above": 0, "output": "feedback", "duration_s": 0.005, "rest_s": 0.02}
    return {"live_spots": spots, "rules": [rule]}


def describe_speed(path: Path) -> str:
    summary = photonloom.info(path)
    with h5py.File(path) as file:
        frames, delays_ms = file["live/trigger"][:], 1e3 * file["actions"]["delay_s"]
    read_share = len(frames) / summary["frames"]
    return (
        f"{summary['status']}, {len(summary['lost'])} frames lost; {read_share:.2%} of the volumes "
        f"read; {len(delays_ms)} actions, after a median of "
        f"{np.median(delays_ms):.1f} ms and {np.quantile(delays_ms, 0.99):.1f} ms at 99%"
    )


def speed(arguments: argparse.Namespace, folder: Path) -> None:
    path = folder / "speed.h5"
    frames = arguments.seconds * RATE_HZ
    photonloom.record("sim-transim-full", path, frames=frames, settings=full_rate_settings())
    print(f"From a script: {describe_speed(path)}", flush=True)
    path.unlink()
    record_in_the_window(folder, arguments.seconds)
    (path,) = folder.glob("*.h5")
    print(f"In the window: {describe_speed(path)}", flush=True)
    path.unlink()


def record_in_the_window(folder: Path, seconds: int) -> None:
    apply_theme(QApplication.instance() or QApplication([]))
    with collecting_on_this_thread():
        window = ready_window("sim-transim-full", str(folder))
        window.setup.change(full_rate_settings())
        window.controls.record.click()
        wait(seconds + 2)
        window.controls.stop.click()
        while window.controller.mode is not Mode.IDLE:
            wait(0.5)
        window.close_without_asking()
        window.controller.session.wait_closed()


def accuracy(arguments: argparse.Namespace, folder: Path) -> None:
    """The cells come from one recording, and are read live from a second."""
    rig = folder / "rig.toml"
    text = rig_text("sim-transim").replace("seed = 1", f"seed = {arguments.seed}")
    rig.write_text(text, encoding="utf-8")
    cells = folder / "cells.h5"
    for name, start_s, own in (("first", 1.0, {}), ("second", 2.3, {"live_cells": cells})):
        train = {"output": "stimulus", "start_s": start_s, "duration_s": 0.1, "every_s": 3}
        settings = {"stimuli": [train | {"count": TRIALS}], **own}
        with (
            photonloom.open_rig(rig) as opened,
            opened.run(folder / f"{name}.h5", frames=1600, **settings) as run,
        ):
            run.wait()
        if not own:
            photonloom.traces(folder / "first.h5", cells)
    offline = photonloom.traces(folder / "second.h5", cells=cells).datasets["dff"]
    with h5py.File(folder / "second.h5") as file:
        alike = correlations(file["live/dff"][:].T, offline[:, file["live/trigger"][:]])
    responds = truly_respond(NeuronResult(cells), rig, arguments.seed)
    picked = run.responses()["stimulus"].responsive
    print(
        f"{len(alike)} cells: live and offline traces correlate by {np.median(alike):.3f}. "
        f"{picked[responds].sum()} of the {responds.sum()} that respond are picked out, "
        f"and {picked[~responds].sum()} of the other {(~responds).sum()}."
    )


def timing(arguments: argparse.Namespace, folder: Path) -> None:
    """Ten minutes of a train that keeps step with neither the frames nor the samples."""
    start_s, duration_s, every_s = 0.37131, 0.0507, 1.00137
    train = {"output": "stimulus", "start_s": start_s, "duration_s": duration_s, "every_s": every_s}
    settings = {"rows": 16, "rate_hz": 10, "stimuli": [train]}
    photonloom.record("sim-transim", folder / "timing.h5", frames=6100, settings=settings)
    with h5py.File(folder / "timing.h5") as file:
        loopback, changes = file["signals/loopback"], file["outputs/stimulus"][:]
        edges = np.flatnonzero(np.diff(loopback[:] > 2.5)) + 1
        onsets_s = start_s + every_s * np.arange(len(edges) // 2)
        planned = np.add.outer(onsets_s, (0, duration_s)).ravel() * loopback.attrs["rate_hz"]
        frames = np.searchsorted(file["cameras/camera1/time_s"][:], changes["time_s"] + 1e-9) - 1
    print(
        f"{len(edges)} edges, at most {abs(edges - planned).max():.1f} samples from their plan; "
        f"{np.count_nonzero(changes['trigger'] != frames)} are tied to a wrong frame"
    )


def truly_respond(result: NeuronResult, rig: Path, seed: int) -> np.ndarray:
    """Each found cell is taken for the simulated one that is nearest in its plane."""
    planes, neurons = load_rig(str(rig)).rig.planes, result.neurons
    middle_px = (np.array(neurons.shape[1:]) - 1) / 2
    found_um = neurons.plane[:, None] * np.array([planes.spacing_um, planes.stagger_y_um, 0])
    found_um[:, 1:] += (neurons.centre_px - middle_px) * result.series.pixel_size_um
    animal = Animal(Tissue(seed))
    cells = animal.tissue.cells
    can_fire = cells.spike_gain > 0
    apart = np.linalg.norm((found_um[:, None] - cells.position_um[can_fire]) * (0.3, 1, 1), axis=-1)
    return animal.gains[can_fire][apart.argmin(axis=1)] > 0


def main() -> None:
    parts = {part.__name__: part for part in (speed, accuracy, timing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        for name in arguments.parts:
            parts[name](arguments, Path(folder))


if __name__ == "__main__":
    main()
