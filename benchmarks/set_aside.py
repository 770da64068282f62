"""The measured specimens that no network was trained or tuned on.

Three are in the reference data. Those others that docs/training-data.md lists are used too, if
PHOTONLOOM_SET_ASIDE names a folder that has them in `stacks` and `slices`.
"""

import os
from pathlib import Path

import numpy as np
import tifffile

from tests.support import SHARED

_SHARED_STACKS = ("chromosomes", "mouse_cortex_neurons", "nuclei_confocal")


def stacks() -> dict[str, np.ndarray]:
    return _read([SHARED / f"stacks/{name}.tif" for name in _SHARED_STACKS] + _others("stacks"))


def slices() -> dict[str, np.ndarray]:
    """With the liveliest slice of each stack."""
    of_stacks = {name: max(stack, key=np.std) for name, stack in stacks().items()}
    return of_stacks | _read(_others("slices"))


def _others(kind: str) -> list[Path]:
    folder = os.environ.get("PHOTONLOOM_SET_ASIDE")
    return sorted(Path(folder, kind).glob("*.tif")) if folder else []


def _read(paths: list[Path]) -> dict[str, np.ndarray]:
    """One file of each specimen."""
    first_files: dict[str, Path] = {}
    for path in paths:
        first_files.setdefault(path.stem.split("__")[0], path)
    return {name: tifffile.imread(path) for name, path in first_files.items()}
