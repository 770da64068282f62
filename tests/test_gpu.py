"""Every path that computes on a GPU, against the same on the CPU, and with little memory."""

import gc
from contextlib import contextmanager

import numpy as np
import pytest
import tifffile
import torch

import photonloom
from app.errors import Cancelled, describe
from app.networks.files import NETWORKS, load_model
from reconstruction.descent import Descent
from reconstruction.errors import TOO_LITTLE_GPU_MEMORY
from reconstruction.ism.methods import Instrument, set_up
from reconstruction.ism.psf import element_psfs
from reconstruction.ism.recipe import REGULARISERS, Recipe
from reconstruction.lifetime.focus.deconvolution import DecayDeconvolution, DecayScan
from reconstruction.lifetime.response import Response
from reconstruction.lightsheet.destripe import Destriper
from reconstruction.lightsheet.leonardo import fit
from reconstruction.lightsheet.leonardo.destriper import LeonardoDestriper
from reconstruction.lightsheet.shadows.finding import trained_network
from reconstruction.lightsheet.stripes import Stripes
from reconstruction.metrics import psnr_db
from reconstruction.progress import ignore_progress
from reconstruction.volumes.densify import Densifier
from reconstruction.volumes.normalisation import intensity_scale
from reconstruction.volumes.training import Trainer, normalised
from simulators.light_sheet_damage import thin_shadows
from simulators.stacks import dense_stack
from tests.decays import DETECTOR, PIXEL_NM, POSE, RED, counts_of, sectioned, structure, timing
from tests.support import ENVIRONMENT, relative_error, run_command, synthetic_scan

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
INSTRUMENT = Instrument(DETECTOR, RED, (40, 40), z_step_nm=400)


def on_both(work):
    """What `work` gives on the GPU, and on the CPU."""
    allocations = torch.cuda.memory_stats().get("allocation.all.allocated", 0)
    on_gpu = work()
    assert torch.cuda.memory_stats()["allocation.all.allocated"] > allocations
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "is_available", lambda: False)
        patch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
        trained_network.cache_clear()
        on_cpu = work()
    trained_network.cache_clear()
    return on_gpu, on_cpu


@contextmanager
def gpu_memory_of(free_bytes):
    gc.collect()
    torch.cuda.empty_cache()
    _, total_bytes = torch.cuda.mem_get_info()
    allowed_bytes = torch.cuda.memory_reserved() + free_bytes
    torch.cuda.set_per_process_memory_fraction(allowed_bytes / total_bytes)
    try:
        yield
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


@pytest.fixture(scope="module")
def scan():
    return synthetic_scan(RED, DETECTOR, POSE, shape=(96, 120))


@pytest.fixture(scope="module")
def stack():
    return dense_stack(1, (17, 72, 88))[0]


def untrained(name):
    """A network whose correction is not zero, as a new one's is."""
    torch.manual_seed(0)
    network = NETWORKS[name](8)
    torch.nn.init.normal_(network.tail.weight, std=0.1)
    return network


def decays_of(counts, iterations):
    psfs = element_psfs(RED, DETECTOR, POSE, [0, 720], (PIXEL_NM, PIXEL_NM))
    scan = DecayScan(counts.shape[:2], counts.__getitem__, counts.mean(), np.zeros(25))
    return DecayDeconvolution(psfs[:, None], iterations), scan


@pytest.mark.parametrize(
    "text",
    [
        "CUDA out of memory. Tried to allocate 20.00 MiB. GPU 0 has a total capacity of 8 GiB",
        "CUDA error: out of memory\nCUDA kernel errors might be asynchronously reported",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cuFFT error: CUFFT_ALLOC_FAILED",
    ],
)
def test_each_librarys_lack_of_gpu_memory_is_said_alike(text):
    assert describe(RuntimeError(text)) == TOO_LITTLE_GPU_MEMORY


@needs_gpu
@pytest.mark.parametrize(
    "recipe",
    [
        *(Recipe(iterations=rule) for rule in ("auto", "flux", "snr")),
        *(Recipe(iterations=12, regulariser=name) for name in REGULARISERS),
        Recipe(iterations=20, exact=True),
        Recipe(iterations=20, upsample=True),
        Recipe("mid"),
    ],
)
def test_ism_is_tuned_and_solved_as_on_the_cpu(scan, recipe):
    counts, _, _ = scan

    def work():
        method = set_up(recipe, INSTRUMENT, counts)
        return method.parameters, method(counts)

    (found, image), (expected, expected_image) = on_both(work)
    assert found == expected
    assert relative_error(image, expected_image) < 1e-3


