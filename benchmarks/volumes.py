"""TranSIM at full size: the accuracy of alignment, and the speed of aligning and densifying.

python -m benchmarks.volumes
"""

import tempfile
from pathlib import Path

import numpy as np
import tifffile

import photonloom
from acquisition.calibrations import Alignment, read_calibration
from app.networks.files import load_model
from app.viewing.aligned import aligner_for
from benchmarks.measuring import timed
from reconstruction.compute import describe_device
from reconstruction.volumes.densify import Densifier
from reconstruction.volumes.normalisation import intensity_scale
from tests.volumes import bead_scan, corner_error_px, plane_matrices

SHAPE = (920, 682)


def align_and_densify(folder: Path) -> None:
    for seed in range(3):
        rng = np.random.default_rng(seed)
        matrices = plane_matrices(rng, SHAPE, 6)
        depths_um = 20 * np.arange(6) + np.append(0, rng.uniform(-4, 4, 5))
        scan = bead_scan(seed, matrices, depths_um, SHAPE, area_px=2500)
        tifffile.imwrite(folder / "beads.tif", scan)
        found = photonloom.align(folder / "beads.tif", out := folder / f"{seed}.json", z_step_um=2)
        worst_um = abs(depths_um - [plane["z_um"] for plane in found["planes"]]).max()
        print(f"corners {corner_error_px(found, matrices, SHAPE):.3f} px, depths {worst_um:.3f} µm")
    aligner, volume = aligner_for(read_calibration(Alignment, out)), scan[20]
    print(f"aligning six planes: {1e3 * timed(lambda: aligner(list(volume)), 50):.1f} ms")
    densifier = Densifier(load_model().network, 8, intensity_scale(volume))
    seconds = timed(lambda: densifier(volume), 3)
    print(
        f"41 planes on the {describe_device()}: {seconds:.2f} s,",
        f"{41 * volume[0].size / seconds:.3g} voxels/s",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        align_and_densify(Path(scratch))
