import json

import h5py
import numpy as np
import pytest
import tifffile
from scipy import ndimage

import photonloom
from acquisition.errors import FileError
from reconstruction.ism.detectors import DETECTORS, DetectorPose
from reconstruction.ism.optics import Optics
from tests.support import relative_error, synthetic_scan

OPTICS = {"excitation_nm": 488, "emission_nm": 522, "na": 1.4}


def save_scan(path, counts):
    metadata = {"axes": "CYX", "unit": "um"}
    tifffile.imwrite(
        path, np.moveaxis(counts, -1, 0), imagej=True, resolution=(25, 25), metadata=metadata
    )


@pytest.mark.parametrize(("name", "pitch_nm"), [("spad5x5", 150), ("airyscan32", 95)])
def test_self_calibration_is_as_good_as_knowing_the_psfs(tmp_path, name, pitch_nm):
    detector, pose = DETECTORS[name], DetectorPose(pitch_nm, -2.2, True)
    counts, truth, psfs = synthetic_scan(Optics(**OPTICS), detector, pose, photons=100)
    offsets = np.random.default_rng(0).integers(8, 21, detector.elements) * detector.analog
    save_scan(tmp_path / "in.tif", (counts + offsets).astype(np.uint16))
    errors = {}
    for method in ("sum", "apr", "s2ism"):
        out = tmp_path / f"{method}.h5"
        photonloom.reconstruct(tmp_path / "in.tif", out, method=method, iterations=20, **OPTICS)
        with h5py.File(out) as file:
            errors[method] = relative_error(file["image"][:], truth[0])
            assert file["image"].attrs["pixel_size_um"] == pytest.approx([0.04, 0.04])
            assert json.loads(file["photonloom_result"].attrs["provenance"])["method"] == method
    assert errors["s2ism"] < 1.05 * relative_error(photonloom.s2ism(counts, psfs)[0], truth[0])
    assert errors["s2ism"] < errors["apr"] < errors["sum"]


def test_the_reference_scan_needs_only_wavelengths_and_aperture(shared_ism, tmp_path):
    out = tmp_path / "out.ome.tif"
    photonloom.reconstruct(
        shared_ism / "filaments_mcs.h5", out, excitation_nm=640, emission_nm=660, na=1.4
    )
    with np.load(shared_ism / "filaments_answers.npz") as answers:
        assert relative_error(tifffile.imread(out), answers["truth"][0]) < 0.44


def test_the_measured_worm_gains_banding_and_loses_its_background(shared_ism, tmp_path):
    source = shared_ism / "celegans_airyscan.tif"
    photonloom.reconstruct(source, tmp_path / "worm.ome.tif", detector="airyscan32", **OPTICS)
    image, summed = tifffile.imread(tmp_path / "worm.ome.tif"), tifffile.imread(source).sum(axis=0)
    cords = ndimage.binary_erosion(summed > summed.max() / 2, iterations=2)

    def banding(picture):
        bands = ndimage.gaussian_filter(picture, 1.0) - ndimage.gaussian_filter(picture, 2.5)
        return bands[cords].std() / picture[cords].mean()

    assert banding(image) > 2 * banding(summed.astype(float))
    assert np.median(image) / image[cords].mean() < np.median(summed) / summed[cords].mean() / 5


def test_a_dark_scan_says_that_it_could_not_be_calibrated(tmp_path):
    save_scan(tmp_path / "dark.tif", np.zeros((20, 30, 25), np.uint16))
    found = photonloom.reconstruct(tmp_path / "dark.tif", tmp_path / "out.ome.tif", **OPTICS)
    assert found["calibration"] == "guess"
    assert not tifffile.imread(tmp_path / "out.ome.tif").any()


@pytest.mark.parametrize("method", ["sum", "apr", "s2ism"])
def test_nan_is_refused_and_leaves_nothing(tmp_path, method):
    counts = np.ones((20, 30, 25), np.float32)
    counts[3, 4, 5] = np.nan
    save_scan(tmp_path / "nan.tif", counts)
    with pytest.raises(FileError, match=r"nan\.tif holds NaN"):
        photonloom.reconstruct(tmp_path / "nan.tif", tmp_path / "out.h5", method=method, **OPTICS)
    assert len(list(tmp_path.iterdir())) == 1
