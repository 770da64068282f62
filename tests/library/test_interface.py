"""What `help`, an editor and a type checker see of the public names."""

import doctest
import inspect
import pickle
import pydoc
import re
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import tifffile

import photonloom
from app.jobs.catalogue import JOBS
from app.jobs.part import Part
from app.rigs.files import write_rig
from photonloom import jobs
from photonloom._shadowing import PACKAGES
from tests import decays, volumes
from tests.mosaics import write_example
from tests.neuron_results import write_known
from tests.support import ENVIRONMENT, ROOT, SMALL_SCAN

FUNCTIONS = [name for name in photonloom.__all__ if inspect.isfunction(getattr(photonloom, name))]
SCRIPT = """
import numpy as np
import photonloom

stack = photonloom.open_file("stack.czi", position=1)
clean = photonloom.destripe(np.asarray(stack)[0, :, 0], axes="ZYX", angles_deg=[0, 2.5]).image
photonloom.reconstruct("a.h5", "b.ome.zarr", excitation_nm=640, crop=np.s_[:9, :9], times=range(3))
photonloom.fuse(["a.tif", stack], "c.h5", on_progress=print)["warnings"]
print(photonloom.__version__.split("."), clean.shape, stack.pixel_size_um)
photonloom.reconstruct(clean, iterations=np.argmax(clean), excitation_nm=np.ones(2), method="apr")
photonloom.lifetime(stack, irf=photonloom.response("a.h5", "b.json"), position=np.int64(0))
photonloom.destripe(clean, strenght=2)
photonloom.reconstruct("a.h5", upsample="yes")
photonloom.destrip(clean)
photonloom.reconstruct("a.h5", method="s2sim")
"""


@pytest.fixture(scope="module")
def example_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("examples")
    photonloom.record("sim-ism", folder / "cell.h5", frames=1, settings=SMALL_SCAN)
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    rng = np.random.default_rng(0)
    matrices = volumes.plane_matrices(rng, (90, 110), 2, stagger_px=6)
    for name, values, axes in (
        ("stack", rng.poisson(200, (6, 48, 64)), "ZYX"),
        ("other_side", rng.poisson(200, (6, 48, 64)), "ZYX"),
        ("beads", volumes.bead_scan(0, matrices, [0, 8], (90, 110), area_px=400), "ZCYX"),
        ("movie", volumes.calcium_movie(0, frames=60, shape=(40, 48), cells=6)[0], "TYX"),
    ):
        metadata = {"axes": axes, **sizes}
        tifffile.imwrite(folder / f"{name}.ome.tif", values.astype("u2"), metadata=metadata)
    _, image = decays.structure(0, 0, 400, shape=(12, 16))
    decays.write_dfd(folder / "flim.h5", decays.counts_of([(image, decays.timing(2.5))]))
    decays.write_dfd(folder / "gold.h5", decays.scatterer(decays.timing(0)))
    write_known(folder / "traces.h5")
    write_example(folder / "tiles.ome.tif")
    write_rig("sim-flim", folder / "rig.toml")
    return folder


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.usefixtures("reports_not_rendered")
def test_each_function_has_an_example_that_runs(name, example_files, monkeypatch):
    monkeypatch.chdir(example_files)
    names = {"photonloom": photonloom, "numpy": np}
    example = doctest.DocTestParser().get_doctest(
        getattr(photonloom, name).__doc__, names, name, None, None
    )
    said = []
    failed, attempted = doctest.DocTestRunner().run(example, out=said.append)
    assert attempted and not failed, "".join(said)


@pytest.mark.parametrize("name", JOBS.built_in_names)
def test_help_describes_the_options_of_a_job(name):
    function = getattr(photonloom, name)
    text = pydoc.render_doc(function, renderer=pydoc.plaintext)
    options = [*JOBS[name].fields, *Part.model_fields, "out", "axes", "on_progress"]
    assert set(options) <= inspect.signature(function).parameters.keys()
    assert [option for option in options if f" {option}: " not in function.__doc__] == []
    assert f"function {name} in module photonloom" in text and "class Job" not in text
    assert pickle.loads(pickle.dumps(function)) is function


def test_the_stub_is_that_of_the_jobs_as_they_are():
    stored = (ROOT / "photonloom" / "jobs.pyi").read_text(encoding="utf-8")
    assert stored == jobs.stub_text(), "run `python -m photonloom.jobs`"


def test_a_type_checker_finds_the_mistakes_in_a_script_and_none_in_the_manual(tmp_path):
    manual = (ROOT / "docs" / "scripting.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "manual.py").write_text("".join(examples), encoding="utf-8")
    (tmp_path / "script.py").write_text(SCRIPT)
    # Libraries that the script does not show are skipped, since PyTorch alone takes a minute.
    ours = ",".join(f"{name}.*" for name in (*PACKAGES, "photonloom", "numpy"))
    settings = f"[mypy]\nfollow_imports = skip\n[mypy-{ours}]\nfollow_imports = silent\n"
    (tmp_path / "mypy.ini").write_text(settings)
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "script.py", "manual.py"],
        cwd=tmp_path,
        env=ENVIRONMENT,
        capture_output=True,
        text=True,
    )
    errors = [line for line in done.stdout.splitlines() if ": error: " in line]
    assert len(errors) == 4, done.stdout
    assert 'argument "strenght" for "destripe"; did you mean "strength"?' in errors[0]
    assert '"upsample"' in errors[1] and '"destrip"' in errors[2] and "s2sim" in errors[3]


def test_the_version_is_that_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert photonloom.__version__ == project["version"]


@pytest.mark.parametrize("name", ["app.py", "drivers.py", "reconstruction/__init__.py"])
def test_a_file_that_hides_one_of_our_packages_is_named(name, tmp_path):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("raise SystemExit('it was imported')")
    (tmp_path / "acquisition").mkdir()  # a folder of data hides nothing
    (tmp_path / "script.py").write_text("import photonloom")
    command = [sys.executable, tmp_path / "script.py"]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True)
    hider = (tmp_path / name.removesuffix("/__init__.py")).resolve()
    assert f"{hider} hides Photonloom's own package" in done.stderr.splitlines()[-1]
