"""Where a job's results go: into files, which appear all together or not at all, or into memory."""

import itertools
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import h5py
import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.atomic import atomic_writes, beside, check_name
from acquisition.files.disk import check_room
from acquisition.files.memory import check_memory
from acquisition.files.results import (
    RESULT_GROUP,
    ExtraDatasets,
    Write,
    has_room_for_datasets,
    stored_bytes,
    writing_results,
)
from acquisition.files.series import Series
from app.errors import Cancelled
from app.jobs.answers import HeldImages


class Turn(Protocol):
    """Which of the positions that a job works on a result is for."""

    @property
    def number(self) -> int: ...

    @property
    def positions(self) -> Sequence[int]: ...


class MadePosition(NamedTuple):
    """The turn of a result that is made from several of the input's positions."""

    number: int
    positions: Sequence[int]


class Files:
    """Images of all positions share one file. Other results get a file for each position."""

    def __init__(self, out: Path, sources: Sequence[Path], overwrite: bool) -> None:
        check_name(out, *sources, overwrite=overwrite)
        self.out = out
        self.further: list[Path] = []  # the results of later positions, if they have their own
        self._sources = sources
        self._overwrite = overwrite
        self._unfinished = ExitStack()
        self._namings: list[ExitStack] = []
        self._images = ExitStack()
        self._write: Write | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *ending: Any) -> None:
        self._unfinished.__exit__(*ending)

    def name_for(self, ending: str, turn: Turn) -> Path:
        """The first turn checks the names of all, to fail before the work."""
        if turn.number:
            return self._of_position(ending, turn.positions[turn.number])
        name = beside(self.out, ending)
        self._check([name, *self._of_later(ending, turn)])
        return name

    def check_room(self, needed_bytes: int) -> None:
        check_room(self.out, needed_bytes)

    def bytes_of(self, layer: NDArray[Any]) -> int:
        return stored_bytes(layer) if has_room_for_datasets(self.out.name) else 0

    def write(self, images: Series, extra: ExtraDatasets, turn: Turn) -> None:
        if self._write is None:
            (partial,) = self._hidden([self.out])
            self._unfinished.enter_context(self._images)
            writing = writing_results(partial, self.out.name, len(turn.positions))
            self._write = self._images.enter_context(writing)
        self._write(images, extra)

    def add(self, companions: Mapping[Path, bytes]) -> None:
        for partial, content in zip(self._hidden([*companions]), companions.values(), strict=True):
            partial.write_bytes(content)

    @contextmanager
    def saving(self, companions: Sequence[Path], turn: Turn) -> Iterator[list[Path]]:
        if turn.number == 0:
            self.further = self._of_later(self.out.suffix, turn)
            self._check(self.further)
        result = self.further[turn.number - 1] if turn.number else self.out
        yield self._hidden([*companions, result])

    def finish(self) -> None:
        """A file that cannot have its name costs the others nothing."""
        self._images.close()
        problems = []
        for naming in reversed(self._namings):  # so the result comes after what lies beside it
            try:
                naming.close()
            except FileError as problem:
                problems.append(str(problem))
        if problems:
            raise FileError("; ".join(problems))

    def _of_later(self, ending: str, turn: Turn) -> list[Path]:
        return [self._of_position(ending, each) for each in turn.positions[1:]]

    def _of_position(self, ending: str, position: int) -> Path:
        return beside(self.out, f"_position{position}{ending}")

    def _check(self, names: list[Path]) -> None:
        for name in names:
            check_name(name, *self._sources, overwrite=self._overwrite)

    def _hidden(self, names: list[Path]) -> list[Path]:
        if not names:
            return []
        naming = self._unfinished.enter_context(ExitStack())
        self._namings.append(naming)
        return naming.enter_context(atomic_writes(names, overwrite=self._overwrite))


class Memory:
    """For a script that names no result. It holds one position."""

    out = Path("result.h5")

    def __init__(self, job: str) -> None:
        self._path = Path(f"result of {job}")
        self.images: HeldImages | None = None
        self.datasets: dict[str, NDArray[Any]] = {}
        self.files: dict[str, bytes] = {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, *ending: Any) -> None:
        pass

    def name_for(self, ending: str, turn: Turn) -> Path:
        return beside(self.out, ending)

    def check_room(self, needed_bytes: int) -> None:
        check_memory(f"the {self._path}", needed_bytes, "give `out`, or take a part of the input")

    def bytes_of(self, layer: NDArray[Any]) -> int:
        return layer.nbytes

    def write(self, images: Series, extra: ExtraDatasets, turn: Turn) -> None:
        shape = images.shape
        values = np.empty(shape, images.dtype)
        by_place: dict[str, NDArray[Any]] = {}
        for place in itertools.product(range(shape.t), range(shape.z)):
            values[place] = images.read(*place)
            for name, layer in extra.layers(*place).items():
                if name not in by_place:
                    by_place[name] = np.empty((shape.t, shape.z, *layer.shape), layer.dtype)
                by_place[name][place] = layer
        lone = tuple(axis for axis in (0, 1) if shape[axis] == 1)
        self.datasets = {name: layers.squeeze(lone) for name, layers in by_place.items()}
        self.datasets |= extra.constants
        held = HeldImages.of(images, values, self._path)
        self.images = replace(held, layers=by_place, constants=dict(extra.constants))

    def add(self, companions: Mapping[Path, bytes]) -> None:
        self.files |= {path.name: content for path, content in companions.items()}

    @contextmanager
    def saving(self, companions: Sequence[Path], turn: Turn) -> Iterator[list[Path]]:
        """Such jobs stream their work through files, so they get a folder for a while."""
        with tempfile.TemporaryDirectory() as folder:
            *beside_it, result = [Path(folder, name.name) for name in (*companions, self.out)]
            yield [*beside_it, result]
            self.add({path: path.read_bytes() for path in beside_it})
            with h5py.File(result) as file:
                names: list[str] = []
                file.visit(names.append)
                self.datasets = {
                    name: file[name][()]
                    for name in names
                    if isinstance(file[name], h5py.Dataset) and not name.startswith(RESULT_GROUP)
                }

    def finish(self) -> None:
        pass


class OnDemand(Memory):
    """For a preview, which reads the planes that it wants of the result, in any order."""

    def __init__(self, job: str, show: Callable[[Series], None]) -> None:
        """The result can be read until `show` returns."""
        super().__init__(job)
        self._show = show

    def check_room(self, needed_bytes: int) -> None:
        pass

    def write(self, images: Series, extra: ExtraDatasets, turn: Turn) -> None:
        self._show(replace(images, read_datasets=lambda: extra))
        raise Cancelled  # what a job does after writing, such as editing a rig file, is not done
