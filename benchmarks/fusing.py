"""How well and how fast `fuse` joins views whose true cuts are known.

python -m benchmarks.fusing PEER_PYTHON [beside_peer] [reference] [sparse] [held_out] [four_views]
    [flicker] [depth] [full_size]

Only `beside_peer` runs Leonardo 1.1.1, in its own environment; for the others, give any word.
"""

import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage

import photonloom
from benchmarks.measuring import beside, children_cpu_s, peer, run_measured, timed
from reconstruction.metrics import psnr_db
from simulators.light_sheet_views import Pair, blobs, in_a_medium, recorded, through_itself, vessels
from tests.support import SHARED

SHAPE = (8, 240, 400)
OFFSET_COUNTS = 100
REFERENCE = ("left", "right", "truth")


def read(name: str) -> np.ndarray:
    return tifffile.imread(SHARED / f"{name}.tif")


def specimen(name: str, slices: slice) -> np.ndarray:
    """A measured stack without most of its own noise and background, up to 1000 counts."""
    stack = ndimage.gaussian_filter(read(f"stacks/{name}")[slices].astype(np.float32), (0, 1, 1))
    stack = (stack - np.quantile(stack, 0.3)).clip(0)
    return 1000 * stack / stack.max()


def saved(folder: Path, stacks: list[np.ndarray]) -> list[Path]:
    files = [folder / f"{index}.tif" for index in range(len(stacks))]
    for file, stack in zip(files, stacks, strict=True):
        tifffile.imwrite(file, stack, photometric="minisblack")
    return files


def fused(folder: Path, stacks: list[np.ndarray], **options: Any) -> tuple[np.ndarray, np.ndarray]:
    """The result and its boundary."""
    options = {"light_from": "left", "overwrite": True, **options}
    photonloom.fuse(saved(folder, stacks), folder / "out.tif", **options)
    return tifffile.imread(folder / "out.tif"), tifffile.imread(folder / "out_boundary.tif")


def beside_peer(folder: Path) -> None:
    left, right, truth = (read(f"light-sheet/fuse_{name}") for name in REFERENCE)
    files = saved(folder, [left, right])
    options = {"light_from": "left", "overwrite": True}
    ours_s = timed(partial(photonloom.fuse, files, folder / "out.tif", **options), 3)
    call = "FUSE_illu().train(left_illu_data=data['left'], right_illu_data=data['right'], "
    call += f"save_path={str(folder)!r}, save_folder='peer', display=False)"
    peer_s, theirs = peer("from leonardo_toolset import FUSE_illu", call, left=left, right=right)
    ours_db = psnr_db(tifffile.imread(folder / "out.tif"), truth)
    print(f"ours {ours_db:.1f} dB, peer {psnr_db(theirs, truth):.1f};", beside(ours_s, peer_s))


def reference(folder: Path) -> None:
    left, right, truth = (read(f"light-sheet/fuse_{name}") for name in REFERENCE)
    true_cut = read("light-sheet/fuse_boundary_truth")
    image, cut = fused(folder, [left, right])
    print(f"{psnr_db(image, truth):.1f} dB, {abs(cut - true_cut).mean():.1f} pixels from the cut")
    spoiled = np.pad([left, right], ((0, 0), (0, 0), (0, 0), (0, 200))).astype(np.float32)
    spoiled[0, ..., -180:] = truth[..., :180]
    spoiled += np.random.default_rng(0).normal(100, 30, spoiled.shape)
    image, cut = fused(folder, list(spoiled))
    ghost = (image[..., -180:].mean() - 100) / truth[..., :180].mean()
    print(
        f"with noise and a ghost: {abs(cut - true_cut).mean():.1f} pixels, {ghost:.1%} of it left"
    )


def lightings(truth: np.ndarray) -> Iterator[Pair]:
    _, height, width = truth.shape
    cut = width * (0.6 + 0.25 * np.sin(np.linspace(0, 5, height)))[:, None]
    for loss in (0, 0.98):
        yield in_a_medium(truth, cut, loss)
        yield through_itself(truth, free_path_px=12, loss=loss)


