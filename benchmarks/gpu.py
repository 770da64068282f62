"""All that computes on a GPU, beside its peer on the same one, and within a small card's memory.

python -m benchmarks.gpu PEER_PYTHON [s2ism] [s2flism] [networks] [leonardo] [files] [memory]

The peers are those of `ism_speed` and `light_sheet`. Each side's first call loads its kernels,
and is left out. Times include the set-up, and the transfers to and from the GPU.
"""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import tifffile
import torch

import photonloom
from app.errors import describe
from app.networks.files import NETWORKS, load_model
from benchmarks import ism_speed, lifetime, light_sheet
from benchmarks.measuring import beside, peer_calls, run_measured, timed
from benchmarks.networks import TRIBOLIUM, leads_db
from reconstruction.compute import default_device, describe_device
from reconstruction.ism.deconvolution import Deconvolution
from reconstruction.ism.methods import Instrument, set_up
from reconstruction.ism.psf import element_psfs
from reconstruction.ism.recipe import Recipe
from reconstruction.ism.restrained import RestrainedDeconvolution
from reconstruction.lifetime.focus.deconvolution import DecayDeconvolution, DecayScan
from reconstruction.lifetime.response import Response
from reconstruction.lightsheet.leonardo.destriper import LeonardoDestriper
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.metrics import psnr_db
from reconstruction.progress import ignore_progress
from reconstruction.volumes.densify import Densifier
from reconstruction.volumes.normalisation import intensity_scale
from reconstruction.volumes.training import Trainer, normalised
from tests.decays import DETECTOR, PIXEL_NM, POSE, RED, scatterer, timing, write_dfd
from tests.support import relative_error

SIDES_PX = (256, 512, 1024, 2000)
FEW_UPDATES = 20
SMALL_CARD_BYTES = 7e9  # of 8 GB, less CUDA's own share and the screen's
INSTRUMENT = Instrument(ism_speed.MODEL[1], ism_speed.MODEL[0], (40, 40), z_step_nm=300)
OPTICS = ("--excitation-nm", 640, "--emission-nm", 660, "--na", 1.4)


def warm_s(work: Callable[[], object], rounds: int = 5) -> float:
    work()
    return timed(work, rounds)


def repeated(values: np.ndarray, height: int, width: int) -> np.ndarray:
    """Values (y, x, ...), laid side by side up to that size."""
    rows = np.arange(height) % values.shape[0]
    columns = np.arange(width) % values.shape[1]
    return values.take(rows, axis=0).take(columns, axis=1)


def sparse_volume(planes: int, height: int, width: int) -> np.ndarray:
    stack = tifffile.imread(TRIBOLIUM)[np.arange(planes) * 8 % 96]
    return np.stack([repeated(plane, height, width) for plane in stack])


def beside_s2ism(
    title: str, ours: Callable[[int], object], many: int, counts: np.ndarray, psfs: np.ndarray
) -> None:
    """An update's cost is the difference between a long run and a short one."""
    imports = "from s2ism.s2ism import max_likelihood_reconstruction as solve"
    calls = [
        # It makes one update more than `max_iter`.
        f"solve(data['counts'], data['psfs'], max_iter={updates - 1})[0][0]"
        for updates in (2, FEW_UPDATES, FEW_UPDATES, FEW_UPDATES, many)
    ]
    (_, *few, peer_many_s), _ = peer_calls(imports, calls, counts=counts, psfs=psfs)
    peer_s = statistics.median(few)
    ours_s = warm_s(partial(ours, FEW_UPDATES))
    each_ms = 1e3 * (timed(partial(ours, many), 1) - ours_s) / (many - FEW_UPDATES)
    peer_each_ms = 1e3 * (peer_many_s - peer_s) / (many - FEW_UPDATES)
    ratio = peer_each_ms / each_ms
    print(f"{title}, {FEW_UPDATES} exact updates: {beside(ours_s, peer_s)}")
    print(f"  an update {each_ms:.3g} ms, peer {peer_each_ms:.3g}: {ratio:.1f} times")