@needs_gpu
def test_a_stack_is_deconvolved_as_on_the_cpu(scan):
    counts = np.stack([scan[0][:48, :56] * share for share in (0.5, 1, 0.7)])
    recipe = Recipe("mid", iterations=10)
    assert relative_error(*on_both(lambda: set_up(recipe, INSTRUMENT, counts)(counts))) < 1e-3


@needs_gpu
def test_the_default_image_agrees_with_the_cpus(scan):
    counts, _, _ = scan
    assert relative_error(*on_both(lambda: set_up(Recipe(), INSTRUMENT, counts)(counts))) < 1e-2


@needs_gpu
def test_a_scan_too_large_for_the_gpu_is_tiled(scan):
    counts, _, psfs = scan
    counts = np.tile(counts, (10, 8, 1))
    whole = photonloom.s2ism(counts, psfs, 10)
    with gpu_memory_of(400e6):
        tiled = photonloom.s2ism(counts, psfs, 10)
    assert relative_error(tiled, whole) < 1e-3


@needs_gpu
@pytest.mark.parametrize("scale", [1, 300, 0.5], ids=["bytes", "large counts", "fractions"])
def test_lifetimes_and_dyes_are_as_on_the_cpu(scale):
    counts = scale * counts_of([(structure(0, 0, 150)[1], timing(2.2, bins=24))])
    solver, decay_scan = decays_of(counts, iterations=10)
    response = Response(timing(0, bins=24), 40)
    dyes = np.stack([timing(1, bins=24), timing(4, bins=24)], axis=1)

    def work():
        decays = solver.decays(decay_scan, response, ignore_progress)
        unmixed = solver.unmix(decay_scan, dyes, ignore_progress)
        in_focus = sectioned(counts, decays.sum(axis=-1))
        return decays, unmixed, in_focus.counts, in_focus.variance

    for found, expected in zip(*on_both(work), strict=True):
        assert relative_error(found, expected) < 1e-3


@needs_gpu
def test_decays_too_large_for_the_gpu_are_tiled():
    counts = counts_of([(structure(0, 0, 150, (300, 300))[1], timing(2.2, bins=24))])
    solver, decay_scan = decays_of(counts, iterations=3)
    response = Response(timing(0, bins=24), 40)
    whole = solver.decays(decay_scan, response, ignore_progress)
    with gpu_memory_of(300e6):
        tiled = solver.decays(decay_scan, response, ignore_progress)
    assert relative_error(tiled, whole) < 1e-2


@needs_gpu
@pytest.mark.parametrize("name", ["built in", *NETWORKS])
def test_planes_are_filled_in_as_on_the_cpu(stack, name):
    """With TF32 convolutions, they differ by more than this."""
    sparse = stack[::8]

    def work():
        network = load_model().network if name == "built in" else untrained(name)
        fill = Densifier(network, 8, intensity_scale(sparse))
        return np.stack([fill(sparse), fill(sparse[::-1])])

    assert relative_error(*on_both(work)) < 2e-6


@needs_gpu
def test_what_a_network_remembers_need_not_fit_on_the_gpu(stack):
    sparse = np.tile(stack[:16], (1, 12, 10))

    def second_volume():
        fill = Densifier(untrained("tdnn"), 8, intensity_scale(sparse))
        fill(sparse)
        return fill(sparse[::-1])

    expected = second_volume()
    with gpu_memory_of(1.2e9):
        assert relative_error(second_volume(), expected) < 2e-6


@needs_gpu
@pytest.mark.parametrize("name", NETWORKS)
def test_replayed_training_goes_as_on_the_cpu(stack, name):
    movies = [normalised(np.stack([stack, stack[::-1]]))]

    def work():
        trainer = Trainer(untrained(name), "cosine-ssim", steps=10, rate=1e-3, batch=2)
        return [trainer.step(number, movies) for number in range(10)]

    found, expected = on_both(work)
    np.testing.assert_allclose(found, expected, rtol=0.01)
    assert work() == found