def judge(folder: Path, name: str, truth: np.ndarray) -> None:
    """Count the objects' cross-sections that got the wrong view, or lost half their light."""
    labels, count = ndimage.label(truth > 150, np.pad(np.ones((1, 3, 3)), ((1, 1), (0, 0), (0, 0))))
    sums = partial(ndimage.sum_labels, labels=labels, index=np.arange(1, count + 1))
    judged = wrong = dropped = 0
    lost_db = []
    for pair in lightings(truth):
        left, right = recorded(pair.first, 1), recorded(pair.second, 2)
        image = fused(folder, [left, right])[0] - np.float32(OFFSET_COUNTS)
        best = np.where(pair.first_is_better, left, right) - np.float32(OFFSET_COUNTS)
        worst = np.where(pair.first_is_better, right, left) - np.float32(OFFSET_COUNTS)
        left_share = sums(pair.first_is_better) / sums(labels > 0)
        is_on_one_side = abs(left_share - 0.5) > 0.4
        matters = is_on_one_side & (sums((worst - truth) ** 2) > 2 * sums((best - truth) ** 2))
        judged += matters.sum()
        wrong += (matters & (sums((image - worst) ** 2) < sums((image - best) ** 2))).sum()
        is_seen = is_on_one_side & (sums(best) > sums(truth) / 10)
        dropped += (is_seen & (sums(image) < sums(best) / 2)).sum()
        lost_db.append(10 * np.log10(((image - truth) ** 2).mean() / ((best - truth) ** 2).mean()))
    losses = ", ".join(f"{each:.1f}" for each in lost_db)
    print(f"{name}: of {judged} objects, {wrong} wrong and {dropped} dropped; {losses} dB lost")


