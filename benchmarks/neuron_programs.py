"""Running `traces` and suite2p on a movie, each in a process of its own with one thread."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from benchmarks.measuring import children_cpu_s
from benchmarks.neuron_scores import Neurons

NEUROPIL_SHARE = 0.7
THREAD_LIMITS = ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"]
THREAD_LIMITS += ["NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"]

# Its report on the registration changes no result, and is left out to spare its time.
# Its piecewise registration fails on a field that is only one block, where it adds nothing.
SUITE2P = """
import json, pathlib, sys, suite2p, tifffile
movie, folder, planes, told = pathlib.Path(sys.argv[1]), *sys.argv[2:]
settings = suite2p.default_settings() | json.loads(told) | {"torch_device": "cpu"}
settings["run"]["do_regmetrics"] = False
with tifffile.TiffFile(movie) as file:
    registration = settings["registration"]
    registration["nonrigid"] = max(file.pages[0].shape) > max(registration["block_size"])
db = {"data_path": [str(movie.parent)], "file_list": [movie.name], "nplanes": int(planes)}
for plane in range(int(planes)):  # one at a time, since a plane with no regions ends its run
    others = [other for other in range(int(planes)) if other != plane]
    own = {"save_path0": f"{folder}/{plane}", "ignore_flyback": others}
    try:
        suite2p.run_s2p(db | own, settings)
    except ValueError as error:
        if "no ROIs were found" not in str(error):
            raise
"""


@dataclass(frozen=True)
class Run:
    """What one program made of one movie."""

    neurons: Neurons
    accepted: np.ndarray  # of suite2p's regions, those that its classifier takes for cells
    masks: np.ndarray  # (cell, y, x)
    mean: np.ndarray  # (plane, y, x)
    cpu_s: float  # of the whole process, with its imports


def run_traces(movie: Path, result: Path, *options: object) -> Run:
    command = [sys.executable, "-m", "photonloom", "traces", movie, "-o", result, "--overwrite"]
    cpu_s = _cpu_s(*command, *options)
    neurons = Neurons.from_result(result)
    with h5py.File(result) as file:
        labels, mean = file["labels"][:], file["mean_image"][:]
        rows = np.flatnonzero(file["accepted"]) if "accepted" in file else range(len(file["plane"]))
    masks = [labels[plane] == row + 1 for plane, row in zip(neurons.planes, rows, strict=True)]
    return Run(neurons, np.ones(len(masks), bool), np.array(masks), mean, cpu_s)


def warm_suite2p(python: str) -> None:
    """Its numba functions declare their types, so an import compiles and stores them."""
    _cpu_s(python, "-c", "import suite2p")


def run_suite2p(
    python: str, movie: Path, *, diameter_px: float, rate_hz: float, decay_s: float, planes: int = 1
) -> Run:
    told = json.dumps({"diameter": [diameter_px] * 2, "fs": rate_hz, "tau": decay_s})
    numbers, centres_px, traces, accepted, masks, means = [], [], [], [], [], []
    with tempfile.TemporaryDirectory() as scratch:
        cpu_s = _cpu_s(python, "-c", SUITE2P, movie, scratch, planes, told)
        for plane in range(planes):
            folder = Path(scratch, str(plane), "suite2p", f"plane{plane}")
            means.append(np.load(folder / "reg_outputs.npy", allow_pickle=True).item()["meanImg"])
            if not (folder / "F.npy").exists():
                continue
            traces.extend(np.load(folder / "F.npy") - NEUROPIL_SHARE * np.load(folder / "Fneu.npy"))
            accepted.extend(np.load(folder / "iscell.npy")[:, 0])
            for region in np.load(folder / "stat.npy", allow_pickle=True):
                soma = region["soma_crop"]  # without the dendrites that it grew along
                pixels = np.array([region["ypix"], region["xpix"]])[:, soma]
                numbers.append(plane)
                centres_px.append(np.average(pixels, axis=1, weights=region["lam"][soma]))
                masks.append(np.zeros(means[-1].shape, bool))
                masks[-1][tuple(pixels)] = True
    neurons = Neurons(np.array(numbers), np.array(centres_px), np.array(traces))
    return Run(neurons, np.array(accepted, bool), np.array(masks), np.array(means), cpu_s)


def _cpu_s(*command: object) -> float:
    environment = os.environ | dict.fromkeys(THREAD_LIMITS, "1")
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    before_s = children_cpu_s()
    done = subprocess.run(list(map(str, command)), env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return children_cpu_s() - before_s
