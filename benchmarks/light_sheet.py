"""Destripe on specimens that it never saw, beside Leonardo 1.1.1, and at real sizes.

python -m benchmarks.light_sheet PEER_PYTHON [PART...]

The parts are gains, no_stripes, reference, real_size, network and beside_peer.
Leonardo runs in its own environment, with its PyTorch backend, which scores best.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

import photonloom
from benchmarks import set_aside
from benchmarks.measuring import beside, peer, run_measured, timed
from reconstruction.metrics import psnr_db
from simulators.calcium.movie import CalciumMovie
from simulators.calcium.scene import Scene
from simulators.light_sheet_damage import thin_shadows, wide_shadows
from tests.support import SHARED

SIDE_PX = 256
KINDS = ("wide", "thin", "thin, from inside", "wide and thin")
PEER_CASES = 8
PARTS = ("gains", "no_stripes", "reference", "real_size", "network", "beside_peer")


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


def specimens() -> dict[str, np.ndarray]:
    """The set-aside ones, and two from a simulator that training does not use."""
    found = set_aside.slices()
    for seed in (0, 1):
        found[f"simulated neurons {seed}"] = CalciumMovie(Scene(), seed).frame(0)
    return {name: _middle(image).astype(np.float32) for name, image in found.items()}


def _middle(image: np.ndarray) -> np.ndarray:
    top, left = (max(side - SIDE_PX, 0) // 2 for side in image.shape)
    return image[top : top + SIDE_PX, left : left + SIDE_PX]


def damaged(truth: np.ndarray, kind: str, seed: int) -> np.ndarray:
    passed = np.ones(truth.shape)
    if "wide" in kind:
        passed *= wide_shadows(truth, seed)
    if "thin" in kind:
        passed *= thin_shadows(truth.shape, seed, inside=kind != "thin")
    return (truth * passed).astype(np.float32)


def beside_peer(folder: Path) -> None:
    """The peer takes a minute a slice, so each specimen gets one kind of damage, in turn."""
    cases = {}
    for seed, (name, truth) in enumerate(list(specimens().items())[:PEER_CASES]):
        kind = KINDS[seed % len(KINDS)]
        cases[f"{name}, {kind}"] = damaged(truth, kind, seed), truth
    call = "DeStripe(backend='torch').train(x=data['x'][None, None, None], is_vertical=False, "
    call += "angle_offset=[0])"
    gains_db = []
    for name, (striped, truth) in cases.items():
        ours_s, clean = ours("destripe", folder, striped)
        peer_s, theirs = peer("from leonardo_toolset import DeStripe", call, x=striped)
        before, *after = (psnr_db(each.squeeze(), truth) for each in (striped, clean, theirs))
        gains_db.append(np.subtract(after, before))
        scores = "input {:.1f} dB, ours {:.1f}, peer {:.1f};".format(before, *after)
        print(f"{name}: {scores}", beside(ours_s, peer_s), flush=True)
    print("mean gains: ours {:.1f} dB, peer {:.1f}".format(*np.mean(gains_db, axis=0)))


def gains(folder: Path) -> None:
    truths = specimens()
    for kind in KINDS:
        gains_db = []
        for seed, truth in enumerate(truths.values()):
            striped = damaged(truth, kind, seed)
            clean = photonloom.destripe(striped, light_from="left").image
            gains_db.append(psnr_db(clean, truth) - psnr_db(striped, truth))
        least, most = min(gains_db), max(gains_db)
        print(
            f"{kind}: {np.mean(gains_db):.1f} dB on {len(truths)}, from {least:.1f} to {most:.1f}"
        )


def no_stripes(folder: Path) -> None:
    """With no options: whole stacks, each of their slices alone, and whole single images."""
    in_stacks = []
    alone = list(set_aside.slices().values())
    for stack in set_aside.stacks().values():
        in_stacks += map(psnr_db, photonloom.destripe(stack).image, stack)
        alone += list(stack)
    each_alone = [psnr_db(photonloom.destripe(image).image, image) for image in alone]
    for name, kept_db in (("in stacks", in_stacks), ("alone", each_alone)):
        changed = sum(each < 45 for each in kept_db)
        print(f"{len(kept_db)} slices {name}: least {min(kept_db):.1f} dB, {changed} under 45")


def reference(folder: Path) -> None:
    striped, truth = (read(f"light-sheet/destripe_{name}") for name in ("input", "truth"))
    for offset in (0, 100, 10_000):
        _, clean = ours("destripe", folder, striped + np.float32(offset))
        print(f"with an unstated offset of {offset}: {psnr_db(clean - offset, truth):.1f} dB")


def network(folder: Path) -> None:
    striped, truth = (read(f"light-sheet/destripe_{name}") for name in ("input", "truth"))
    seconds, clean = ours("destripe", folder, striped, method="leonardo")
    print(f"--method leonardo: {psnr_db(clean, truth):.1f} dB in {seconds:.0f} s")


def real_size(folder: Path) -> None:
    image = np.tile(read("light-sheet/destripe_input"), (4, 4))
    seconds, _ = ours("destripe", folder, image)
    print(f"one slice of 2048², from Python: {seconds:.2f} s")
    file = folder / "stack.tif"
    for count in (50, 500):
        slices = (np.roll(image, z, axis=0) for z in range(count))
        tifffile.imwrite(file, slices, shape=(count, *image.shape), dtype=image.dtype, bigtiff=True)
        options = ("-o", folder / "out.tif", "--overwrite")
        seconds, peak_gb = run_measured("destripe", file, *options, quiet=True)
        print(f"{count} slices by the command: {seconds / count:.2f} s each, {peak_gb:.2f} GB")


if __name__ == "__main__":
    for part in sys.argv[2:] or PARTS:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
