"""Saving a curation with its result, and keeping true what rests on the accepted neurons."""

from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.atomic import check_name
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.revising import Revision, revise, revise_copy
from acquisition.files.provenance import Step
from app.jobs.neurons.companions import update_companions
from app.jobs.neurons.curation import Curation
from app.jobs.neurons.derived import regrouped, revised_trials
from reconstruction.progress import OnProgress, Progress, ignore_progress


def save(
    curation: Curation,
    out: Path | None = None,
    *,
    overwrite: bool = False,
    on_progress: OnProgress = ignore_progress,
) -> list[str]:
    """Into its result, or into a copy at `out`, all or nothing. The curation goes on from there.

    It returns a sentence for each companion that it could not bring up to date. It raises
    `CannotSaveHere` if only `out` can help. If `on_progress` raises, nothing is saved, unless the
    work has reached the companions: then `Cancelled` only leaves those as they were.
    """
    progress = Progress(on_progress)
    result = curation.result
    if out and out.exists() and out.samefile(result.path):
        out = None
    if out:
        if not out.name.lower().endswith((".h5", ".hdf5")):
            raise FileError(f"cannot tell the format of {out}: end its name in .h5")
        check_name(out, result.path, overwrite=overwrite)
    replaced = _result_at(out) if out else result
    known = replaced.neurons if replaced else None
    if out:
        revision = _revision(curation, progress.part(0, 0.1))
        revise_copy(result, revision, out, overwrite=overwrite, on_progress=progress.part(0.1, 0.3))
        curation.saved_as(NeuronResult(out))
    else:
        save_decisions(curation, progress.part(0, 0.3))
    return update_companions(curation.result, known, progress.part(0.3, 1))


def save_decisions(curation: Curation, on_progress: OnProgress = ignore_progress) -> None:
    """The quick part of `save`, which leaves the companions for later."""
    if not curation.is_changed:
        return
    progress, result = Progress(on_progress), curation.result
    revise(result, _revision(curation, progress.part(0, 0.5)), progress.part(0.5, 1))
    curation.saved_as(NeuronResult(result.path))


def _result_at(path: Path) -> NeuronResult | None:
    try:
        return NeuronResult(path)
    except FileError:
        return None


def _revision(curation: Curation, progress: Progress) -> Revision:
    series = curation.result.series
    correlation, rows, groups = regrouped(curation, progress)
    return Revision(
        shown=series.with_facts(steps=(*series.provenance.steps, _step(curation, groups))),
        neurons=replace(curation.neurons, group=groups),
        added=curation.added,
        decisions=curation.decisions,
        correlation=correlation,
        correlation_rows=rows,
        trials=revised_trials(curation),
    )


def _step(curation: Curation, groups: NDArray[np.int32]) -> Step:
    before, now = curation.result.decisions, curation.decisions
    common = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(before, now, strict=False))))
    changes = [f"undo {each}" for each in reversed(before[common:])]
    changes += map(str, now[common:])
    accepted = len(curation.neurons.accepted_rows)
    return Step(
        job="curate",
        source=curation.result.path.name,
        found={"neurons": accepted, "groups": int(groups.max(initial=0)), "changes": [*changes]},
        remarks=f"{accepted} neurons are accepted. Changes: {'; '.join(changes) or 'none'}.",
    )
