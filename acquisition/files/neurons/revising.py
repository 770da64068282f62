"""Storing the outcome of curation, in the result itself or in a copy of it."""

import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files import hdf5
from acquisition.files.atomic import atomic_write
from acquisition.files.disk import check_room
from acquisition.files.neurons import writing
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Decision, Neurons, Traces, Trials
from acquisition.files.results import RESULT_GROUP, store_provenance
from acquisition.files.series import Series

_PATIENCE_S = 2.0  # for the readers of the window to let go


class CannotSaveHere(FileError):
    """The result cannot be changed where it is, but can be saved under another name."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Revision:
    """All that curation changes in a result."""

    shown: Series  # with the step that tells of it
    neurons: Neurons
    added: Sequence[Traces]  # of the rows that are new
    decisions: Sequence[Decision]
    correlation: NDArray[np.float32]
    correlation_rows: Sequence[int]
    trials: Trials | None


def revise(result: NeuronResult, revision: Revision, on_progress: Callable[[float], None]) -> None:
    """Change the file in one commit of its journal, which readers that hold it open allow."""
    path = result.path
    try:
        with closing(_transaction(path)) as transaction:
            file = transaction.file
            if not result.same.is_in(file) or file.attrs.get("revision", 0) != result.revision:
                raise CannotSaveHere(f"{path} was changed by something else since it was opened")
            if revision.added:
                _make_growable(transaction, result.kinds, on_progress)
            _store(transaction, result, revision)
            transaction.commit()
    except OSError as error:
        raise CannotSaveHere(f"cannot write {path}: {error.strerror}") from None


def revise_copy(
    result: NeuronResult,
    revision: Revision,
    out: Path,
    *,
    overwrite: bool,
    on_progress: Callable[[float], None],
) -> None:
    with result.same.opened() as source:
        check_room(out, result.path.stat().st_size)
        with atomic_write(out, overwrite=overwrite) as partial:
            hdf5.create(partial, lambda file: None)
            with closing(hdf5.Transaction(partial)) as transaction:
                file = transaction.file
                file.attrs.update(source.attrs)
                for name in source.keys() - set(result.kinds):
                    source.copy(name, file)
                tables = {kind: source[kind] for kind in result.kinds}
                _copy_rows(transaction, tables, on_progress)
                _store(transaction, result, revision)
                transaction.commit()


def _transaction(path: Path) -> hdf5.Transaction:
    if path.exists() and not os.access(path, os.W_OK):
        raise CannotSaveHere(f"{path} is read-only")
    if not hdf5.can_be_journaled(path):
        raise CannotSaveHere(f"{path} was rewritten by another program, so it is left as it is")
    deadline_s = time.monotonic() + _PATIENCE_S
    while True:
        try:
            return hdf5.Transaction(path)
        except FileError:
            if time.monotonic() > deadline_s:
                raise CannotSaveHere(f"{path} is open in another program") from None


def _make_growable(
    transaction: hdf5.Transaction, kinds: Sequence[str], on_progress: Callable[[float], None]
) -> None:
    """The tables of version 1 have a fixed number of rows."""
    file = transaction.file
    fixed = {kind: file[kind] for kind in kinds if file[kind].maxshape[0] is not None}
    # HDF5 frees their room only once they are closed, so their copies cannot be written over them.
    for kind in fixed:
        del file[kind]
    _copy_rows(transaction, fixed, on_progress)


def _copy_rows(
    transaction: hdf5.Transaction,
    tables: dict[str, h5py.Dataset],
    on_progress: Callable[[float], None],
) -> None:
    for number, (kind, table) in enumerate(tables.items()):
        count, frames = table.shape
        copy = writing.create_rows(transaction.file, kind, frames)
        copy.attrs.update(table.attrs)
        for first in range(0, count, writing.CHUNK_NEURONS):
            on_progress((number + first / count) / len(tables))
            writing.append_rows(copy, table[first : first + writing.CHUNK_NEURONS])
            if transaction.error:
                raise transaction.error


def _store(transaction: hdf5.Transaction, result: NeuronResult, revision: Revision) -> None:
    file = transaction.file
    writing.append_traces(transaction, revision.added)
    writing.store_table(file, revision.neurons)
    if "position_um" in file:
        writing.put(file, "position_um", _positions_um(file["position_um"][:], revision))
    writing.store_correlation(file, revision.correlation, revision.correlation_rows)
    if revision.trials:
        writing.store_trials(file, revision.trials)
    file.pop(RESULT_GROUP, None)
    store_provenance(file, revision.shown)
    file.attrs["provenance"] = file[RESULT_GROUP].attrs["provenance"]
    file.attrs["decisions"] = json.dumps([each.model_dump() for each in revision.decisions])
    file.attrs["revision"] = result.revision + 1


def _positions_um(stored_um: NDArray[np.float64], revision: Revision) -> NDArray[np.float64]:
    """A merged neuron lies amid its parts, which holds even where the alignment was not kept."""
    neurons = revision.neurons
    positions_um = neurons.positions_um(revision.shown)
    if positions_um is None:
        positions_um = np.full((len(neurons), stored_um.shape[1]), np.nan)
    positions_um[: len(stored_um)] = stored_um
    areas = neurons.footprints.sum(axis=1)
    for row in range(len(stored_um), len(neurons)):
        if parts := list(neurons.parts[row]):
            positions_um[row] = np.average(positions_um[parts], axis=0, weights=areas[parts])
    return positions_um
