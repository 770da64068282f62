"""One s²ISM update beside the published `s2ism` 0.2.0, in one run.

python -m benchmarks.s2ism_speed PEER_PYTHON

The peer is GPL, so it runs in its own environment: `pip install s2ism==0.2.0 torchvision`.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import photonloom
from reconstruction.compute import describe_device
from reconstruction.ism.detectors import DETECTORS, DetectorPose
from reconstruction.ism.optics import Optics
from reconstruction.ism.psf import element_psfs

UPDATES = 10
ROUNDS = 3
PEER = """
import sys, time, numpy as np
from s2ism.s2ism import max_likelihood_reconstruction as solve
data = dict(np.load(sys.argv[1]))
began = time.perf_counter()
*_, updates = solve(data["counts"], data["psfs"], max_iter=int(sys.argv[2]) - 1, process="gpu")
assert updates == int(sys.argv[2])
print(time.perf_counter() - began)
"""


def main() -> None:
    model = Optics(640, 660, 1.4), DETECTORS["spad5x5"], DetectorPose(75e3 / 450)
    psfs = element_psfs(*model, [0, 720], (40, 40), (40, 40))
    print(f"{describe_device()}; 25 channels, PSFs of 81 x 81, {UPDATES} updates, set-up included")
    for size in (400, 512):
        counts = np.random.default_rng(0).poisson(2, (size, size, 25)).astype(np.float32)
        ours_s, peers_s = [], []
        with tempfile.TemporaryDirectory() as folder:
            np.savez(problem := Path(folder, "problem.npz"), counts=counts, psfs=psfs)
            for _ in range(ROUNDS):
                command = [sys.argv[1], "-c", PEER, str(problem), str(UPDATES)]
                peers_s.append(float(subprocess.check_output(command, stderr=subprocess.DEVNULL)))
                began_s = time.perf_counter()
                photonloom.s2ism(counts, psfs, UPDATES)
                ours_s.append(time.perf_counter() - began_s)
        ours, peer = (1e3 * statistics.median(times) / UPDATES for times in (ours_s, peers_s))
        print(f"{size}²: {ours:.1f} ms an update, peer {peer:.0f} ms, {peer / ours:.1f} times")


if __name__ == "__main__":
    main()
