"""What is known of a recording reaches every result, however many jobs later."""

import json
from dataclasses import replace

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

import photonloom
from acquisition.accounting import Status
from acquisition.errors import FileError
from acquisition.files.provenance import Provenance
from app.jobs.catalogue import JOBS
from app.jobs.job import Job
from app.jobs.report import Report
from app.opening import open_series
from app.wording import describe_result
from tests.decays import counts_of, scatterer, structure, timing, write_dfd
from tests.recordings import COLOURS, Taken
from tests.support import call_command
from tests.volumes import bead_scan, calcium_movie, match_neurons

SCAN = (("shape", (16, 20)), ("block_lines", 16))
VOLUME = (("frame_shape", (16, 60)), ("stagger_um", (0, 0)))
DECAYS = (*SCAN, ("time_bins", 91), ("laser_mhz", 40.0))


def noise(frame, shape):
    return np.random.default_rng(frame).poisson(40, shape) + 1


def invert(request):
    with request.open() as series:
        inverted = series.map_images(lambda image: 1000.0 - image)
        return request.write(inverted, Report({"top": np.float32(1000)}, warnings=("Inverted.",)))


INVERT = Job("invert", "Invert the images.", invert)


def opened(path):
    """Its series, and all its pixels."""
    with open_series(path) as series:
        shape = series.shape
        images = [series.read(time, z) for time, z in np.ndindex(shape.t, shape.z)]
    return series, np.reshape(images, shape)


def ome_of(path):
    with tifffile.TiffFile(path) as file:
        return tifffile.xml2dict(file.ome_metadata)["OME"]


@st.composite
def chains(draw):
    kind, geometry = draw(st.sampled_from([("ism", SCAN), ("transim", VOLUME)]))
    run = Taken(kind, times=2, slices=2, colours=draw(st.integers(1, 2)), geometry=geometry)
    lost = draw(st.frozensets(st.integers(1, len(run.places) - 1), max_size=2))
    stop = draw(st.sampled_from([None, len(run.places) - 1]))
    others = st.sampled_from(["export", "densify", "destripe", "fuse", "invert"])
    jobs = ["export"] * draw(st.integers(0, 1)) + ["reconstruct"]
    jobs += draw(st.lists(others, min_size=1, max_size=3, unique=True))
    endings = [draw(st.sampled_from([".h5", ".ome.tif"])) for _ in jobs]
    return replace(run, lost=lost, stop=stop), list(zip(jobs, endings, strict=True))


@settings(max_examples=15)
@given(chains())
def test_no_chain_of_jobs_loses_a_fact(tmp_path_factory, chain):
    run, jobs = chain
    folder = tmp_path_factory.mktemp("chain")
    path = run.write(folder / "0.h5", noise)
    recording, _ = opened(path)
    first, warnings = recording.provenance, set(recording.provenance.warnings)
    order = np.argsort(first.depths_um, kind="stable")
    each = recording.shape.channel // run.colours
    blank = recording.blank[:, order, ::each]
    times_s = first.times_s[:, order, ::each]
    factor = 1
    for number, (name, ending) in enumerate(jobs, start=1):
        options = {
            "reconstruct": {"method": "sum"} if run.kind == "ism" else {},
            "densify": {"factor": 2},
            "destripe": {"light_from": "left", "angles_deg": "0"},
        }.get(name, {})
        job = INVERT if name == "invert" else JOBS[name]
        source, path = path, folder / f"{number}{ending}"
        answer = job([source] * job.inputs[0], path, **options)
        assert warnings <= set(answer["warnings"]) and answer["simulated"]
        warnings = set(answer["warnings"])
        factor = 2 if name == "densify" else factor
    result, pixels = opened(path)
    facts = result.provenance
    assert set(facts.warnings) == warnings
    assert [step.job for step in facts.steps] == [name for name, _ in jobs]
    for name in ("status", "simulated", "lost", "started", "markers", "stage_um", "objective"):
        assert getattr(facts, name) == getattr(first, name)
    assert [facts.colour_of(channel) for channel in range(run.colours)] == list(first.colours)
    assert facts.depths_um[::factor] == tuple(sorted(first.depths_um))
    assert (facts.z_step_um is None) == (run.kind == "transim")
    assert facts.inferred_planes == tuple(z for z in range(result.shape.z) if z % factor)
    np.testing.assert_array_equal(facts.triggers, first.triggers)
    np.testing.assert_array_equal(facts.times_s[:, ::factor], times_s)
    np.testing.assert_array_equal(result.blank[:, ::factor], blank)
    np.testing.assert_array_equal(~pixels.any(axis=(3, 4)), result.blank)
    if factor == 2:
        np.testing.assert_array_equal(result.blank[:, 1::2], blank[:, :-1] | blank[:, 1:])