def transforms_alone_ms(grid: tuple[int, ...]) -> float:
    """One update's FFTs: 13 pairs of elements each way, and the two planes each way."""
    images = torch.randn((15, *grid), dtype=torch.complex64, device=default_device())

    def fifty_updates() -> None:
        for _ in range(100):
            spectra = torch.fft.fft2(images)
        spectra[0, 0, 0].item()

    return 1e3 * warm_s(fifty_updates, 3) / 50


def s2ism(folder: Path) -> None:
    small, _, psfs = ism_speed.scan(256)
    for side in SIDES_PX:
        counts = repeated(small, side, side)
        many = 1000 if side < 1000 else 150
        beside_s2ism(f"{side}²", partial(photonloom.s2ism, counts, psfs), many, counts, psfs)
        method = Deconvolution(psfs, FEW_UPDATES)
        alone_ms = transforms_alone_ms(method.solver_for((side, side)).model.grid)
        default_ms = 1e3 * warm_s(partial(RestrainedDeconvolution(psfs, 1), counts), 9)
        print(
            f"  its FFTs alone {alone_ms:.3g} ms; the default image {default_ms:.3g} ms", flush=True
        )
    setting_up = partial(set_up, Recipe(), INSTRUMENT, repeated(small, 512, 512))
    print(f"calibration and PSFs at 512²: {warm_s(setting_up, 3):.2f} s")


def decay_psfs() -> np.ndarray:
    return element_psfs(RED, DETECTOR, POSE, [0, 720], (PIXEL_NM, PIXEL_NM))


def solve_decays(counts: np.ndarray, psfs: np.ndarray) -> Callable[[int], object]:
    """A function of the number of updates, with the memory that the job allows."""
    scan = DecayScan(counts.shape[:2], counts.__getitem__, counts[:128].mean(), np.zeros(25))
    response = Response(timing(0), 40)

    def solve(updates: int) -> object:
        method = DecayDeconvolution(psfs[:, None], updates, exact=True, memory_bytes=3e9)
        return method.decays(scan, response, ignore_progress)

    return solve


def s2flism(folder: Path) -> None:
    counts, _ = lifetime.scan_of(128)
    psfs = decay_psfs()
    kernels = psfs[:, :, :, None] * Response(timing(0), 40).histograms.astype(np.float32)
    ours = solve_decays(counts, psfs)
    beside_s2ism("128 x 128 x 91 x 25", ours, 400, counts.astype(np.float32), kernels)


def networks(folder: Path) -> None:
    sparse = sparse_volume(6, 920, 682)
    stack = tifffile.imread(TRIBOLIUM)
    movies = [normalised(np.stack([stack] * 3))]
    for name, make in NETWORKS.items():
        fill = Densifier(make(8), 8, intensity_scale(sparse))
        fill_ms = 1e3 * warm_s(partial(fill, sparse))
        batch = 4 if name == "slim" else 2  # as in the job
        trainer = Trainer(make(8), "cosine-ssim", steps=1500, rate=4e-4, batch=batch)
        step_ms = 1e3 * timed(partial(trainer.step, 0, movies), 100)
        print(f"{name}: 41 planes in {fill_ms:.0f} ms; a training step {step_ms:.1f} ms")
    shipped = Densifier(load_model().network, 8, intensity_scale(sparse))
    dense = shipped(sparse)
    with patch.object(torch.cuda, "is_available", return_value=False):
        expected = Densifier(load_model().network, 8, intensity_scale(sparse))(sparse)
    print(f"built in: {relative_error(dense, expected):.1e} from the CPU's result")
    part, rest = np.split(stack, 2, axis=2)
    tifffile.imwrite(folder / "part.tif", part)
    seconds = timed(partial(photonloom.train, folder / "part.tif", folder / "model"), 1)
    network = load_model(folder / "model").network
    [[_, lead_db]] = leads_db({"trained": network}, rest)
    print(f"Trained on Tribolium's left half in {seconds:.0f} s: {lead_db:+.2f} dB on the right")


