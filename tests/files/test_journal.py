"""Dying at any system call leaves a file as of one commit or the next."""

import io
import itertools
import os
import shutil
from contextlib import closing, suppress
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import photonloom
from acquisition.errors import FileError
from acquisition.files import hdf5
from acquisition.files.journal import JournaledFile
from acquisition.files.locking import is_being_written


def die_at(monkeypatch, step):
    """From that write on, nothing more reaches the disk; the write itself is torn."""
    steps, write_at = itertools.count(), JournaledFile._write_at

    def torn(self, offset, data):
        now = next(steps)
        if now <= step:
            write_at(self, offset, data[: len(data) // 2] if now == step else data)
        if now >= step:
            raise OSError("killed")

    monkeypatch.setattr(JournaledFile, "_write_at", torn)
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


writes = st.lists(st.tuples(st.integers(0, 200), st.binary(min_size=1, max_size=50)), max_size=6)


@given(st.lists(writes, min_size=1, max_size=4), st.integers(0, 30))
def test_commits_are_whole_or_absent(tmp_path_factory, commits, step):
    path = tmp_path_factory.mktemp("journal") / "file"
    path.write_bytes(b"start")
    model = io.BytesIO(b"start")
    before = model.getvalue()
    with pytest.MonkeyPatch.context() as patch, JournaledFile(path, writable=True) as file:
        die_at(patch, step)
        with suppress(OSError):
            for commit in commits:
                for offset, data in commit:
                    for target in (file, model):
                        target.seek(offset)
                        target.write(data)
                file.seek(0)
                assert file.read(len(model.getvalue())) == model.getvalue()
                file.commit()
                before = model.getvalue()
    for writable in (False, True, False):
        with JournaledFile(path, writable=writable) as file:
            found = file.read(file.seek(0, os.SEEK_END) + file.seek(0))
        assert found.startswith(before) or found == model.getvalue()


def test_hdf5_survives_a_death_at_every_write_of_an_index_split(tmp_path):
    def grow(path, frames):
        with closing(hdf5.Transaction(path)) as transaction:
            dataset = transaction.file["frames"]
            for index in range(len(dataset), frames):
                dataset.resize(index + 1, axis=0)
                hdf5.write_chunk(
                    dataset, (index, 0), np.full(5, index + 1, "u2"), hdf5.Packing.PLAIN
                )
            transaction.commit()

    seed, path = tmp_path / "seed.h5", tmp_path / "file.h5"
    hdf5.create(seed, lambda file: hdf5.create_blocks(file, "frames", (1, 5), (5,), dtype="u2"))
    grow(seed, 118)
    lengths = []
    for step in range(25):
        path.write_bytes(seed.read_bytes())
        with pytest.MonkeyPatch.context() as patch, suppress(OSError):
            die_at(patch, step)
            grow(path, 126)
        with hdf5.reading(path) as file:
            lengths.append(len(file["frames"]))
            assert file["frames"][:, 4].tolist() == list(range(1, lengths[-1] + 1))
    assert lengths == sorted(lengths)
    assert set(lengths) == {118, 126}


def test_a_second_writer_is_refused(tmp_path):
    path = tmp_path / "file"
    path.touch()
    with JournaledFile(path, writable=True):
        assert is_being_written(path)
        with pytest.raises(FileError, match="still being written"):
            JournaledFile(path, writable=True)
    assert not is_being_written(path)


@pytest.mark.parametrize("name", ["ism-1.h5", "transim-1.h5"])
def test_recover_can_die_at_any_write_and_be_run_again(tmp_path, name):
    """The files are made to look interrupted, with a last frame that is not whole."""
    seed, path = tmp_path / "seed.h5", tmp_path / "file.h5"
    shutil.copy(Path(__file__).parent / "released" / name, seed)
    with h5py.File(seed, "r+") as file:
        file["photonloom"].attrs.update(status="interrupted", unfinished_lines=5)
        log = file.get("photonloom/frames") or file["cameras/camera2"]
        for column in log.values():
            column.resize(1, axis=0)
    for step in range(20):
        shutil.copy(seed, path)
        with pytest.MonkeyPatch.context() as patch, suppress(FileError):
            die_at(patch, step)
            photonloom.recover(path)
        assert photonloom.info(path)["frames"] == photonloom.recover(path)["frames"] == 1
        with h5py.File(path) as file, h5py.File(seed) as before:
            data = "data" if "data" in file else "cameras/camera1/frames"
            np.testing.assert_array_equal(file[data], before[data][:1])
