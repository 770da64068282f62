"""Every job from files to a file. Commands, the window's forms and batches are made from this."""

from typing import TYPE_CHECKING

from pydantic import Field

from acquisition.validation import Checked
from app.jobs import examples
from app.jobs.figure.offers import figure_ending, figure_offer
from app.jobs.figure.options import MP4, PNG, FigureOptions
from app.jobs.ism import offers as ism
from app.jobs.ism.options import LifetimeOptions, ReconstructOptions, ResponseOptions
from app.jobs.job import IMAGE_ENDINGS, Job
from app.jobs.lightsheet import offers as lightsheet
from app.jobs.lightsheet.fuse_options import FuseOptions
from app.jobs.lightsheet.options import DestripeOptions
from app.jobs.neurons import offers as neurons
from app.jobs.neurons.handing import options as handing
from app.jobs.neurons.options import TraceOptions
from app.jobs.offers import Offer, Values, suits_any_images
from app.jobs.stitching import options as stitching
from app.jobs.volumes import offers as volumes
from app.jobs.volumes.options import (
    AlignOptions,
    BeadOptions,
    DensifyOptions,
    TrainOptions,
)
from app.registry import Lazy, Registry

if TYPE_CHECKING:
    from acquisition.files.series import Series

_HDF5 = (".h5", ".hdf5")


class ExportOptions(Checked):
    """What to export of a file."""

    plane: int | None = Field(
        None, ge=0, title="Plane", description="Export only this z, counted from 0."
    )


def _export_offer(series: "Series | None", values: Values) -> Offer:
    return Offer(idle={"plane"} if series and series.shape.z == 1 else ())


