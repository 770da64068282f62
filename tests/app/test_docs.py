import re

import numpy as np
import pytest
from scipy import ndimage

import photonloom
from acquisition.validation import flag
from app.jobs.catalogue import JOBS
from app.jobs.part import Part
from app.kind import KINDS
from app.rigs.drivers import ROLES, drivers_for
from tests.support import ROOT, SMALL_SCAN


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def run_examples(name):
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page(name), re.DOTALL):
        exec(example, names)
    return names


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_scripting_example_runs():
    names = run_examples("scripting.md")
    assert names["outcome"].status == names["run"].outcome.status == "complete"
    assert list(names["brightness"])[-1] == (1, 0.5) and len(names["done"]) == 2


def test_the_example_of_positions_runs(capsys):
    run_examples("positions.md")
    assert capsys.readouterr().out == "4\n"


def test_the_example_takes_a_fine_stack_at_each_bright_spot():
    names = run_examples("long-runs.md")
    assert names["recording"].outcome.status == "complete" and len(names["spots_px"]) == 3
    for position in (1, 2, 3):
        stack = photonloom.open_file("spots.h5", position=position)
        assert stack.shape == (1, 3, 25, 40, 40)
        image = ndimage.gaussian_filter(stack[0, 1].sum(axis=0, dtype=float), 4, mode="nearest")
        assert image[19:21, 19:21].mean() > 0.9 * image.max() > 1.5 * np.median(names["smooth"])


def test_both_layouts_can_be_read_as_described():
    photonloom.record("sim-transim", "fish.h5", frames=5, faults={"lose-frame": 1})
    photonloom.record("sim-ism", "cell.h5", frames=1, settings=SMALL_SCAN)
    photonloom.export("fish.h5", "fish.ome.zarr")
    names = run_examples("files.md")
    assert names["stack"].shape == names["volume"].shape
    assert (names["volume"].shape, names["counts"].shape) == ((6, 256, 200), (44, 56, 25))


def test_every_setting_option_and_driver_is_in_the_manual():
    for name, kind in KINDS.working().items():
        pages = page("microscopes.md") + page(f"{name}.md")
        settings = kind.rig.model_fields["settings"].annotation
        assert [setting for setting in settings.model_fields if f"`{setting}`" not in pages] == []
    manual = "".join(page(path.name) for path in (ROOT / "docs").glob("*.md"))
    for job in JOBS.working().values():
        assert f"photonloom {job.name} " in manual
        options = [*job.fields, *Part.model_fields]
        assert [name for name in options if f"`{flag(name)}" not in manual] == []
    api = page("scripting.md") + page("extending.md")
    assert [name for name in dir(photonloom) if not re.search(rf"[`.]{name}\b", api)] == []
    for role in ROLES:
        assert all(f"`{name}`" in page("rigs.md") for name in drivers_for(role))
