import csv
import json

import h5py
import numpy as np
import pytest
import roifile
from hypothesis import given, settings
from hypothesis.extra.numpy import arrays
from skimage.measure import points_in_poly

import photonloom
from acquisition.errors import FileError, SettingsError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.series import Shape, for_each_plane
from app.jobs.neurons import saving
from app.jobs.neurons.handing.rois import outlines
from app.viewing.captions import plane_name
from tests.neuron_results import BOXES, DARK, ONSETS, known_traces, write_known
from tests.recordings import RELEASED


@pytest.fixture(scope="module")
def curated(tmp_path_factory):
    """Neurons 3 and 6 are accepted in plane 0, and 5 in plane 1. Its frames pause once."""
    times_s = np.arange(200) / 10 + 30 * (np.arange(200) >= 195)
    path = write_known(
        tmp_path_factory.mktemp("curated") / "Poisson zèbre.h5",
        simulated=True,
        warnings=("movie.tif: It was stopped.",),
        times_s=for_each_plane(times_s, Shape(200, 2, 1, 1, 1)),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(saving, "update_companions", lambda *given: [])
        photonloom.curate(path, reject=4, merge="1+2")
    return path


def faults_in(path, threshold):
    import nwbinspector

    found = nwbinspector.inspect_nwbfile(path, importance_threshold=threshold)
    return [f"{each.check_function_name}: {each.message}" for each in found]


def test_nwb_holds_the_accepted_neurons_in_its_own_axis_order(curated, tmp_path):
    import pynwb

    out = tmp_path / "Poisson zèbre.NWB"
    told = {"subject_id": "é7", "species": "Danio rerio", "age": "6,5 dpf", "sex": "Female"}
    answer = photonloom.neurons(curated, out, **told)
    assert answer["remarks"].endswith("--indicator, --location.")
    assert faults_in(out, "CRITICAL") == []
    assert [photonloom.info(out)[key] for key in ("neurons", "simulated")] == [3, True]
    result = NeuronResult(curated)
    with pynwb.NWBHDF5IO(out) as reader:
        nwb = reader.read()
        module = nwb.processing["ophys"]
        cells = module["ImageSegmentation"]["plane0"]
        assert cells.id[:].tolist() == [3, 6]
        mask = cells["pixel_mask"][0]
        assert (set(mask["x"]), set(mask["y"])) == (set(range(20, 27)), set(range(12, 15)))
        assert module["MeanImages"]["plane0"].data[26, 12] == result.mean_image[0, 12, 26]
        assert cells.imaging_plane.grid_spacing[:].tolist() == [0.25e-6, 0.5e-6]
        names = ("Fluorescence", "DfOverF", "InferredSpikes", "Ratio")
        for name, kind in zip(names, result.kinds, strict=True):
            np.testing.assert_array_equal(module[name]["plane0"].data[:, 1], result.trace(5, kind))
            np.testing.assert_array_equal(module[name]["plane1"].data[:, 0], result.trace(4, kind))
            np.testing.assert_array_equal(module[name]["plane1"].timestamps, result.times_s)
        assert module["shift_plane1"].data[3].tolist() == [-1.5, 0.5]
        np.testing.assert_allclose(nwb.trials["onset_time"][:], ONSETS / 10)
        assert nwb.events["markers"]["text"][0] == "Lumière, 5 s"
        (dark,) = nwb.invalid_times.to_dataframe().itertuples()
        assert (dark.start_time, dark.stop_time) == pytest.approx((0.7, 1))
        assert list(dark.tags) == ["plane 0: dark", "plane 1: dark"]
        assert nwb.session_description.startswith("SIMULATED") and "was stopped" in nwb.notes
        steps = json.loads(nwb.data_collection)["steps"]
        assert [step["job"] for step in steps] == ["traces", "curate", "neurons"]
        assert (nwb.subject.subject_id, nwb.subject.age, nwb.subject.sex) == ("é7", "P6.5D", "F")
        assert nwb.session_start_time.isoformat() == "2026-03-04T10:20:30+01:00"


def test_nwb_with_no_options_invents_nothing_and_passes(tmp_path):
    answer = photonloom.neurons(RELEASED / "traces-1.h5", tmp_path / "old.nwb")
    assert "placeholder" in answer["warnings"][0] and "--subject-id" in answer["remarks"]
    assert faults_in(tmp_path / "old.nwb", "CRITICAL") == []
    with h5py.File(tmp_path / "old.nwb") as nwb, h5py.File(RELEASED / "traces-1.h5") as old:
        subject = {name: text[()] for name, text in nwb["general/subject"].items()}
        assert (subject["subject_id"], subject["sex"], subject["age"]) == (
            b"unknown",
            b"U",
            b"P0D/",
        )
        assert "species" not in subject
        np.testing.assert_array_equal(nwb["processing/ophys/DfOverF/plane0/data"], old["dff"][:].T)


@settings(max_examples=30, derandomize=True, deadline=None)
@given(arrays(bool, (5, 7)).filter(np.any))
def test_outlines_enclose_exactly_the_pixels(mask):
    y, x = np.indices(mask.shape).reshape(2, -1)
    centres = np.column_stack([x, y]) + 0.5
    crossings = sum(points_in_poly(centres, loop) for loop in outlines(*np.nonzero(mask)))
    np.testing.assert_array_equal(crossings % 2, mask.ravel())


def test_rois_have_the_neurons_names_planes_and_corners(curated, tmp_path):
    photonloom.neurons(curated, tmp_path / "RoiSet.zip")
    assert photonloom.info(tmp_path / "RoiSet.zip")["neurons"] == 3
    rois = roifile.roiread(tmp_path / "RoiSet.zip")
    assert [(roi.name, roi.z_position) for roi in rois] == [
        ("neuron_3_SIMULATED", 1),
        ("neuron_5_SIMULATED", 2),
        ("neuron_6_SIMULATED", 1),
    ]
    assert sorted(rois[0].coordinates().tolist()) == [[20, 12], [20, 15], [27, 12], [27, 15]]


@pytest.mark.parametrize("content", ["dff", "spikes", "ratio", "fluorescence", "trials"])
def test_a_table_holds_the_accepted_neurons(curated, tmp_path, content):
    photonloom.neurons(curated, tmp_path / "a.csv", content=content)
    with (tmp_path / "a.csv").open(encoding="utf-8-sig", newline="") as text:
        lines = list(csv.DictReader(text))
    if content == "trials":
        expected = known_traces()[4].dff[ONSETS[:, None] + np.arange(-5, 10)].mean(axis=0)
        assert (lines[0]["condition"], lines[0]["lag_s"]) == ("Lumière, 5 s", "-0.5")
    else:
        expected = getattr(known_traces()[4], content)
    np.testing.assert_allclose([float(line["neuron_5"]) for line in lines], expected, rtol=1e-3)
    assert "neuron_4" not in lines[0] and "neuron_6" in lines[0]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("a.nwb", {}, "no times, which NWB needs: give --rate-hz"),
        ("a.nwb", {"age": "P30"}, "a number and its unit"),
        ("a.nwb", {"started": "2999-01-01"}, "in the future"),
        ("a.nwb", {"content": "rois"}, "ends in .zip"),
        ("a.csv", {"content": "trials"}, "has no trials"),
        ("a.csv", {"times": "0:50"}, "give --times to `traces`"),
        ("a.zip", {"species": "Danio rerio"}, "only for NWB"),
    ],
)
def test_what_cannot_be_handed_on_is_refused(tmp_path, name, options, message):
    path = write_known(tmp_path / "untimed.h5", timed=False)
    with pytest.raises((FileError, SettingsError), match=message):
        photonloom.neurons(path, tmp_path / name, **options)
    assert list(tmp_path.iterdir()) == [path]


def test_the_denoised_movie_follows_the_accepted_cells_and_is_never_taken_for_measured(
    curated, tmp_path
):
    out = tmp_path / "denoised.h5"
    movie = np.asarray(photonloom.denoised(curated, out).image)
    shown = [np.delete(movie[:, *box].mean(axis=(1, 2)), DARK) for box in BOXES]
    measured = np.delete(known_traces()[2].fluorescence, DARK)
    assert np.std(shown[2] - measured) < 2.5 and np.ptp(shown[2][:15]) < 0.01
    assert np.ptp(shown[3]) == 0 and np.ptp(movie[:, 0, 0, 0]) == 0
    photonloom.export(out, tmp_path / "part.ome.tif", plane=1, times="0:30")
    part = photonloom.open_file(tmp_path / "part.ome.tif")
    assert part.series.channel_names == ("denoised (inferred)",)
    assert part.metadata["inferred_planes"] == [0]
    assert plane_name(part.series, 0).endswith("inferred from its neurons")
    assert "No pixel of it was measured" in part.metadata["warnings"][-1]
    with pytest.raises(FileError, match="inferred"):
        photonloom.traces(tmp_path / "part.ome.tif", tmp_path / "again.h5")