@pytest.mark.parametrize("ending", [".h5", ".ome.tif"])
@pytest.mark.parametrize("kind", ["ism", "transim"])
def test_an_export_reconstructs_as_its_recording_does(tmp_path, kind, ending):
    """Each colour has its own PSFs, and featureless scans need the saved calibration."""
    run = Taken(kind, slices=2, colours=2, geometry=SCAN if kind == "ism" else VOLUME[:1])
    path = run.write(tmp_path / "a.h5", noise)
    with h5py.File(path, "r+") as file:
        plan = json.loads(file["photonloom/plan"][()])
        plan["rig"]["calibration"] = {"pitch_nm": 140, "rotation_rad": 0.4, "mirrored": True}
        file["photonloom/plan"][()] = json.dumps(plan)
    options = {"iterations": 2} if kind == "ism" else {}
    photonloom.export(path, tmp_path / f"export{ending}")
    direct = photonloom.reconstruct(path, tmp_path / "b.h5", **options)
    photonloom.reconstruct(tmp_path / f"export{ending}", tmp_path / "c.h5", **options)
    (ours, expected), (theirs, images) = opened(tmp_path / "b.h5"), opened(tmp_path / "c.h5")
    np.testing.assert_allclose(images, expected, rtol=1e-5)
    assert theirs.provenance.colours == ours.provenance.colours
    if kind == "ism":
        assert [each["optics"]["excitation_nm"] for each in direct["colours"]] == [488, 640]
        assert (direct["calibration"], direct["rotation_rad"]) == ("saved", 0.4)
    with pytest.raises(FileError, match="nothing to reconstruct"):
        photonloom.reconstruct(tmp_path / "b.h5", tmp_path / "d.h5")


def test_each_fact_is_in_its_ome_field(tmp_path):
    run = Taken("transim", times=2, slices=3, colours=2, lost=frozenset({3}))
    path = run.write(tmp_path / "a.h5")
    photonloom.reconstruct(path, tmp_path / "a.ome.tif")
    ome = ome_of(tmp_path / "a.ome.tif")
    image, pixels = ome["Image"], ome["Image"]["Pixels"]
    assert image["AcquisitionDate"] == photonloom.info(path)["started"]
    assert image["ObjectiveSettings"]["ID"] == ome["Instrument"]["Objective"]["ID"]
    objective = ome["Instrument"]["Objective"]
    assert (objective["Model"], objective["LensNA"]) == ("40x <water> & é", 0.8)
    channels = [
        (each["Name"], each["ExcitationWavelength"], each["EmissionWavelength"])
        for each in pixels["Channel"]
    ]
    assert channels == COLOURS[:2]
    rgba = [each["Color"].to_bytes(4, signed=True).hex() for each in pixels["Channel"]]
    assert rgba == ["00ff00ff", "ff00ffff"]
    assert "PhysicalSizeZ" not in pixels
    assert len(pixels["Plane"]) == 2 * 18 * 2
    for plane in pixels["Plane"]:
        rank, z = divmod(plane["TheZ"], 3)
        frame = 6 * plane["TheT"] + 2 * z + plane["TheC"]
        assert plane.get("DeltaT") == (None if frame == 3 else run.time_s(frame))
        place = [plane[f"Position{axis}"] for axis in "ZYX"]
        assert place == [20 * rank + 2 * z - 2, 3, -5]
        assert {plane[f"Position{axis}Unit"] for axis in "ZYX"} == {"µm"}


@pytest.mark.parametrize(
    ("depths_um", "step_um"),
    [((0.1, 0.2, 0.3), 0.1), ((3, 2, 1), 1), ((0, 19.8, 40), 20), ((-2, 0, 2, 18), None)],
)
def test_only_even_depths_have_a_step(depths_um, step_um):
    assert Provenance(depths_um=depths_um).z_step_um == step_um
    assert Provenance(depths_um=depths_um[:1] * 2).z_step_um is None