_BUILT_IN = (
    Job(
        "reconstruct",
        "Make the in-focus ISM image, or aligned TranSIM volumes.",
        Lazy("app.jobs.reconstruct:reconstruct"),
        ReconstructOptions,
        by_time_point=True,
        example="photonloom reconstruct cell.h5 -o cell.ome.tif",
        python_example=examples.RECONSTRUCT,
        fit=ism.reconstruct_fit,
        offer=ism.reconstruct_offer,
    ),
    Job(
        "export",
        "Convert a file's images to OME-TIFF, OME-Zarr or HDF5.",
        Lazy("app.jobs.convert:export"),
        ExportOptions,
        by_time_point=True,
        example="photonloom export fish.h5 -o start.ome.zarr --times 0:100",
        python_example=examples.EXPORT,
        fit=suits_any_images,
        offer=_export_offer,
    ),
    Job(
        "lifetime",
        "Find the lifetimes in a FLIM scan, with their errors, or unmix its dyes.",
        Lazy("app.jobs.ism.lifetimes.job:lifetime"),
        LifetimeOptions,
        tuple(dict.fromkeys([".h5", *IMAGE_ENDINGS])),
        by_time_point=True,
        example="photonloom lifetime flim.ptu -o lifetimes.h5",
        python_example=examples.LIFETIME,
        title="Lifetimes and phasors",
        fit=ism.lifetime_fit,
        offer=ism.lifetime_offer,
    ),
    Job(
        "response",
        "Measure each element's response in time, to use again.",
        Lazy("app.jobs.ism.response:response"),
        ResponseOptions,
        (".json",),
        positions="one",
        example="photonloom response gold.h5 -o response.json",
        python_example=examples.RESPONSE,
        title="Measure the response",
        fit=ism.response_fit,
        offer=ism.response_offer,
    ),
    Job(
        "align",
        "Find where TranSIM's planes lie, from a z-stack of a bead sheet.",
        Lazy("app.jobs.volumes.align:align"),
        AlignOptions,
        (".json",),
        positions="one",
        example="photonloom align beads.h5 -o alignment.json",
        python_example=examples.ALIGN,
        title="Align planes on beads",
        fit=volumes.align_fit,
        offer=volumes.align_offer,
    ),
    Job(
        "beads",
        "Measure the width of beads in x, y and z, plane by plane.",
        Lazy("app.jobs.volumes.beads:widths"),
        BeadOptions,
        (".csv",),
        example="photonloom beads beads.h5 -o widths.csv",
        python_example=examples.BEADS,
        title="Measure beads",
        fit=volumes.beads_fit,
        offer=volumes.beads_offer,
    ),
    Job(
        "densify",
        "Fill in between the planes of a volume with a network.",
        Lazy("app.jobs.volumes.densify:densify"),
        DensifyOptions,
        by_time_point=True,
        example="photonloom densify fish.h5 -o dense.ome.tif",
        python_example=examples.DENSIFY,
        title="Densify the planes",
        fit=volumes.densify_fit,
        offer=volumes.densify_offer,
    ),
    Job(
        "train",
        "Train a network for densify on your own dense stacks.",
        Lazy("app.jobs.volumes.train:train"),
        TrainOptions,
        (".safetensors", ""),
        inputs=range(1, 1001),
        positions="together",
        example="photonloom train dense_1.tif dense_2.tif -o model.safetensors",
        python_example=examples.TRAIN,
        title="Train a network",
        fit=volumes.train_fit,
        offer=volumes.train_offer,
    ),
    Job(
        "traces",
        "Find the active neurons of a recording, and their traces.",
        Lazy("app.jobs.neurons.traces:traces"),
        TraceOptions,
        _HDF5,
        example="photonloom traces movie.tif -o neurons.h5 --channel 1",
        python_example=examples.TRACES,
        title="Traces of neurons",
        fit=neurons.traces_fit,
        offer=neurons.traces_offer,
    ),
    Job(
        "neurons",
        "Hand on the accepted neurons as NWB, ROIs for Fiji or CSV.",
        Lazy("app.jobs.neurons.handing.job:neurons"),
        handing.HandingOptions,
        (handing.NWB, handing.ROIS, handing.CSV),
        example="photonloom neurons traces.h5 -o fish.nwb --subject-id fish7 --age 6dpf",
        python_example=examples.NEURONS,
        title="Export the neurons",
        fit=handing.neurons_fit,
        offer=handing.neurons_offer,
        ending_for=handing.neurons_ending,
    ),
    Job(
        "denoised",
        "Make a noise-free movie of the accepted neurons, for showing.",
        Lazy("app.jobs.neurons.handing.denoised:denoised"),
        example="photonloom denoised traces.h5 -o denoised.ome.tif --times 0:500",
        python_example=examples.DENOISED,
        title="Denoised movie",
        fit=handing.denoised_fit,
        offer=handing.denoised_offer,
    ),
    Job(
        "destripe",
        "Remove the shadows from a light-sheet stack.",
        Lazy("app.jobs.lightsheet.destripe:destripe"),
        DestripeOptions,
        by_time_point=True,
        example="photonloom destripe stack.tif -o clean.ome.tif --light-from left",
        python_example=examples.DESTRIPE,
        fit=lightsheet.destripe_fit,
        offer=lightsheet.destripe_offer,
    ),
    Job(
        "fuse",
        "Join the sharp parts of two or four light-sheet views.",
        Lazy("app.jobs.lightsheet.fuse:fuse"),
        FuseOptions,
        inputs=(2, 4),
        example="photonloom fuse left.tif right.tif -o fused.ome.tif",
        python_example=examples.FUSE,
        title="Fuse views",
        fit=lightsheet.fuse_fit,
        offer=lightsheet.fuse_offer,
    ),
    Job(
        "stitch",
        "Join the overlapping positions of one or more files into mosaics.",
        Lazy("app.jobs.stitching.job:stitch"),
        stitching.StitchOptions,
        inputs=range(1, 1001),
        usually_one_file=True,
        positions="together",
        example="photonloom stitch tiles.h5 -o mosaic.ome.zarr",
        python_example=examples.STITCH,
        title="Stitch the tiles",
        fit=stitching.stitch_fit,
        offer=stitching.stitch_offer,
    ),
    Job(
        "figure",
        "Make a PNG picture or an MP4 video, with a scale bar.",
        Lazy("app.jobs.figure.job:figure"),
        FigureOptions,
        (PNG, MP4),
        example="photonloom figure stack.ome.tif -o stack.png --project max",
        python_example=examples.FIGURE,
        title="Picture or video",
        fit=suits_any_images,
        offer=figure_offer,
        ending_for=figure_ending,
    ),
)
JOBS = Registry("job", "jobs", Job, {job.name: job for job in _BUILT_IN})
