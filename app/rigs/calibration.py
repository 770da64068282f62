"""Keeping a detector's calibration in its rig file, with the user's comments left as they are."""

from dataclasses import asdict
from pathlib import Path

import tomlkit

from acquisition.errors import FileError
from app.rigs.files import built_in_rigs, load_rig, plain_key, rig_text
from reconstruction.ism.detectors import DetectorPose


def check_editable(rig: str) -> None:
    if rig.lower() in built_in_rigs():
        raise FileError(f"{rig} is built in and cannot be changed; `photonloom init` makes a copy")


def save_calibration(rig: str, pose: DetectorPose) -> None:
    check_editable(rig)
    objective = load_rig(rig).rig.objective
    table = document = tomlkit.parse(rig_text(rig))
    # The pitch in the sample belongs to the objective.
    for wanted in ("objectives", plain_key(objective)) if objective else ():
        table = next(value for key, value in table.items() if plain_key(key) == wanted)
    values = tomlkit.inline_table() if objective else tomlkit.table()
    values.update({k: round(v, 4) if isinstance(v, float) else v for k, v in asdict(pose).items()})
    table[next((key for key in table if plain_key(key) == "calibration"), "calibration")] = values
    partial = Path(f"{rig}.partial")
    try:
        partial.write_text(tomlkit.dumps(document), encoding="utf-8")
        load_rig(str(partial))  # never replace a rig file with one that does not load
        partial.replace(rig)
    finally:
        partial.unlink(missing_ok=True)
