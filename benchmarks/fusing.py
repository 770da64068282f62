"""Fuse beside Leonardo 1.1.1 in one run, and how it grows with a stack's depth.

python -m benchmarks.fusing PEER_PYTHON [fuse] [depth]

Leonardo runs in its own environment.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

import photonloom
from benchmarks.measuring import beside, peer, run_measured, timed
from reconstruction.metrics import psnr_db
from tests.support import SHARED


def read(name: str) -> np.ndarray:
    return tifffile.imread(SHARED / f"{name}.tif")


def ours(job: str, folder: Path, *stacks: np.ndarray, **options: str) -> tuple[float, np.ndarray]:
    """From file to file."""
    files = [folder / f"{index}.tif" for index in range(len(stacks))]
    for file, stack in zip(files, stacks, strict=True):
        tifffile.imwrite(file, stack, photometric="minisblack")
    options = {"light_from": "left", "overwrite": True, **options}
    work = partial(getattr(photonloom, job), files, folder / "out.tif", **options)
    return timed(work, 1 if "method" in options else 3), tifffile.imread(folder / "out.tif")


def fuse(folder: Path) -> None:
    left, right, truth = (read(f"light-sheet/fuse_{name}") for name in ("left", "right", "truth"))
    ours_s, fused = ours("fuse", folder, left, right)
    cut = tifffile.imread(folder / "out_boundary.tif") - read("light-sheet/fuse_boundary_truth")
    call = "FUSE_illu().train(left_illu_data=data['left'], right_illu_data=data['right'], "
    call += f"save_path={str(folder)!r}, save_folder='peer', display=False)"
    peer_s, theirs = peer("from leonardo_toolset import FUSE_illu", call, left=left, right=right)
    print(
        f"ours {psnr_db(fused, truth):.1f} dB, peer {psnr_db(theirs, truth):.1f};",
        beside(ours_s, peer_s),
    )
    print(f"our cut is {abs(cut).mean():.1f} pixels from the true one")
    spoiled = np.pad([left, right], ((0, 0), (0, 0), (0, 0), (0, 200))).astype(float)
    spoiled[0, ..., -180:] = truth[..., :180]
    spoiled += np.random.default_rng(0).normal(100, 30, spoiled.shape)
    fused = ours("fuse", folder, *spoiled.astype(np.float32))[1]
    cut = tifffile.imread(folder / "out_boundary.tif") - read("light-sheet/fuse_boundary_truth")
    ghost = (fused[..., -180:].mean() - 100) / truth[..., :180].mean()
    print(f"with noise and a ghost: {abs(cut).mean():.1f} pixels, {ghost:.1%} of the ghost left")


def depth(folder: Path) -> None:
    views = [read(f"light-sheet/fuse_{name}") for name in ("left", "right")]
    files = [folder / "left.tif", folder / "right.tif"]
    for job, inputs, copies in (("fuse", 2, (10, 100)),):
        for count in copies:
            for file, view in zip(files, views, strict=True):
                tifffile.imwrite(file, np.tile(view, (count, 1, 1)))
            options = ("-o", folder / "out.tif", "--light-from", "left", "--overwrite")
            seconds, peak_gb = run_measured(job, *files[:inputs], *options, quiet=True)
            print(f"{job}, {16 * count} slices: {seconds:.1f} s, {peak_gb:.2f} GB")


if __name__ == "__main__":
    for part in sys.argv[2:] or ("fuse", "depth"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
