"""Curation for scripts and the command line, by the numbers that the CSV files show."""

import re
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

from acquisition.errors import SettingsError
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.revising import CannotSaveHere
from acquisition.validation import AnyPath, as_path
from app.jobs.answers import JobResult
from app.jobs.inputs import by_name_if_saved
from app.jobs.neurons.curation import Curation, FarApart
from app.jobs.neurons.saving import save
from reconstruction.progress import OnProgress, ignore_progress

Numbers = str | int | Iterable[int]
_NUMBER_OR_RANGE = re.compile(r"([0-9]{1,6})(?:-([0-9]{1,6}))?")


def curate(
    file: AnyPath | JobResult,
    out: AnyPath | None = None,
    *,
    accept: Numbers = (),
    reject: Numbers = (),
    merge: str | Iterable[Numbers] = (),
    far_apart: bool = False,
    undo: int = 0,
    overwrite: bool = False,
    on_progress: OnProgress | None = None,
) -> dict[str, Any]:
    """Accept, reject or merge neurons in a result of `traces`, and update the files beside it.

    Neurons count from 1, so neuron n is row n - 1 of the datasets. The order is undo, reject,
    accept and merge. If one of them cannot be done, nothing is saved.

    Args:
        file: The result, or what `traces` gave when it wrote one.
        out: Save a curated copy under this name, and leave `file` as it is.
        accept: Numbers such as [3, 7], or text such as "3,7,10-12".
        reject: Likewise.
        merge: The neurons that are each one cell, such as [(4, 9), (5, 6)] or "4+9,5+6".
        far_apart: Merge them even if they are more than a cell apart.
        undo: Take back so many of the latest decisions.
        overwrite: Replace `out` if it exists.
        on_progress: Is given the share done, from 0 to 1.

    Returns:
        A dictionary with the `file`, the numbers that are `accepted`, `rejected` and newly
        `merged`, the `decisions` that stand, and `warnings` of companions that are out of date.

    Example:
        >>> photonloom.curate("traces.h5", "curated.h5", reject=[3], merge=[(1, 2)])["accepted"]
        [4, 5, 6]
    """
    source = by_name_if_saved(file)
    if isinstance(source, JobResult):
        raise SettingsError("curate needs a result on the disk: give `traces` an `out`")
    accepting, rejecting = _rows("--accept", accept), _rows("--reject", reject)
    merging = [_rows("--merge", group) for group in _groups(merge)]
    if both := sorted(set(accepting) & set(rejecting)):
        raise SettingsError(f"neuron {both[0] + 1} is given to both --accept and --reject")
    if undo < 0:
        raise SettingsError(f"--undo takes a number of decisions, and not {undo}")
    curation = Curation(NeuronResult(as_path(source)))
    for _ in range(undo):
        curation.undo()
    curation.reject(rejecting)
    curation.accept(accepting)
    try:
        merged = [curation.merge(rows, far_apart=far_apart) + 1 for rows in merging]
    except FarApart as error:
        raise FarApart(f"{error}: give --far-apart to merge them all the same") from None
    try:
        warnings = save(
            curation,
            None if out is None else as_path(out),
            overwrite=overwrite,
            on_progress=on_progress or ignore_progress,
        )
    except CannotSaveHere as error:
        raise CannotSaveHere(f"{error}: give -o, or `out`, to save a curated copy") from None
    is_accepted = curation.neurons.accepted
    return {
        "file": str(curation.result.path),
        "accepted": (np.flatnonzero(is_accepted) + 1).tolist(),
        "rejected": (np.flatnonzero(~is_accepted) + 1).tolist(),
        "merged": merged,
        "decisions": list(map(str, curation.decisions)),
        "warnings": warnings,
    }


def _groups(merge: str | Iterable[Numbers]) -> list[Numbers]:
    if isinstance(merge, str):
        texts = re.sub(r"\s*\+\s*", "+", merge).replace(",", " ").split()
        if not all("+" in text for text in texts):
            raise SettingsError(f"--merge takes numbers joined by +, such as 4+9, not '{merge}'")
        return [text.replace("+", ",") for text in texts]
    groups: list[Any] = list(merge)
    if groups and all(isinstance(each, Integral) for each in groups):
        return [groups]
    return [one for each in groups for one in (_groups(each) if isinstance(each, str) else [each])]


def _rows(option: str, numbers: Numbers) -> list[int]:
    items = re.split(r"[,;\s]+", numbers) if isinstance(numbers, str) else numbers
    rows: list[int] = []
    for item in items if isinstance(items, Iterable) else [items]:
        if found := _NUMBER_OR_RANGE.fullmatch(str(item)):
            first, last = sorted([int(found[1]), int(found[2] or found[1])])
            rows += range(first - 1, last)
        elif item != "":
            raise SettingsError(
                f"{option} takes the numbers of neurons, such as 3,7,10-12, and not '{item}'"
            )
    return rows
