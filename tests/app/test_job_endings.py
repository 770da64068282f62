"""Every job can be cancelled, fails cleanly, never replaces a recording, and opens its output."""

import json
import shutil
import sys
from functools import partial

import numpy as np
import pytest
import tifffile

import photonloom
from acquisition.accounting import Outcome, Status
from acquisition.errors import FileError
from acquisition.files import decays
from acquisition.files.atomic import atomic_write, beside
from acquisition.files.writer import RecordingWriter
from app.errors import Cancelled
from app.jobs.catalogue import JOBS
from app.jobs.neurons.handing import denoised
from app.rigs.settings_files import save_settings
from app.wording import describe_file
from tests.decays import OPTICS, scatterer, timing, write_dfd
from tests.mosaics import write_example
from tests.neuron_results import write_known
from tests.recordings import RELEASED, Taken
from tests.support import ENVIRONMENT, run_command
from tests.volumes import bead_scan, calcium_movie

NAME = r"$_$ 50% {x} 细胞"


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Each job on a small input with an awkward name, needing only its `out`."""
    folder = tmp_path_factory.mktemp("inputs")

    def saved(name, values, **metadata):
        tifffile.imwrite(
            folder / f"{NAME}{name}.tif", values, photometric="minisblack", metadata=metadata
        )
        return folder / f"{NAME}{name}.tif"

    stack = saved("stack", np.random.default_rng(0).poisson(50, (5, 32, 24)).astype(np.uint16))
    beads = saved("beads", bead_scan(1, np.array([np.eye(3)] * 2), [0, 8], (90, 100)), axes="ZCYX")
    movie = saved("movie", calcium_movie(11, frames=120, shape=(32, 40), cells=6)[0])
    dfd = write_dfd(folder / f"{NAME}.h5", scatterer(timing(0)))
    neurons = write_known(folder / f"{NAME}neurons.h5")
    inputs = {
        "export": (stack, {"axes": "ZYX"}),
        "reconstruct": (dfd, {"method": "apr", "report": True, **OPTICS}),
        "lifetime": (dfd, {"irf": dfd, "method": "sum"}),
        "response": (dfd, {}),
        "align": (beads, {"z_step_um": 2}),
        "beads": (beads, {"z_step_um": 2, "pixel_um": 1}),
        "densify": (stack, {"factor": 2}),
        "train": (stack, {"factor": 2, "steps": 1}),
        "traces": (movie, {"rate_hz": 10}),
        "neurons": (neurons, {}),
        "denoised": (neurons, {"times": "0:20"}),
        "destripe": (stack, {"light_from": "left", "angles_deg": "0"}),
        "fuse": ([stack, stack], {}),
        "stitch": (write_example(folder / f"{NAME}tiles.h5"), {}),
        "figure": (stack, {"project": "max"}),
    }
    return {name: partial(JOBS[name], file, **options) for name, (file, options) in inputs.items()}


def result_in(folder, job):
    return folder / f"{NAME}{JOBS[job].endings[0]}"


@pytest.mark.parametrize("job", list(JOBS))
def test_progress_rises_a_cancel_leaves_nothing_and_all_output_opens(jobs, tmp_path, job):
    out, shares = result_in(tmp_path, job), []
    answer = jobs[job](out, on_progress=shares.append)
    assert shares == sorted(shares) and shares[0] >= 0 and shares[-1] == 1
    warnings = [denoised.WARNING] if job == "denoised" else []
    assert [each.partition(".h5: ")[2] or each for each in answer["warnings"]] == warnings
    assert answer["simulated"] is False
    for written in list(tmp_path.iterdir()):
        summary = photonloom.info(written, axes="YX" if "boundary" in written.name else None)
        assert {"warnings", "positions", "depths_um"} <= json.loads(json.dumps(summary)).keys()
        assert summary["format"] in describe_file(summary)
        written.unlink()
    # Halfway, and at the last report. How often a job reports as it waits depends on the clock.
    for least_share, calls in ((shares[len(shares) // 2], 0), (1, shares.count(1) - 1)):
        remaining = iter(range(calls))

        def cancel(share, least_share=least_share, remaining=remaining):
            if share >= least_share and next(remaining, None) is None:
                raise Cancelled

        with pytest.raises(Cancelled):
            jobs[job](out, on_progress=cancel, overwrite=True)
        assert [path for path in tmp_path.iterdir() if path.suffix != ".checkpoint"] == []


def test_a_job_can_be_ended_within_one_large_scan(tmp_path, monkeypatch):
    monkeypatch.setattr(decays, "_SLAB_BYTES", 1)  # so that each of its 8 lines is read alone
    scan = write_dfd(tmp_path / "scan.h5", scatterer(timing(0)))
    shares = []

    def give_up(share):
        shares.append(share)
        if len(shares) == 5:
            raise ValueError("a script's own error")

    with pytest.raises(ValueError, match="own error"):
        photonloom.export(scan, tmp_path / "out.h5", on_progress=give_up)
    assert shares == [0] * 5


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
@pytest.mark.parametrize(
    ("job", "name", "most_bytes"),
    [
        ("export", "a.ome.tif", 5000),
        ("export", "a.h5", 12_000),
        ("response", "a.json", 1000),
        ("fuse", "a.h5", 12_000),
        ("figure", "a.png", 1000),
        ("figure", "a.mp4", 12_000),
        ("neurons", "a.nwb", 12_000),
        ("neurons", "a.zip", 200),
        ("neurons", "a.csv", 200),
        ("denoised", "a.ome.tif", 200),
        ("denoised", "a.ome.tif", 12_000),
    ],
)
def test_a_disk_that_fills_gives_one_message_and_no_file(jobs, tmp_path, job, name, most_bytes):
    import resource

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    jobs[job](tmp_path / name)  # so that nothing is still to be imported and cached
    shutil.rmtree(tmp_path)
    tmp_path.mkdir()
    resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
    try:
        with pytest.raises(FileError, match=f"cannot write (.*{name}|in .*: File too large)"):
            jobs[job](tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no limit on a file's size")
@pytest.mark.parametrize(
    ("from_share", "most_bytes", "message"),
    [
        (0, 600, "cannot keep a scratch file in .*Make room"),
        (0.45, 0, r"cannot write .*a\.h5"),
        (0.85, 0, r"cannot write .*a\.h5"),
        (0.93, 12_000, r"cannot write .*a\.h5"),
        (0.96, 50_000, r"cannot write .*a\.h5"),
    ],
    ids=[
        "in the binned movie",
        "in the second reading",
        "in the traces",
        "in the result",
        "in the overview",
    ],
)
def test_a_disk_that_fills_during_traces_gives_one_message_and_no_file(
    jobs, tmp_path, from_share, most_bytes, message
):
    import resource

    def fill(share):
        if share >= from_share:
            resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    jobs["traces"](tmp_path / "a.h5")  # so that nothing is still to be imported and cached
    shutil.rmtree(tmp_path)
    tmp_path.mkdir()
    try:
        with pytest.raises(FileError, match=message):
            jobs["traces"](tmp_path / "a.h5", on_progress=fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not any(tmp_path.iterdir())


@pytest.fixture(params=["finished", "running", "cut short", "BrightEyes"])
def recording_at(request):
    writers = []

    def make(path):
        if request.param == "running":
            writers.append(RecordingWriter(path, Taken("ism").plan()))
        elif request.param == "BrightEyes":
            write_dfd(path, scatterer(timing(0)))
        else:
            content = (RELEASED / "transim-1.h5").read_bytes()
            path.write_bytes(content if request.param == "finished" else content[:5000])
        return path.read_bytes()

    yield make
    for writer in writers:
        writer.finish(Outcome(Status.STOPPED))


def test_nothing_replaces_a_recording(jobs, tmp_path, recording_at):
    writes = [(result_in(tmp_path, job), partial(jobs[job], overwrite=True)) for job in JOBS]
    writes.append((tmp_path / "settings.h5", partial(save_settings, {"rows": 8})))
    for path, write in dict(writes).items():
        before = recording_at(path)
        with pytest.raises(FileError, match="recording, which is never replaced"):
            write(path)
        assert path.read_bytes() == before
    for job, out, ending in (("traces", "t.h5", ".csv"), ("train", "m.safetensors", None)):
        path = beside(tmp_path / out, ending or ".safetensors.checkpoint")
        before = recording_at(path)
        with pytest.raises(FileError, match="never replaced"):
            jobs[job](tmp_path / out, overwrite=True)
        assert path.read_bytes() == before


def test_a_recording_that_starts_during_the_work_is_kept_beside_the_result(tmp_path, recording_at):
    path = tmp_path / "now.h5"
    with pytest.raises(FileError, match=r"never replaced, so the new file is .*now-2\.h5"):  # noqa: SIM117
        with atomic_write(path) as partial_file:
            partial_file.write_text("result")
            before = recording_at(path)
    assert (path.read_bytes(), (tmp_path / "now-2.h5").read_text()) == (before, "result")


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("alignment-1.json", "alignment"),
        ("registration-1.json", "registration"),
        ("response-1.json", "response"),
        ("settings-1.toml", "settings"),
        ("ism-1.toml", "rig file"),
        ("model-1.safetensors", "model"),
    ],
)
def test_info_knows_a_file_by_its_content(tmp_path, name, kind):
    path = shutil.copy(RELEASED / name, tmp_path / "renamed")
    assert photonloom.info(path)["format"] == f"Photonloom {kind}"
    with pytest.raises(FileError, match="renamed is not HDF5, TIFF"):
        photonloom.export(path, tmp_path / "a.h5")
    for junk in (path.read_bytes()[:9], b"[1, 2]", b"a,b\n1,2", b"\xff" * 99):
        path.write_bytes(junk)
        with pytest.raises(FileError, match="renamed is not HDF5"):
            photonloom.info(path)


def test_info_on_a_model_needs_no_pytorch():
    environment = {**ENVIRONMENT, "PYTHONPROFILEIMPORTTIME": "1"}
    done = run_command("info", RELEASED / "model-1.safetensors", "--json", env=environment)
    assert json.loads(done.stdout)["network"] == "tinn"
    assert " torch" not in done.stderr and " safetensors" in done.stderr
