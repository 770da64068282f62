"""Recordings of very many points, written in bulk. Their scans are dark unless one is given."""

import h5py
import numpy as np

from acquisition.accounting import Account, Outcome, Status
from acquisition.files.hdf5 import Rows
from acquisition.files.header import read_header
from acquisition.files.point_table import change_row, point_row
from acquisition.files.writer import Marker, RecordingWriter
from acquisition.flow import Start
from acquisition.kinds.ism.layout import FRAME_LOG
from acquisition.plan import Extent
from app.kind import geometry_of

POINT_PERIOD_S = 0.5
HELD = ("focus_um", "stage_y_um", "stage_x_um")


def write_long(path, like, *, positions=1, slices=1, times=1, lit=False, held=False, markers=0):
    """Its plan is that of `like`, a recording of one ISM scan. If `lit`, so is every scan.

    If `held`, each visit has a correction of the focus and of both axes of the stage.
    """
    with h5py.File(like) as file:
        plan, scan = read_header(file, like, geometry_of).plan, file["data"][0]
    count = times * positions * slices
    extent = Extent(points=count, shape=(times, positions, slices, 1))
    plan = plan.model_copy(update={"extent": extent})
    writer = RecordingWriter(path, plan)
    writer.add_positions([f"cell {number}" for number in range(positions)])
    points = _points(plan, times, positions, slices)
    writer.add_rows(points)
    if held:
        writer.add_rows(_corrections(points.values[::slices]))
    for frame in np.linspace(0, count - 1, markers).astype(int):
        writer.mark(Marker(frame, frame * POINT_PERIOD_S, f"at frame {frame}"))
    account = Account(clocked=count * plan.geometry.blocks_per_frame)
    writer.finish(Outcome(Status.COMPLETE, account=account))

    with h5py.File(path, "r+") as file:
        frames, times_s = np.arange(count), points.values["start_s"]
        columns = {"trigger": frames, "segment": frames, "time_s": times_s, "arrival_s": times_s}
        for name, values in columns.items():
            file[FRAME_LOG][name].resize((count,))
            file[FRAME_LOG][name][:] = values
        for name in ("data", "data_channels_extra"):
            file[name].resize(count, axis=0)
        for frame in range(count if lit else 0):
            file["data"][frame] = scan
    return path


def _points(plan, times, positions, slices):
    first = point_row(Start(0, plan.point, 0.0), 0, 0, plan.laser_mw, np.nan)
    table = first.values.repeat(times * positions * slices)
    table["segment"] = table["first_frame"] = np.arange(len(table))
    index = np.unravel_index(table["segment"], (times, positions, slices))
    table["time_point"], table["position"], table["z_slice"] = index
    table["z_um"] = 0.3 * table["z_slice"]
    table["stage_y_um"], table["stage_x_um"] = np.divmod(table["position"], 100)
    table["start_s"] = POINT_PERIOD_S * table["segment"]
    return Rows(first.dataset, table)


def _corrections(visits):
    rows = [change_row(0.0, 0, 0, setting, 0.0, "hold") for setting in HELD]
    table = np.tile(np.concatenate([row.values for row in rows]), len(visits))
    each = visits.repeat(len(HELD))
    table["time_s"], table["trigger"] = each["start_s"], each["first_frame"]
    table["position"], table["value"] = each["position"], 0.01 * each["time_point"]
    return Rows(rows[0].dataset, table)