def test_densify_says_that_depths_are_uneven_and_later_jobs_that_planes_are_inferred(tmp_path):
    path = Taken("transim", slices=2, geometry=VOLUME).write(tmp_path / "a.h5", noise)
    (warning,) = photonloom.densify(path, tmp_path / "b.ome.tif", factor=2)["warnings"]
    assert "from 2 to 18 µm apart" in warning
    assert photonloom.info(tmp_path / "b.ome.tif")["depths_um"][:4] == [-2, -1, 0, 9]
    done = call_command("export", tmp_path / "b.ome.tif", "-o", tmp_path / "c.h5", "--plane", 3)
    assert f"\nWarning: {warning}" in done.stdout
    assert "inferred" in done.stdout and "SIMULATED" in done.stdout
    plane = photonloom.info(tmp_path / "c.h5")
    assert (plane["depths_um"], plane["inferred_planes"]) == ([9], [0])
    assert plane["provenance"]["method"] == "densify"


def test_a_result_that_another_program_cut_down_keeps_its_warnings(tmp_path):
    path = Taken("transim", slices=2, lost=frozenset({1})).write(tmp_path / "a.h5")
    warnings = photonloom.reconstruct(path, tmp_path / "b.ome.tif")["warnings"]
    metadata = {
        "axes": "ZYX",
        "Description": ome_of(tmp_path / "b.ome.tif")["Image"]["Description"],
    }
    tifffile.imwrite(tmp_path / "c.ome.tif", np.ones((5, 6, 7), np.uint16), metadata=metadata)
    summary = photonloom.info(tmp_path / "c.ome.tif")
    assert (summary["warnings"], summary["status"]) == (warnings, "incomplete")
    assert (summary["depths_um"], summary["blank_planes"]) == (None, 0)


def test_a_shape_cannot_change_without_its_facts(tmp_path):
    series, _ = opened(Taken("ism", slices=2).write(tmp_path / "a.h5"))
    with pytest.raises(ValueError, match="do not fit"):
        replace(series, shape=series.shape._replace(z=1))


def flashes(lifetime_of_frame):
    """Light for a lifetime recording, whose frames differ in lifetime and brightness."""

    def light(frame, shape):
        _, image = structure(2, 0, 300 / (1 + frame), shape[:2])
        counts = counts_of([(image, timing(lifetime_of_frame(frame)))], seed=frame)
        return np.pad(counts, [(0, 0)] * 3 + [(0, 2)])

    return light


@pytest.mark.parametrize(
    ("job", "run", "options"),
    [
        ("export", Taken("ism", geometry=SCAN), {}),
        ("reconstruct", Taken("ism", geometry=SCAN), {"iterations": 2}),
        ("densify", Taken("transim", geometry=VOLUME), {"factor": 2}),
        ("destripe", Taken("transim", geometry=VOLUME), {}),
        ("lifetime", Taken("ism", geometry=DECAYS), {"method": "sum"}),
    ],
)
@pytest.mark.usefixtures("reports_not_rendered")
def test_a_part_equals_the_same_time_points_of_the_whole(tmp_path, job, run, options):
    run = replace(run, times=3, colours=2, lost=frozenset({3}))
    path = run.write(tmp_path / "a.h5", flashes(lambda n: 1 + n) if job == "lifetime" else noise)
    if job == "lifetime":
        options = options | {"irf": write_dfd(tmp_path / "irf.h5", scatterer(timing(0)))}
    JOBS[job](path, tmp_path / "whole.h5", **options)
    JOBS[job](path, tmp_path / "part.h5", share=range(1, 3), **options)
    with h5py.File(tmp_path / "whole.h5") as whole, h5py.File(tmp_path / "part.h5") as part:
        for name in whole.keys() - {"photonloom_result", "delay_ns"}:
            np.testing.assert_array_equal(part[name], whole[name][1:], err_msg=name)
    whole, part = (opened(tmp_path / name)[0].provenance for name in ("whole.h5", "part.h5"))
    for name in ("times_s", "triggers", "blank"):
        np.testing.assert_array_equal(getattr(part, name), getattr(whole, name)[1:])
    assert (part.warnings, part.steps[0].times) == (whole.warnings, (1, 3))
    assert [colour.optics.excitation_nm for colour in part.colours] == [488, 640]


def test_every_job_that_can_be_split_is_tested_above():
    splittable = {name for name in JOBS if JOBS[name].by_time_point}
    assert splittable == {"export", "reconstruct", "densify", "destripe", "lifetime"}


