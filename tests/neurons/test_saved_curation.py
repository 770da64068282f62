import codecs
import csv
import os
import shutil

import h5py
import numpy as np
import pytest
from typer.testing import CliRunner

import photonloom
from acquisition.errors import FileError, SettingsError
from acquisition.files import journal
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.revising import CannotSaveHere
from app.cli.main import cli
from app.errors import Cancelled
from app.jobs.neurons import companions
from app.jobs.neurons.curation import Curation
from app.jobs.neurons.saving import save
from app.opening import open_series
from tests.neuron_results import drawn_mask, known_traces, write_known
from tests.recordings import RELEASED


@pytest.fixture
def path(tmp_path):
    return write_known(tmp_path / "Poisson zèbre.h5")


@pytest.fixture
def no_picture(monkeypatch):
    """It takes most of the time of a save."""
    monkeypatch.setattr(companions, "_overview", lambda result: b"picture")
    monkeypatch.setattr(companions, "_is_overview", lambda path, known: True)


def table(path, ending):
    with path.with_name(path.stem + ending).open(newline="", encoding="utf-8-sig") as text:
        return list(csv.reader(text))


def test_the_command_saves_while_the_result_is_shown_and_updates_all_that_follows(path):
    with open_series(path) as shown:
        shown.read(0, 0)
        done = CliRunner().invoke(cli, ["curate", str(path), "--reject", "4", "--merge", "1+2"])
        assert shown.read(21, 0)[1, 13, 22] == known_traces()[2].dff[21]
    assert "3 accepted neurons and 3 rejected" in done.output and "Warning" not in done.output
    with h5py.File(path) as file:
        assert file["accepted"][:].tolist() == [False, False, True, False, True, True]
        assert np.unique(file["labels"]).tolist() == [0, 3, 5, 6]
        assert file["group"][:].tolist() == [0, 0, 1, 0, 0, 1]
        assert file["correlation"][5, 2] > 0.95
        assert np.flatnonzero(file["trials/responsive"][:, 0]).tolist() == [2, 5]
        np.testing.assert_allclose(file["position_um"][5], [0, 1.75, 1.25])
        np.testing.assert_array_equal(file["dff"][:5], [each.dff for each in known_traces()])
        merged, average = file["dff"][5], file["trials/average"][5, 0]
    assert average[5] == pytest.approx(merged[20:190:20].mean())
    header, *lines = table(path, ".csv")
    assert header == ["time_s", "neuron_3", "neuron_5", "neuron_6"]
    np.testing.assert_allclose(np.array(lines, float)[:, 3], merged, rtol=1e-3)
    assert [line[0] for line in table(path, "_neurons.csv")] == ["neuron", "3", "5", "6"]
    listing = path.with_name(path.stem + "_neurons.csv")
    assert listing.read_bytes().startswith(codecs.BOM_UTF8)  # for Excel to read "Lumière"
    assert photonloom.info(listing)["format"] == "Photonloom neurons"
    about = photonloom.info(path)
    assert table(path, "_trials.csv")[0][-2:] == ["neuron_6", "neuron_6_sem"]
    assert (about["neurons"], about["provenance"]["method"]) == (3, "traces")
    assert about["provenance"]["steps"][-1]["found"]["changes"] == ["reject 4", "merge 1+2 into 6"]

    again = photonloom.curate(path, undo=2)
    assert (again["accepted"], again["rejected"]) == ([1, 2, 3, 4, 5], [6])
    assert again["warnings"] == again["decisions"] == []
    assert NeuronResult(path).neurons.group.tolist() == [1, 1, 1, 2, 2, 0]


@pytest.mark.usefixtures("no_picture")
def test_curation_goes_on_after_a_save_and_a_stale_one_is_refused(path):
    curation, stale = (Curation(NeuronResult(path)) for _ in range(2))
    curation.merge([0, 1])
    curation.add_drawn(1, drawn_mask(), known_traces()[4], snr=7)
    curation.undo()
    save(curation)
    assert not curation.is_changed
    curation.redo()
    save(curation)
    assert NeuronResult(path).neurons.accepted_rows == [2, 3, 4, 5, 6]
    np.testing.assert_array_equal(NeuronResult(path).traces(6), known_traces()[4])
    stale.reject([0])
    with pytest.raises(CannotSaveHere, match="changed by something else"):
        save(stale)


