"""The accepted neurons as a RoiSet, which Fiji's ROI Manager opens."""

import zipfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from roifile import ROI_TYPE, ImagejRoi
from skimage.measure import find_contours

from acquisition.files.neurons.reading import NeuronResult
from app.jobs.neurons.csv_tables import column_name
from reconstruction.progress import OnProgress

# The steps of a composite outline, as Java's PathIterator numbers them.
_MOVE_TO, _LINE_TO, _CLOSE = 0, 1, 4


def write_rois(result: NeuronResult, path: Path, on_progress: OnProgress) -> None:
    neurons = result.neurons
    mark = "_SIMULATED" if result.series.provenance.simulated else ""
    rows = neurons.accepted_rows
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for done, row in enumerate(rows):
            on_progress(done / len(rows))
            y, x, _ = neurons.body(row)
            if not len(y):  # a result of version 1 may have lost a neuron's pixels to others
                continue
            roi = _roi(outlines(y, x))
            roi.name = column_name(row) + mark
            if neurons.shape[0] > 1:
                roi.z_position = int(neurons.plane[row]) + 1  # in every channel and time point
            archive.writestr(f"{roi.name}.roi", roi.tobytes())


def outlines(y: NDArray[np.integer], x: NDArray[np.integer]) -> list[NDArray[np.int32]]:
    """The loops of corners (x, y) around exactly those pixels, and around any holes among them."""
    left, top = x.min() - 1, y.min() - 1
    mask = np.zeros((y.max() - top + 2, x.max() - left + 2))
    mask[y - top, x - left] = 1
    loops = []
    for contour in find_contours(mask, 0.5):
        # It joins the middles of pixels' edges. Two that follow each other share a corner.
        middles = contour[:, ::-1] + 0.5 + (left, top)
        here, there = middles[:-1], middles[1:]
        corners = np.where(there % 1 == 0, there, (here + there) / 2)
        corners = np.where(here % 1 == 0, here, corners)
        turns = (np.roll(corners, 1, axis=0) != np.roll(corners, -1, axis=0)).all(axis=1)
        loops.append(corners[turns].astype(np.int32))
    return loops


def _roi(loops: list[NDArray[np.int32]]) -> ImagejRoi:
    corners = np.concatenate(loops)
    roi = ImagejRoi()
    roi.left, roi.top = corners.min(axis=0).tolist()
    roi.right, roi.bottom = corners.max(axis=0).tolist()
    if len(loops) == 1:
        roi.roitype = ROI_TYPE.TRACED
        roi.n_coordinates = len(corners)
        roi.integer_coordinates = corners - (roi.left, roi.top)
        return roi
    steps: list[int] = []
    for first, *others in loops:
        steps += [_MOVE_TO, *first]
        for corner in others:
            steps += [_LINE_TO, *corner]
        steps.append(_CLOSE)
    roi.roitype = ROI_TYPE.RECT  # which is what ImageJ calls a composite
    roi.multi_coordinates = np.array(steps, np.float32)
    roi.shape_roi_size = len(steps)
    return roi