@pytest.mark.usefixtures("reports_not_rendered")
def test_a_simulated_or_flawed_calibration_marks_what_it_is_used_on(tmp_path):
    scatter = Taken("ism", repeats=2, stop=1, geometry=DECAYS)
    irf = scatter.write(tmp_path / "irf.h5", flashes(lambda n: 0))
    (stopped,) = photonloom.response(irf, tmp_path / "irf.json")["warnings"]
    scan = Taken("ism", simulated=False, geometry=DECAYS)
    scan = scan.write(tmp_path / "scan.h5", flashes(lambda n: 2))
    real = Taken("transim", simulated=False, geometry=VOLUME).write(tmp_path / "real.h5", noise)
    mask = Taken("transim", repeats=2, stop=1, geometry=VOLUME).write(tmp_path / "mask.h5")
    saved = {"simulated": True, "warnings": [stopped]}
    planes = [{"z_um": z, "matrix": np.eye(3).tolist()} for z in range(6)]
    alignment, registration = tmp_path / "alignment.json", tmp_path / "registration.json"
    alignment.write_text(json.dumps(saved | {"plane_shape": [16, 20], "planes": planes}))
    unmoved = {"flip": "none", "voxel_um": [1, 1, 1], "matrix": np.eye(4).tolist()}
    registration.write_text(json.dumps(saved | unmoved))
    for job, files, options in (
        ("lifetime", scan, {"irf": irf, "method": "sum"}),
        ("lifetime", scan, {"irf": tmp_path / "irf.json", "method": "sum"}),
        ("reconstruct", real, {"alignment": alignment}),
        ("densify", real, {"alignment": alignment, "factor": 2}),
        ("destripe", real, {"mask": mask}),
        ("fuse", [real, real], {"along": "detection", "registration": registration}),
        ("fuse", [real, mask], {}),
    ):
        answer = JOBS[job](files, tmp_path / "out.h5", overwrite=True, **options)
        summary = photonloom.info(tmp_path / "out.h5")
        assert summary["simulated"] and summary["warnings"] == answer["warnings"]
        said = describe_result(tmp_path, answer)
        assert "counts as simulated" in said and "stopped before its end" in said, job
    assert summary["status"] == Status.STOPPED


def test_a_simulated_bead_stack_marks_a_real_scan(tmp_path):
    def bead(frame, shape):
        y, x = np.indices(shape[:2])
        width = 1.5 + abs(frame - 2)
        spot = 900 / width**2 * np.exp(-((y - 8) ** 2 + (x - 10) ** 2) / width**2)
        return np.broadcast_to(spot[..., None, None], shape)

    beads = Taken("ism", slices=5, geometry=SCAN)
    scan = Taken("ism", simulated=False, geometry=SCAN).write(tmp_path / "scan.h5", noise)
    options = {"iterations": 1, "method": "mid", "overwrite": True}
    stack = beads.write(tmp_path / "beads.h5", bead)
    answer = photonloom.reconstruct(scan, tmp_path / "a.h5", psf_stack=stack, **options)
    assert answer["simulated"] and "beads.h5, which is" in answer["warnings"][0]
    broken = replace(beads, lost=frozenset({1})).write(tmp_path / "broken.h5", bead)
    with pytest.raises(FileError, match="lacks slices"):
        photonloom.reconstruct(scan, tmp_path / "a.h5", psf_stack=broken, **options)


def with_gaps(tmp_path, values, axes, gaps):
    """A result of those values, in which the planes `gaps` of (t, z, channel) are blank."""

    def blank_out(request):
        with request.open() as series:
            blank = np.zeros(series.shape.planes, bool)
            blank[gaps] = True
            return request.write(series.with_facts(blank=blank).warned("It has gaps."))

    tifffile.imwrite(tmp_path / "in.tif", values, photometric="minisblack")
    out = tmp_path / "gaps.h5"
    Job("blank", "", blank_out)(tmp_path / "in.tif", out, axes=axes, overwrite=True)
    return out


def test_a_gap_does_not_darken_the_slices_around_it(tmp_path):
    """In an even specimen, every slice should come out as it would have without the gap."""

    def bands(frame, shape):
        return np.broadcast_to(noise(0, shape[0]), shape[::-1]).T

    for job, run, options in (
        ("reconstruct", Taken("ism", z_step_um=0.2, geometry=SCAN), {"method": "mid"}),
        ("densify", Taken("transim", z_step_um=120, geometry=VOLUME), {"factor": 2}),
    ):
        options |= {"iterations": 3} if job == "reconstruct" else {}
        results = []
        for lost in ((), (1,)):
            path = tmp_path / f"{job}{len(lost)}.h5"
            replace(run, slices=4, lost=frozenset(lost)).write(path, bands)
            answer = JOBS[job](path, tmp_path / "out.h5", overwrite=True, **options)
            results.append(opened(tmp_path / "out.h5"))
        (_, unbroken), (series, broken) = results
        assert series.blank.any() and "next to a blank" in answer["warnings"][-1]
        np.testing.assert_allclose(broken[~series.blank], unbroken[~series.blank], rtol=1e-3)


