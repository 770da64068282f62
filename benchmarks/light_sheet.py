"""Destripe beside Leonardo 1.1.1 in one run, and how it grows with a stack's depth.

python -m benchmarks.light_sheet PEER_PYTHON [destripe] [depth]

Leonardo runs in its own environment, with its PyTorch backend, which scores best.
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
from simulators.light_sheet_damage import thin_shadows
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


def destripe(folder: Path) -> None:
    cases = {"reference": (read("light-sheet/destripe_input"), read("light-sheet/destripe_truth"))}
    embryo = read("stacks/tribolium_nuclei_lightsheet")[45]
    cortex = read("stacks/mouse_cortex_neurons")[12, :, :256]
    for name, truth in (("Tribolium", embryo), ("cortex", cortex)):
        for kind, inside in (("thin", False), ("inside", True)):
            striped = truth * thin_shadows(truth.shape, 7, inside=inside)
            cases[f"{name}, {kind}"] = striped.astype(np.uint16), truth
    for name, (striped, truth) in cases.items():
        ours_s, clean = ours("destripe", folder, striped)
        call = "DeStripe(backend='torch').train(x=data['x'][None, None, None], is_vertical=False, "
        call += "angle_offset=[0])"
        peer_s, theirs = peer("from leonardo_toolset import DeStripe", call, x=striped)
        scores = (psnr_db(each.squeeze(), truth) for each in (striped, clean, theirs))
        print(
            "{}: input {:.1f} dB, ours {:.1f}, peer {:.1f};".format(name, *scores),
            beside(ours_s, peer_s),
            flush=True,
        )
    network_s, clean = ours("destripe", folder, cases["reference"][0], method="leonardo")
    print(f"our network: {psnr_db(clean, cases['reference'][1]):.1f} dB in {network_s:.0f} s")
    for name in ("tribolium_nuclei_lightsheet", "mouse_cortex_neurons"):
        stack = read(f"stacks/{name}")[2::6]
        kept = list(map(psnr_db, ours("destripe", folder, stack)[1], stack))
        print(f"{name} with no stripes: least {min(kept):.1f} dB, median {np.median(kept):.1f}")


def depth(folder: Path) -> None:
    view = read("light-sheet/fuse_left")
    file = folder / "left.tif"
    for count in (1, 10):
        tifffile.imwrite(file, np.tile(view, (count, 1, 1)))
        options = ("-o", folder / "out.tif", "--light-from", "left", "--overwrite")
        seconds, peak_gb = run_measured("destripe", file, *options, quiet=True)
        print(f"destripe, {16 * count} slices: {seconds:.1f} s, {peak_gb:.2f} GB")


if __name__ == "__main__":
    for part in sys.argv[2:] or ("destripe", "depth"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
