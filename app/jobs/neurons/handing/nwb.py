"""A result's accepted neurons as NWB. There, x comes before y, and time before neurons."""

from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from hdmf.common import VectorData, VectorIndex
from pynwb import NWBHDF5IO, H5DataIO, NWBFile, ProcessingModule, TimeSeries, ophys
from pynwb.base import Images
from pynwb.image import GrayscaleImage

from acquisition.files import hdf5
from acquisition.files.hdf5 import storable
from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Origin
from acquisition.files.series import Series
from app.jobs.neurons.handing.nwb_session import UNKNOWN, new_session
from app.jobs.neurons.handing.nwb_signals import InputSeries, add_stimuli
from app.jobs.neurons.handing.nwb_times import Clock, add_intervals
from app.jobs.neurons.handing.options import HandingOptions
from reconstruction.progress import Progress

_PIXEL = np.dtype([("x", "u4"), ("y", "u4"), ("weight", "f4")])
_CHUNK_FRAMES = 4096
_CHUNK_NEURONS = 32
_M_PER_UM = 1e-6


class _Kind(NamedTuple):
    """How one kind of trace is stored."""

    container: type
    name: str
    unit: str
    description: str


_KINDS = {
    "fluorescence": _Kind(
        ophys.Fluorescence,
        "Fluorescence",
        "counts",
        "The weighted mean of each neuron's pixels, with the detector's offset still in.",
    ),
    "dff": _Kind(
        ophys.DfOverF,
        "DfOverF",
        "dimensionless",
        "The change in each neuron's own light over its resting light. It is NaN where unknown.",
    ),
    "spikes": _Kind(
        ophys.Fluorescence,
        "InferredSpikes",
        "dimensionless",
        "Inferred, not measured: the jump of dF/F in each frame, by deconvolution.",
    ),
    "ratio": _Kind(
        ophys.Fluorescence, "Ratio", "dimensionless", "The light over that in a second colour."
    ),
}


class _Unfilled(NamedTuple):
    """A table (time, neuron) whose values are written after the rest of the file."""

    rows: list[int]
    table: H5DataIO


def write_nwb(
    result: NeuronResult, shown: Series, options: HandingOptions, path: Path, progress: Progress
) -> None:
    """`shown` has the provenance to store."""
    nwb = new_session(shown, options)
    clock = Clock(result, options.rate_hz)
    add_intervals(nwb, result, clock)
    add_stimuli(nwb, result.series.provenance, clock)
    inputs = InputSeries(nwb, result.series.inputs)
    module = nwb.create_processing_module("ophys", "The accepted neurons, and their activity.")
    unfilled = _add_neurons(module, result, _imaging_planes(nwb, shown, options, clock), clock)
    _add_images_and_motion(module, result, clock)
    progress(0.05)
    # HDF5 itself can crash on a full disk, so a transaction keeps that error from it.
    hdf5.create(path, lambda file: None)
    with closing(hdf5.Transaction(path)) as transaction:
        writer = NWBHDF5IO(file=transaction.file, mode="w")
        writer.write(nwb)
        inputs.fill(transaction, progress.part(0.05, 0.1))
        for number, (kind, tables) in enumerate(unfilled.items()):
            of_kind = progress.part(0.1, 1).nth(number, len(unfilled))
            for first in range(0, result.frames, _CHUNK_FRAMES):
                of_kind(first / result.frames)
                times = range(result.frames)[first : first + _CHUNK_FRAMES]
                block = result.block(times, kind)
                for rows, table in tables:
                    table.dataset[times.start : times.stop] = block[rows].T
                if transaction.error:
                    raise transaction.error
        transaction.commit()


def _imaging_planes(
    nwb: NWBFile, series: Series, options: HandingOptions, clock: Clock
) -> list[ophys.ImagingPlane]:
    facts = series.provenance
    optics = facts.optics_of(0)
    about = "A simulated microscope." if facts.simulated else "The microscope."
    if facts.objective:
        about += f" Its objective: {storable(facts.objective)}."
    device = nwb.create_device(name="Microscope", description=about)
    planes = []
    for z in range(series.shape.z):
        place: dict[str, Any] = {}
        if series.pixel_size_um:
            place["grid_spacing"] = np.multiply(series.pixel_size_um[::-1], _M_PER_UM)
        if facts.depths_um:
            place["origin_coords"] = [0.0, 0.0, facts.depths_um[z] * _M_PER_UM]
            place["reference_frame"] = "The plane's first pixel, and the depth of the focus."
        channel = ophys.OpticalChannel(
            name="channel",
            description="The channel in which the neurons were read.",
            emission_lambda=float(optics.emission_nm or np.nan),
        )
        plane = nwb.create_imaging_plane(
            name=f"plane{z}",
            description=f"Plane {z}, of {series.shape.x} x {series.shape.y} pixels in x and y.",
            optical_channel=channel,
            device=device,
            excitation_lambda=float(optics.excitation_nm or np.nan),
            indicator=storable(options.indicator or UNKNOWN),
            location=storable(options.location or UNKNOWN),
            imaging_rate=1 / clock.period_s if clock.period_s else None,
            **place,
        )
        planes.append(plane)
    return planes