def ghost_left(folder: Path, name: str, truth: np.ndarray) -> None:
    """A shifted copy of part of the specimen lies beyond it in the left view."""
    width = truth.shape[2]
    shares = []
    for pair in lightings(truth):
        left, right = np.pad([pair.first, pair.second], ((0, 0), (0, 0), (0, 0), (0, 120)))
        ghost = 0.7 * np.roll(truth[..., width // 2 - 50 : width // 2 + 50], 9, axis=1)
        left[..., -100:] = ghost
        image, _ = fused(folder, [recorded(left, 1), recorded(right, 2)])
        shares.append((image[..., -100:].mean() - OFFSET_COUNTS) / ghost.mean())
    print(f"{name}: of a ghost,", ", ".join(f"{share:.0%}" for share in shares), "is left")


def sparse(folder: Path) -> None:
    """The specimens on which the constants were chosen."""
    judge(folder, "cells", blobs(SHAPE, 40, 7, seed=1))
    judge(folder, "crowded cells", blobs(SHAPE, 120, 10, seed=5))
    judge(folder, "clumps", blobs(SHAPE, 7, 24, seed=2))
    embryo = specimen("tribolium_nuclei_lightsheet", np.s_[30:70:5])
    judge(folder, "Tribolium", embryo)
    ghost_left(folder, "Tribolium", embryo)
    cortex = specimen("mouse_cortex_neurons", np.s_[8:14])
    judge(folder, "dim cortex", cortex / 4)
    ghost_left(folder, "cortex", cortex)


def held_out(folder: Path) -> None:
    """Specimens on which no constant was chosen."""
    judge(folder, "beads", blobs(SHAPE, 120, 2.5, seed=3))
    judge(folder, "vessels", vessels(SHAPE, 10, seed=4))
    for name in ("nuclei_confocal", "chromosomes"):
        depth = len(read(f"stacks/{name}"))
        truth = specimen(name, np.s_[depth // 4 : 3 * depth // 4 : max(depth // 16, 1)])
        judge(folder, name, truth)
        ghost_left(folder, name, truth)


def four_views(folder: Path) -> None:
    truth = specimen("mouse_cortex_neurons", np.s_[:])[:, :160, :256]
    depth, height, width = truth.shape
    wave = np.sin(np.linspace(0, 4, height))[:, None]
    for slant in (0, 0.9):  # of the cut between the sides: its share of the width, front to back
        cut_px = width * (0.5 + wave / 16 - slant * np.linspace(0.5, -0.5, depth)[:, None, None])
        sides = in_a_medium(truth, cut_px, loss=0.3)
        for apart in (0, 0.6):
            depths = [depth * (0.5 + wave / 12 + sign * apart / 2) for sign in (1, -1)]
            left = in_a_medium(sides.first, depths[0], loss=0.3, axis=0)
            right = in_a_medium(sides.second, depths[1], loss=0.3, axis=0)
            views = np.stack([left.first, right.first, left.second, right.second])
            image, _ = fused(folder, list(recorded(views, 0)), registered=True)
            best = recorded(np.where(sides.first_is_better, left.best, right.best), 0)
            ours_db, best_db = (psnr_db(each, truth + OFFSET_COUNTS) for each in (image, best))
            print(f"slant {slant}, {apart:.0%} apart: {ours_db:.1f} dB, true cuts {best_db:.1f}")


def flicker(folder: Path) -> None:
    """How much of a still specimen changes view between time points, which differ only in noise."""
    dim_cortex = specimen("mouse_cortex_neurons", np.s_[8:12]) / 10
    for name, truth in (("cells", blobs((4, 240, 400), 30, 7, seed=1)), ("dim cortex", dim_cortex)):
        pair = next(lightings(truth))
        left, right = (recorded(np.stack([view] * 5), seed) for seed, view in enumerate(pair[:2]))
        right = right + np.float32(0.5)  # which tells each pixel's view
        image, _ = fused(folder, [left.astype(np.float32), right])
        from_left = abs(image - left) < abs(image - right)
        from_left = ndimage.uniform_filter(1.0 * from_left, (0, 0, 3, 9)) > 0.5
        moved_px = abs(np.diff(from_left.sum(axis=-1), axis=0)).mean()
        print(f"{name}: the cut moves by {moved_px:.1f} pixels")


def measure(folder: Path, views: list[np.ndarray], slices: int, *options: object) -> None:
    """Run the command on stacks that repeat those views."""
    files = [folder / f"{index}.tif" for index in range(len(views))]
    for file, view in zip(files, views, strict=True):
        images = (view[z % len(view)] for z in range(slices))
        shape = (slices, *view.shape[1:])
        tifffile.imwrite(file, images, shape=shape, dtype=view.dtype, photometric="minisblack")
    before_s = children_cpu_s()
    options += ("-o", folder / "out.tif", "--light-from", "left", "--overwrite")
    _, peak_gb = run_measured("fuse", *files, *options, quiet=True)
    print(f"{len(views)} of {shape}: {children_cpu_s() - before_s:.1f} s of CPU, {peak_gb:.2f} GB")


def depth(folder: Path) -> None:
    views = [read(f"light-sheet/fuse_{name}") for name in ("left", "right")]
    for slices in (160, 1600):
        measure(folder, views, slices)


def full_size(folder: Path) -> None:
    truth = np.tile(specimen("mouse_cortex_neurons", np.s_[8:10]), (1, 8, 4))
    pair = next(lightings(truth))
    views = [recorded(pair.first, 1), recorded(pair.second, 2)]
    for slices in (24, 72):
        measure(folder, views, slices)


if __name__ == "__main__":
    parts = (beside_peer, reference, sparse, held_out, four_views, flicker, depth, full_size)
    for part in parts:
        if part.__name__ in sys.argv[2:] or not sys.argv[2:]:
            with tempfile.TemporaryDirectory() as scratch:
                part(Path(scratch))