def leonardo(folder: Path) -> None:
    striped = light_sheet.read("light-sheet/destripe_input")
    truth = light_sheet.read("light-sheet/destripe_truth")
    runs = [light_sheet.ours("destripe", folder, striped, method="leonardo") for _ in range(9)]
    ours_s = statistics.median(seconds for seconds, _ in runs)
    scores_db = [psnr_db(clean, truth) for _, clean in runs]
    print("ours, in dB:", np.sort(scores_db).round(1), flush=True)
    call = "DeStripe(backend='torch', n_epochs={}).train(x=data['x'][None, None, None], "
    call += "is_vertical=False, angle_offset=[0])"
    calls = [call.format(3), call.format(300)]
    (_, peer_s), theirs = peer_calls("from leonardo_toolset import DeStripe", calls, x=striped)
    print(f"peer {psnr_db(theirs.squeeze(), truth):.1f} dB;", beside(ours_s, peer_s))


def files(folder: Path) -> None:
    """Whole commands, with Python's and CUDA's start."""
    counts = repeated(ism_speed.scan(256)[0], 2000, 2000).astype(np.uint16)
    tifffile.imwrite(scan := folder / "scan.tif", np.moveaxis(counts, -1, 0))
    options = ("--axes", "CYX", "--pixel-nm", 40, *OPTICS)
    seconds, _ = run_measured("reconstruct", scan, "-o", folder / "a.tif", *options, quiet=True)
    assert (folder / "a.tif").exists()
    print(f"reconstruct, 2000²: {seconds:.1f} s")
    decays = write_dfd(folder / "scan.h5", repeated(lifetime.scan_of(128)[0], 512, 512))
    irf = write_dfd(folder / "irf.h5", scatterer(timing(0)))
    options = ("--irf", irf, "--method", "s2flism", *OPTICS)
    seconds, _ = run_measured("lifetime", decays, "-o", folder / "b.h5", *options, quiet=True)
    assert (folder / "b.h5").exists()
    print(f"lifetime, 512 x 512 x 91 x 25: {seconds:.1f} s")


def within_a_small_card(title: str, work: Callable[[], object]) -> None:
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    _, total_bytes = torch.cuda.mem_get_info()
    torch.cuda.set_per_process_memory_fraction(min(SMALL_CARD_BYTES / total_bytes, 1.0))
    began_s = time.perf_counter()
    try:
        work()
    except (RuntimeError, ValueError) as error:
        print(f"{title}: {describe(error)}", flush=True)
    else:
        peak_gb = torch.cuda.max_memory_allocated() / 1e9
        print(f"{title}: {time.perf_counter() - began_s:.1f} s, {peak_gb:.1f} GB", flush=True)
    torch.cuda.set_per_process_memory_fraction(1.0)


def memory(folder: Path) -> None:
    small, _, psfs = ism_speed.scan(256)
    large = repeated(small, 4000, 4000)
    for name in (None, "bm3d"):
        work = partial(photonloom.s2ism, large, psfs, regulariser=name, strength=1)
        within_a_small_card(f"s²ISM of 4000², regulariser {name}", work)
    live = repeated(small, 2000, 2000)
    within_a_small_card("the default at 2000²", lambda: RestrainedDeconvolution(psfs, 1)(live))
    stack = np.stack([repeated(small, 512, 512)] * 40)
    within_a_small_card(
        "3D deconvolution of 40 x 512²", lambda: set_up(Recipe("mid", 20), INSTRUMENT, stack)(stack)
    )
    solve = solve_decays(repeated(lifetime.scan_of(128)[0], 512, 512), decay_psfs())
    within_a_small_card("s²FLISM of 512 x 512 x 91 x 25", partial(solve, FEW_UPDATES))
    sparse = sparse_volume(6, 2048, 2048)

    def fill(name: str) -> None:
        Densifier(NETWORKS[name](8), 8, intensity_scale(sparse))(sparse)

    for name in NETWORKS:
        within_a_small_card(f"{name} on 6 x 2048²", partial(fill, name))
    striped = repeated(light_sheet.read("light-sheet/destripe_input"), 2048, 2048)
    for angles_deg in ((0.0,), (-5.0, 0.0, 5.0)):
        destripe = LeonardoDestriper("left", angles_deg, Stripes())
        within_a_small_card(
            f"leonardo on 2048² at {angles_deg}", partial(destripe, striped, striped > 0)
        )


if __name__ == "__main__":
    print(f"{describe_device()}, PyTorch {torch.__version__}")
    for part in sys.argv[2:] or ("s2ism", "s2flism", "networks", "leonardo", "files", "memory"):
        with tempfile.TemporaryDirectory() as scratch:
            globals()[part](Path(scratch))