def _add_neurons(
    module: ProcessingModule, result: NeuronResult, planes: list[ophys.ImagingPlane], clock: Clock
) -> dict[str, list[_Unfilled]]:
    neurons, frames = result.neurons, result.frames
    segmentations = ophys.ImageSegmentation()
    containers = {kind: _KINDS[kind].container(name=_KINDS[kind].name) for kind in result.kinds}
    module.add([segmentations, *containers.values()])
    unfilled: dict[str, list[_Unfilled]] = {kind: [] for kind in result.kinds}
    for z, plane in enumerate(planes):
        rows = np.flatnonzero(neurons.accepted & (neurons.plane == z)).tolist()
        if not rows:
            continue
        segmentation = _segmentation(result, rows, plane)
        segmentations.add_plane_segmentation(segmentation)
        # Readers and nwbinspector take the longer axis for time, so no series has more neurons.
        for number, first in enumerate(range(0, len(rows), frames)):
            places = list(range(len(rows)))[first : first + frames]
            for kind, container in containers.items():
                table = H5DataIO(
                    shape=(frames, len(places)),
                    dtype=np.dtype(np.float32),
                    chunks=(min(frames, _CHUNK_FRAMES), min(len(places), _CHUNK_NEURONS)),
                    **hdf5.gzip_options(kind == "spikes"),
                )
                series = clock.series(
                    ophys.RoiResponseSeries,
                    z,
                    name=plane.name if len(rows) <= frames else f"{plane.name}_part{number}",
                    data=table,
                    rois=segmentation.create_roi_table_region("Its neurons.", region=places),
                    unit=_KINDS[kind].unit,
                    description=_KINDS[kind].description,
                    comments=f"The offset is {result.offset_of(z):g} counts.",
                )
                container.add_roi_response_series(series)
                unfilled[kind].append(_Unfilled(rows[first : first + frames], table))
    return unfilled


def _segmentation(
    result: NeuronResult, rows: list[int], plane: ophys.ImagingPlane
) -> ophys.PlaneSegmentation:
    neurons = result.neurons
    footprints = neurons.footprints[rows]
    pixels = np.empty(footprints.nnz, _PIXEL)
    pixels["y"], pixels["x"] = np.divmod(footprints.indices, neurons.shape[2])
    pixels["weight"] = footprints.data
    masks = VectorData(name="pixel_mask", description="Footprints that peak at 1.", data=pixels)
    ends = footprints.indptr[1:].astype(np.uint32)
    origins = [Origin(origin).name.lower() for origin in neurons.origin[rows]]
    described = {
        "centre_px": ("The centre as x and y, in pixels.", neurons.centre_px[rows, ::-1]),
        "snr": ("The tallest transients over the noise in 0.2 s.", neurons.snr[rows]),
        "p_value": ("Of the test against noise, or NaN if none was made.", neurons.p_value[rows]),
        "origin": ("Whether it was found, reused, merged or drawn.", origins),
        "group": ("Its group of correlated neurons, or 0 for none.", neurons.group[rows]),
    }
    if trials := result.trials:
        for number, condition in enumerate(trials.conditions):
            described[f"response_{number}"] = (
                f"The mean dF/F after the event '{condition}', less that before it.",
                trials.response[rows, number],
            )
            described[f"responsive_{number}"] = (
                f"Whether it responds to the event '{condition}'.",
                trials.responsive[rows, number],
            )
    columns = [masks, VectorIndex(name="pixel_mask_index", data=ends, target=masks)]
    for name, (description, values) in described.items():
        columns.append(VectorData(name=name, description=description, data=values))
    return ophys.PlaneSegmentation(
        name=plane.name,
        description="The accepted neurons. Each one's id is its number in Photonloom.",
        imaging_plane=plane,
        id=[row + 1 for row in rows],
        columns=columns,
    )


def _add_images_and_motion(module: ProcessingModule, result: NeuronResult, clock: Clock) -> None:
    images = Images(name="MeanImages", description="Of each plane's motion-corrected frames.")
    module.add(images)
    shifts_px, left_px = result.shifts_px, result.motion_left_px
    for z, mean in enumerate(result.mean_image):
        images.add_image(GrayscaleImage(name=f"plane{z}", data=mean.T, description="As (x, y)."))
        motion = {"shift": ("The rigid motion that was undone, as x and y.", shifts_px[:, z, ::-1])}
        if np.isfinite(left_px).any():
            motion["motion_left"] = ("The motion that is left after correction.", left_px[:, z])
        for name, (description, values) in motion.items():
            fields = {"data": values, "unit": "pixels", "description": description}
            module.add(clock.series(TimeSeries, z, name=f"{name}_plane{z}", **fields))