@needs_gpu
@pytest.mark.parametrize("name", NETWORKS)
def test_a_model_trained_on_the_gpu_resumes_and_works_without_one(stack, tmp_path, name):
    path = tmp_path / "stack.tif"
    tifffile.imwrite(path, np.stack([stack, stack]), imagej=True, metadata={"axes": "TZYX"})
    model = tmp_path / "model"

    def cancel_halfway(share):
        if share == 0.5:
            raise Cancelled

    with pytest.raises(Cancelled):
        photonloom.train(path, model, network=name, steps=12, on_progress=cancel_halfway)
    photonloom.train(path, model, network=name, steps=12, resume=True)
    sparse = tmp_path / "sparse.tif"
    tifffile.imwrite(sparse, stack[::4].astype(np.float32))
    photonloom.densify(sparse, tmp_path / "gpu.tif", model=model)
    no_gpu = ENVIRONMENT | {"CUDA_VISIBLE_DEVICES": "-1"}
    done = run_command("densify", sparse, "-o", tmp_path / "cpu.tif", "--model", model, env=no_gpu)
    assert done.returncode == 0, done.stderr
    found, expected = (tifffile.imread(tmp_path / f"{device}.tif") for device in ("gpu", "cpu"))
    assert relative_error(found, expected) < 1e-5


LEONARDO = LeonardoDestriper("left", (0,), Stripes())


@needs_gpu
def test_the_same_shadows_are_found_as_on_the_cpu(stack):
    striped = stack[8] * thin_shadows(stack[8].shape, 0, inside=False)
    found, expected = on_both(lambda: Destriper("left")(striped))
    assert psnr_db(found, expected) > 45


@needs_gpu
def test_leonardo_removes_stripes_as_well_as_on_the_cpu(stack):
    truth = stack[8]
    striped = truth * thin_shadows(truth.shape, 0, inside=False)
    found, expected = on_both(lambda: LEONARDO(striped, striped > 0))
    assert psnr_db(found, truth) > psnr_db(expected, truth) - 0.5


@needs_gpu
def test_leonardo_is_never_cancelled_while_its_step_is_recorded(stack, monkeypatch):
    monkeypatch.setattr(fit, "_LARGE_TENSOR", 1000)

    def cancel_later(share):
        assert not torch.cuda.is_current_stream_capturing()
        if share > 0.1:
            raise Cancelled

    with pytest.raises(Cancelled):
        LEONARDO(stack[8], stack[8] > 0, 0, cancel_later)


@needs_gpu
def test_a_descent_works_after_one_that_ran_out_of_memory_while_recording():
    def descend(bytes_while_recording):
        weight = torch.ones(1, device="cuda", requires_grad=True)

        def loss():
            square = weight.square().sum()
            if torch.cuda.is_current_stream_capturing():
                torch.empty(bytes_while_recording, dtype=torch.uint8, device="cuda")
            return square

        descent = Descent(loss, torch.optim.SGD([weight], lr=0.25))
        return [descent.step() for _ in range(6)]

    with gpu_memory_of(100e6), pytest.raises(RuntimeError) as raised:
        descend(1_000_000_000)
    assert describe(raised.value) == TOO_LITTLE_GPU_MEMORY
    assert descend(1) == [0.25**step for step in range(6)]


@needs_gpu
@pytest.mark.parametrize(
    ("job", "options"),
    [
        ("densify", {}),
        ("train", {"network": "tinn", "steps": 6}),
        ("destripe", {"method": "leonardo", "light_from": "left"}),
        (
            "reconstruct",
            {"axes": "CYX", "excitation_nm": 640, "emission_nm": 660, "na": 1.4, "pixel_nm": 40},
        ),
    ],
)
def test_a_full_gpu_gives_one_message_and_no_file(stack, tmp_path, job, options):
    path = tmp_path / "in.tif"
    tifffile.imwrite(path, np.tile(stack, (2, 5, 5))[:25])
    out = tmp_path / ("model" if job == "train" else "out.tif")
    with gpu_memory_of(20e6), pytest.raises((RuntimeError, ValueError)) as raised:
        getattr(photonloom, job)(path, out, **options)
    assert describe(raised.value) == TOO_LITTLE_GPU_MEMORY
    assert list(tmp_path.iterdir()) == [path]
