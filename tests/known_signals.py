"""Recordings whose inputs and stimuli are known, written without a microscope."""

import h5py
import numpy as np

from acquisition.files.row_log import RowLog
from acquisition.files.signals import create_signals, input_rows, output_rows, start_row
from acquisition.plan import PlannedOutput, SignalPlan

RATE_HZ = 1000.0
PLAN = SignalPlan(
    outputs={
        "puff": PlannedOutput(is_analog=False, safe_level=0, is_timed=True),
        "lumière": PlannedOutput(is_analog=True, safe_level=-1, is_timed=False),
    },
    inputs=("clock", "tail"),
    input_rate_hz=RATE_HZ,
)


def add_signals(path, taken, changes):
    """`changes` has the (time_s, level) of each output. The input `clock` reads its own time."""
    frames_s = [taken.time_s(frame) for frame in range(len(taken.places))]
    samples = round(taken.repeats * taken.plan().frame_period_s * RATE_HZ)
    with h5py.File(path, "r+") as file:
        create_signals(file, PLAN)
        log = RowLog(file)
        for point, start_s in enumerate(frames_s[:: taken.repeats]):
            times_s = (start_s + np.arange(samples) / RATE_HZ).astype(np.float32)
            log.add(start_row(point, point * samples, start_s))
            log.add(input_rows("clock", times_s))
            log.add(input_rows("tail", np.sin(40 * times_s)))
        for name, rows in changes.items():
            times_s, levels = np.transpose(rows)
            frames = np.searchsorted(frames_s, times_s + 1e-9) - 1
            log.add(output_rows(name, times_s, levels, frames))
        log.flush()
    return path


def pulses(onsets_s, duration_s, level=1, safe_level=0):
    edges_s = np.add.outer(onsets_s, [0, duration_s]).ravel()
    return np.column_stack([edges_s, np.tile([level, safe_level], len(onsets_s))]).tolist()