@pytest.mark.usefixtures("no_picture")
def test_a_save_that_fails_or_is_cancelled_changes_nothing(path, monkeypatch):
    def full(self, offset, data):
        raise OSError(28, "No space left on device")

    def cancel(share):
        raise Cancelled

    before = path.read_bytes()
    with pytest.raises(Cancelled):
        photonloom.curate(path, reject=1, on_progress=cancel)
    monkeypatch.setattr(journal.JournaledFile, "_write_at", full)
    with pytest.raises(FileError, match="No space left"):
        photonloom.curate(path, merge="1+2")
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@pytest.mark.usefixtures("no_picture")
def test_a_read_only_result_is_saved_elsewhere(path, monkeypatch):
    # Permissions do not bind the administrator that a test may run as.
    monkeypatch.setattr(os, "access", lambda name, mode: name != path)
    before = path.read_bytes()
    with pytest.raises(FileError, match=r"zèbre\.h5 is read-only: give -o"):
        photonloom.curate(path, reject=1)
    copy = path.with_name("copy.h5")
    assert photonloom.curate(path, copy, merge=[(1, 2)])["merged"] == [6]
    assert path.read_bytes() == before
    np.testing.assert_array_equal(NeuronResult(copy).traces(3), known_traces()[3])
    assert table(copy, ".csv")[0][-1] == "neuron_6"
    with pytest.raises(FileError, match="already exists"):
        photonloom.curate(path, copy, reject=1)


@pytest.mark.usefixtures("no_picture")
def test_a_table_with_somebodys_notes_is_left_alone(path):
    photonloom.curate(path, reject=1)
    listing, traces = (path.with_name(path.stem + each) for each in ("_neurons.csv", ".csv"))
    noted = "".join(f"{line},note\n" for line in listing.read_text("utf-8").splitlines())
    listing.write_text(noted, "utf-8")
    traces.write_text("animal,weight_g\n7,23\n")
    warnings = photonloom.curate(path, reject=2)["warnings"]
    assert [each.partition(" was not brought")[0] for each in warnings] == [
        listing.name,
        traces.name,
    ]
    assert (listing.read_text("utf-8"), traces.read_text()) == (noted, "animal,weight_g\n7,23\n")


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"reject": "3,x"}, "not 'x'"),
        ({"reject": [1.5]}, "not '1.5'"),
        ({"reject": [True, False]}, "not 'True'"),
        ({"reject": "1-3", "accept": 2}, "neuron 2 is given to both"),
        ({"reject": 1, "merge": "2+9"}, "no neuron 9"),
        ({"merge": "1,2"}, "such as 4"),
        ({"merge": "1+3"}, "1 and 3 are more than a cell apart: give --far-apart"),
        ({"undo": 1}, "no decision left"),
    ],
)
def test_a_mistake_saves_nothing(path, asked, message):
    before = path.read_bytes()
    with pytest.raises(SettingsError, match=message):
        photonloom.curate(path, **asked)
    assert path.read_bytes() == before


@pytest.mark.usefixtures("no_picture")
@pytest.mark.parametrize("name", ["traces-1.h5", "traces-1-with-steps.h5"])
def test_an_earlier_result_opens_whole_and_can_be_curated(tmp_path, name):
    path = shutil.copy(RELEASED / name, tmp_path / "old.h5")
    with h5py.File(path) as file:
        old = {name: item[()] for name, item in file.items() if isinstance(item, h5py.Dataset)}
    result, about = NeuronResult(path), photonloom.info(path)
    count = len(old["dff"])
    np.testing.assert_array_equal(result.neurons.labels, old["labels"])
    np.testing.assert_array_equal(result.block(range(result.frames)), old["dff"])
    with open_series(path):
        done = photonloom.curate(path, reject=3, merge=[1, 2], far_apart=True)
    assert done["merged"] == [count + 1]
    with h5py.File(path) as file:
        for name in old.keys() - {"labels", "group", "correlation"}:
            np.testing.assert_array_equal(file[name][: len(old[name])], old[name])
        labels = np.select(
            [old["labels"] == 3, np.isin(old["labels"], [1, 2])], [0, count + 1], old["labels"]
        )
        np.testing.assert_array_equal(file["labels"], labels)
    for out in ("a.csv", "a.zip", "a.nwb"):
        assert photonloom.neurons(path, tmp_path / out)["neurons"] == count - 2
    assert photonloom.denoised(path, tmp_path / "a.h5")["neurons"] == count - 2
    changed = {key for key, value in photonloom.info(path).items() if about[key] != value}
    assert changed == {"neurons", "rejected_neurons", "provenance"}