def test_a_colour_that_was_never_reached_stays_blank(tmp_path):
    path = Taken("ism", colours=2, stop=1, geometry=SCAN).write(tmp_path / "a.h5", noise)
    answer = photonloom.reconstruct(path, tmp_path / "b.h5", iterations=2, keep=[1])
    series, pixels = opened(tmp_path / "b.h5")
    assert pixels.any(axis=(0, 1, 3, 4)).tolist() == [True, True, False, False]
    assert series.provenance.colour_of_channel == (0, 0, 1, 1)
    assert "calibration" not in answer["colours"][1]


def test_traces_have_no_value_where_their_plane_is_blank(tmp_path):
    movie, cells, activity = calcium_movie(11, frames=300)
    volumes = np.stack([movie[:, ::-1], movie], axis=1)  # a cell in both planes would count once
    path = with_gaps(tmp_path, volumes, "TZYX", np.s_[60:80, 1])
    answer = photonloom.traces(path, tmp_path / "t.h5", rate_hz=10)
    assert answer["warnings"][0] == "It has gaps." and "NaN" in answer["warnings"][1]
    with h5py.File(tmp_path / "t.h5") as file:
        planes, dff, centres = file["plane"][:], file["dff"][:], file["centre_px"][:]
    assert np.isfinite(dff[planes == 0]).all() and (planes == 1).any()
    assert (np.isnan(dff[planes == 1]) == np.isin(range(300), range(60, 80))).all()
    measured = np.isfinite(dff).all(axis=0)
    in_gappy_plane = {"centre_px": centres[planes == 1], "dff": dff[planes == 1][:, measured]}
    found, false, correlations = match_neurons(in_gappy_plane, cells, activity[:, measured])
    assert found > 0.85 and false < 0.1 and np.median(correlations) > 0.9
    series, pixels = opened(tmp_path / "t.h5")
    assert series.provenance.warnings == tuple(answer["warnings"])
    y, x = centres[0].round().astype(int)
    np.testing.assert_array_equal(pixels[:, planes[0], 1, y, x], np.nan_to_num(dff[0]))


def test_beads_are_not_measured_across_a_gap(tmp_path):
    scan = bead_scan(1, np.array([np.eye(3)] * 2), [0, 20], (120, 100))
    options = {"z_step_um": 2, "overwrite": True}
    path = with_gaps(tmp_path, scan, "ZCYX", np.s_[0, 13])
    answer = photonloom.align(path, tmp_path / "a.json", **options)
    assert answer["planes"][1]["z_um"] == pytest.approx(20, abs=0.3)
    assert photonloom.info(tmp_path / "a.json")["warnings"] == ["It has gaps."]
    path = with_gaps(tmp_path, scan, "ZCYX", np.s_[0, 18])
    with pytest.raises(FileError, match="at the focus of plane 1"):
        photonloom.align(path, tmp_path / "a.json", **options)
    answer = photonloom.beads(path, tmp_path / "b.csv", pixel_um=1, **options)
    assert [plane["plane"] for plane in answer["planes"]] == [0]
    assert photonloom.info(tmp_path / "b_report.json")["warnings"] == ["It has gaps."]


@pytest.mark.usefixtures("reports_not_rendered")
def test_training_uses_only_unbroken_slices(tmp_path):
    path = with_gaps(tmp_path, noise(0, (12, 40, 24)).astype("u2"), "ZYX", np.s_[0, 2])
    answer = photonloom.train(path, tmp_path / "model", steps=1, factor=2)
    assert len(answer["noisy"]["linear"]["ssim_by_plane"]) == 9
    assert answer["warnings"] == ["It has gaps.", "gaps.h5: Only its unbroken part was used."]
    assert photonloom.info(tmp_path / "model")["warnings"] == answer["warnings"]


