import csv
import json

import h5py
import numpy as np
import pytest
import tifffile
import torch
from scipy import ndimage

import photonloom
from acquisition.errors import AcquisitionError
from app.errors import Cancelled
from app.jobs.catalogue import JOBS
from app.networks.files import load_model, shipped
from reconstruction.volumes.densify import Densifier
from reconstruction.volumes.losses import cosine_weights
from reconstruction.volumes.networks import linear
from reconstruction.volumes.normalisation import intensity_scale
from reconstruction.volumes.scoring import interpolations, scores
from reconstruction.volumes.thesis_networks import Tdnn
from simulators.stacks import dense_stack
from tests.support import SHARED, call_command, centroid
from tests.volumes import bead_scan, calcium_movie, corner_error_px, match_neurons, plane_matrices

SHAPE = (190, 150)


@pytest.fixture
def saved(tmp_path):
    def save(values, name="in é.tif", **options):
        tifffile.imwrite(tmp_path / name, values, **(options or {"photometric": "minisblack"}))
        return tmp_path / name

    return save


def test_alignment_finds_turned_scaled_and_uneven_planes(saved, tmp_path):
    matrices, depths_um = plane_matrices(np.random.default_rng(0), SHAPE, 4), [0, 17.3, 41.1, 58.6]
    scan = bead_scan(0, matrices, depths_um, SHAPE, tilt=0.004)
    scan[:, :, 70, 90] = 9000  # a hot pixel
    dark = np.tile(np.arange(150) % 7 + 95, (3, 4, 190, 1)).astype(np.uint16)
    options = ("--z-step-um", 2, "--dark", saved(dark, "dark.tif"))
    done = call_command("align", saved(scan), "-o", out := tmp_path / "a.json", *options)
    assert done.returncode == 0, done.stderr
    found = json.loads(out.read_text())
    assert corner_error_px(found, matrices, SHAPE) < 0.3
    for name, expected, within in (
        ("z_um", depths_um, 0.3),
        ("brightness", 0.9 ** np.arange(4), 0.05),
    ):
        np.testing.assert_allclose([p[name] for p in found["planes"]], expected, atol=within)
    assert found["planes"][2]["dark"] == dark[0, 0, 0].tolist()

    volume = np.stack([scan[round(8 + z / 2), plane] for plane, z in enumerate(depths_um)])
    volume[:, 70, 90] = volume[:, 70, 91]
    sparse = saved(volume, "volume.tif", imagej=True, metadata={"axes": "ZYX"})
    photonloom.reconstruct(sparse, tmp_path / "aligned.tif", alignment=out)
    aligned = tifffile.imread(tmp_path / "aligned.tif")
    shared = ndimage.binary_erosion((aligned > 0).all(axis=0), iterations=2)
    assert np.corrcoef(aligned[:, shared]).min() > 0.9


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda scan: np.random.default_rng(0).poisson(100, scan.shape), "plane 0 shows 0 beads"),
        (lambda scan: 0 * scan, "plane 0 shows 0 beads"),
        (lambda scan: scan[:17], "plane 1 is sharpest at the end"),
        (lambda scan: np.stack([scan[:, 0], scan[:, 1, ::-1]], 1), "no pattern of beads in common"),
    ],
)
def test_a_scan_that_cannot_align_is_refused(saved, tmp_path, spoil, message):
    scan = bead_scan(1, np.array([np.eye(3)] * 2), [0, 20], (120, 100))
    path = saved(spoil(scan).astype(np.uint16))
    with pytest.raises(AcquisitionError, match=message):
        photonloom.align(path, tmp_path / "a.json", z_step_um=2)
    assert list(tmp_path.iterdir()) == [path]