@pytest.mark.usefixtures("reports_not_rendered")
def test_a_model_that_was_trained_on_a_simulation_says_so_wherever_it_is_used(tmp_path):
    run = Taken("transim", slices=5, geometry=(("frame_shape", (40, 60)), VOLUME[1]))
    photonloom.train(run.write(tmp_path / "a.h5", noise), tmp_path / "model", steps=1, factor=2)
    tifffile.imwrite(tmp_path / "real.tif", noise(0, (5, 16, 20)).astype(np.uint16))
    answer = photonloom.densify(tmp_path / "real.tif", tmp_path / "b.h5", model=tmp_path / "model")
    assert answer["warnings"] == ["model: It was trained on simulated data."]


@pytest.mark.usefixtures("reports_not_rendered")
def test_neurons_are_not_found_again_in_inferred_planes(tmp_path):
    movie, _, _ = calcium_movie(11, frames=120, shape=(32, 40), cells=6)
    path = with_gaps(tmp_path, np.stack([movie, movie[:, ::-1]], axis=1), "TZYX", np.s_[0:0])

    def with_a_plane_between(request):
        with request.open() as series:
            dense = series.resample_planes([0, 0.5, 1], lambda time, z: series.read(time, z // 2))
            return request.write(dense)

    Job("between", "", with_a_plane_between)(path, tmp_path / "dense.h5")
    photonloom.traces(tmp_path / "dense.h5", tmp_path / "t.h5", rate_hz=10)
    with h5py.File(tmp_path / "t.h5") as file:
        assert set(file["plane"]) == {0, 2}


def test_the_front_view_stands_alone_in_the_gaps_of_the_back(tmp_path):
    front = noise(0, (8, 24, 32)).astype("f4")
    back = with_gaps(tmp_path, 3 * noise(1, front.shape).astype("f4"), "ZYX", np.s_[0, [1, 6]])
    tifffile.imwrite(tmp_path / "front.tif", front)
    options = {"along": "detection", "registered": True}
    answer = photonloom.fuse([tmp_path / "front.tif", back], tmp_path / "out.tif", **options)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif")[[1, 6]], front[[1, 6]])
    assert "stands alone" in answer["warnings"][-1]


@pytest.mark.parametrize("ending", [".h5", ".ome.tif"])
def test_views_that_lost_different_time_points_are_joined_at_the_same_ones(tmp_path, ending):
    def stamped(frame, shape):
        return noise(0, shape) + 1000 * frame

    views = []
    for lost in (1, 2):
        run = Taken("transim", times=4, lost=frozenset([lost]), geometry=VOLUME)
        views.append(tmp_path / f"view{lost}{ending}")
        photonloom.reconstruct(run.write(tmp_path / f"{lost}.h5", stamped), views[-1])
    answer = photonloom.fuse(views, tmp_path / "fused.h5", light_from="left")
    fused, pixels = opened(tmp_path / "fused.h5")
    assert (fused.provenance.time_points.tolist(), fused.provenance.lost) == ([0, 3], (1, 2))
    np.testing.assert_allclose(pixels, opened(views[0])[1][[0, 2]], atol=1)
    assert "another view lacks them" in " ".join(answer["warnings"])


@pytest.mark.usefixtures("reports_not_rendered")
def test_each_unmixed_dye_keeps_its_own_wavelengths(tmp_path):
    path = Taken("ism", geometry=DECAYS).write(tmp_path / "a.h5", noise)
    options = {"lifetimes_ns": "1.2,4", "excitation_nm": "640,488", "emission_nm": "660,515"}
    photonloom.lifetime(path, tmp_path / "b.h5", rig="sim-flim", iterations=1, **options)
    photonloom.export(tmp_path / "b.h5", tmp_path / "c.ome.tif")
    channels = ome_of(tmp_path / "c.ome.tif")["Image"]["Pixels"]["Channel"]
    wavelengths = [(each["ExcitationWavelength"], each["EmissionWavelength"]) for each in channels]
    assert wavelengths == [(640, 660), (488, 515)]


def test_a_stack_that_another_program_cut_does_not_name_the_wrong_planes_as_inferred(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", noise(0, (5, 16, 20)).astype(np.uint16))
    photonloom.densify(tmp_path / "a.tif", tmp_path / "b.ome.tif", factor=2)
    description = ome_of(tmp_path / "b.ome.tif")["Image"]["Description"]
    part = tifffile.imread(tmp_path / "b.ome.tif")[3:8]
    tifffile.imwrite(
        tmp_path / "c.ome.tif", part, metadata={"axes": "ZYX", "Description": description}
    )
    summary = photonloom.info(tmp_path / "c.ome.tif")
    assert summary["inferred_planes"] == [] and "inferred planes" in " ".join(summary["warnings"])