def test_bead_widths_are_corrected_for_the_bead(saved, tmp_path):
    stack = np.zeros((30, 70, 90))
    stack[15, [20, 50, 30], [20, 35, 70]] = 1e6
    widths_um = np.array([2.0, 0.5, 0.4])
    stack = ndimage.gaussian_filter(stack, np.hypot(widths_um, 0.3) / 2.3548 / (0.25, 0.1, 0.1))
    path = saved(np.random.default_rng(0).poisson(stack + 50).astype(np.uint16))
    found = photonloom.beads(path, tmp_path / "b.csv", bead_um=0.3, z_step_um=0.25, pixel_um=0.1)
    assert found["planes"][0]["fwhm_um"] == pytest.approx(widths_um, rel=0.04)
    assert len((tmp_path / "b.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize("settings", [{"spatial_compression": 2}, {"temporal_compression": 2}])
def test_compression_keeps_distances_true(edited_rig, tmp_path, settings):
    rig = edited_rig("sim-transim", simulation="beads_um = [[0, -40, 10], [0, 55, 10]]")
    photonloom.record(rig, tmp_path / "a.h5", frames=2, settings=settings)
    summary = photonloom.info(tmp_path / "a.h5")
    faster = settings.get("temporal_compression", 1)
    assert summary["frame_period_s"] == pytest.approx(0.02 / faster)
    assert summary["pixel_size_um"] == pytest.approx([1.625, 0.8125])
    with h5py.File(tmp_path / "a.h5") as file:
        frame = file["cameras/camera1/frames"][1].astype(float) - 100
    for y_um in (-40, 55):
        at = ((len(frame) - 1) / 2 + y_um / 1.625, 99.5 + 10 / 0.8125)
        np.testing.assert_allclose(centroid(frame, at, 4), at, atol=0.3)


def test_the_shipped_model_beats_interpolation_on_unseen_specimens():
    assert shipped().stat().st_size < 5e6
    network, leads = load_model().network, []
    for seed in range(30):
        noisy, clean = dense_stack(seed, (25, 64, 64))
        ours = scores(Densifier(network, 8, intensity_scale(noisy[::8]))(noisy[::8]), clean, 8)
        plain = [scores(volume, clean, 8) for volume in interpolations(noisy[::8], 8).values()]
        leads.append(
            [ours[name] - max(each[name] for each in plain) for name in ("psnr_db", "ssim")]
        )
    assert (np.mean(leads, axis=0) > (2, 0)).all()


@pytest.mark.parametrize(("factor", "dtype"), [(8, np.uint16), (3, np.float32), (16, np.uint8)])
def test_densify_keeps_measured_planes_and_marks_the_rest(saved, tmp_path, factor, dtype):
    stack = dense_stack(5, (57, 37, 50))[0]
    stack = (stack * 250 / stack.max()).astype(dtype)
    sizes = {"resolution": (2, 2), "metadata": {"axes": "ZYX", "spacing": 4, "unit": "um"}}
    found = photonloom.densify(
        saved(stack[::8], imagej=True, **sizes), tmp_path / "d.h5", factor=factor
    )
    with h5py.File(tmp_path / "d.h5") as file:
        dense = file["image"][:]
    assert (dense.shape, dense.dtype) == ((7 * factor + 1, 37, 50), dtype)
    np.testing.assert_array_equal(dense[::factor], stack[::8])
    assert dense.mean() == pytest.approx(stack.mean(), rel=0.03)
    summary = photonloom.info(tmp_path / "d.h5")
    assert summary["z_step_um"] == pytest.approx(4 / factor)
    assert summary["provenance"]["inferred_planes"] == found["inferred_planes"]
    assert len(found["inferred_planes"]) == 7 * (factor - 1)


def test_tiles_and_runs_of_gaps_do_not_show():
    network, sparse = load_model().network, dense_stack(2, (57, 40, 300))[0][::8] / 1000
    with torch.inference_mode():
        whole = network(torch.from_numpy(sparse)[None])[0][0].numpy()
    network.tile_px = 64
    assert abs(Densifier(network, 8, (0, 1))(sparse) - whole).max() < 0.02 * np.ptp(whole)


def test_a_recording_is_aligned_before_it_is_densified(tmp_path):
    photonloom.record("sim-transim", tmp_path / "a.h5", frames=2, settings={"rows": 64})
    for job in ("reconstruct", "densify"):
        JOBS[job](tmp_path / "a.h5", tmp_path / f"{job}.tif")
    aligned, dense = (
        tifffile.imread(tmp_path / f"{job}.tif") for job in ("reconstruct", "densify")
    )
    np.testing.assert_array_equal(dense[:, ::8], aligned)


@pytest.mark.parametrize("network", ["slim", "tinn", "tdnn"])
@pytest.mark.usefixtures("reports_not_rendered")
def test_training_resumes_where_it_was_cancelled(saved, tmp_path, network):
    movie = np.stack([dense_stack(1, (9, 40, 24))[0]] * 2)
    path = saved(
        movie, imagej=True, resolution=(2, 2), metadata={"axes": "TZYX", "spacing": 1, "unit": "um"}
    )
    options = {"network": network, "steps": 4, "factor": 4}

    def cancel_halfway(share):
        if share == 0.5:
            raise Cancelled

    found = photonloom.train(path, tmp_path / "straight", **options)
    assert len(found["noisy"]["cubic"]["ssim_by_plane"]) == 9
    with pytest.raises(Cancelled, match="from step 2"):
        photonloom.train(path, tmp_path / "resumed", on_progress=cancel_halfway, **options)
    photonloom.train(path, tmp_path / "resumed", resume=True, **options)
    straight, resumed = (
        load_model(tmp_path / n).network.state_dict() for n in ("straight", "resumed")
    )
    torch.testing.assert_close(resumed, straight, atol=1e-4, rtol=0)
    remarks = photonloom.densify(path, tmp_path / "d.tif", model=tmp_path / "resumed")["remarks"]
    assert "trained on planes 4 µm apart, but this file has planes 1 µm apart" in remarks


def test_training_reports_against_clean_truth_and_on_beads(saved, tmp_path):
    noisy, clean = dense_stack(4, (17, 32, 40))
    beads = np.zeros((33, 40, 50))
    beads[[14, 18], [12, 28], [14, 35]] = 1e5
    beads = np.random.default_rng(0).poisson(ndimage.gaussian_filter(beads, (3, 1.5, 1.5)) + 10)
    files = {"validation": noisy, "clean": clean, "beads": beads.astype(np.uint16)}
    options = {name: saved(values, f"{name}.tif") for name, values in files.items()}
    found = photonloom.train(saved(noisy), tmp_path / "model", steps=2, loss="mae", **options)
    assert found["clean"]["network"]["psnr_db"] > found["clean"]["linear"]["psnr_db"]
    widths = {name: width[0] for name, width in found["bead_fwhm_voxels"].items()}
    assert widths["truth"] == pytest.approx(3 * 2.355, rel=0.05)
    assert widths["network"] < widths["linear"]


def test_a_network_that_remembers_flickers_less():
    frames = torch.randn(6, 1, 3, 24, 32, generator=torch.Generator().manual_seed(0)) * 0.05
    network, state, volumes = Tdnn(4), (), []
    with torch.inference_mode():
        for frame in frames:
            volume, state = network(frame, state)
            volumes.append(volume)
    plain = torch.stack([linear(frame, 4) for frame in frames])
    assert torch.stack(volumes).diff(dim=0).std() < 0.8 * plain.diff(dim=0).std()
    assert cosine_weights(9, 4)[[0, 2, 4]].tolist() == pytest.approx([1, 2, 1])


def test_a_pickled_model_is_never_run(saved, tmp_path):
    torch.save({"weights": torch.ones(3)}, tmp_path / "model.pt")
    with pytest.raises(AcquisitionError, match="is not a model written by"):
        photonloom.densify(
            saved(np.ones((5, 20, 30))), tmp_path / "d.tif", model=tmp_path / "model.pt"
        )


@pytest.mark.parametrize("case", [{}, {"sigma_px": 1.5, "cells": 90, "light": 150}])
def test_traces_find_the_active_neurons_of_a_moving_sample(saved, tmp_path, case):
    movie, centres, activity = calcium_movie(11, **case)
    photonloom.traces(saved(movie), tmp_path / "t.h5", rate_hz=10)
    with h5py.File(tmp_path / "t.h5") as file:
        found, false, correlations = match_neurons(file, centres, activity)
        assert found >= 0.9 and false < 0.1 and np.median(correlations) > 0.9
        assert (np.diff(file["snr"]) <= 0).all()
        together = np.linalg.norm(file["centre_px"][:][:, None] - centres[:6], axis=-1).argmin(
            axis=0
        )
        assert set(file["group"][:][together]) == {1}
        table = np.array(list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1:], float)
        np.testing.assert_allclose(table.T, [np.arange(500) / 10, *file["dff"]], rtol=1e-3)


@pytest.mark.parametrize("light", [0, 100])
def test_a_movie_with_no_activity_has_no_neurons(saved, tmp_path, light):
    movie = np.random.default_rng(0).poisson(light, (200, 40, 50)).astype(np.uint16)
    assert photonloom.traces(saved(movie), tmp_path / "t.h5")["neurons"] == 0


@pytest.mark.skipif(not SHARED.is_dir(), reason="the reference data is not beside the checkout")
def test_measured_beads_have_plausible_widths(tmp_path):
    found = photonloom.beads(
        SHARED / "stacks/beads.tif", tmp_path / "b.csv", z_step_um=0.125, pixel_um=0.022
    )
    z, y, x = found["planes"][0]["fwhm_um"]
    assert 0.13 < x <= y < 0.3 and 2 * y < z < 0.8
