"""Training a network on the user's dense stacks, and judging it on data that it never saw."""

import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from acquisition.errors import FileError, SettingsError
from acquisition.files.atomic import check_no_recording
from acquisition.files.series import Series
from app.errors import Cancelled
from app.jobs.gaps import fullest_time
from app.jobs.limits import check_fits
from app.jobs.report import Report, json_bytes
from app.jobs.request import Request
from app.jobs.volumes.densify import ONE_VOLUME
from app.jobs.volumes.figures import draw_training
from app.jobs.volumes.options import TrainOptions
from app.jobs.volumes.planes import piezo_stacks
from app.networks.files import NETWORKS, About, Model, load_model, model_bytes, save_model, shipped
from reconstruction.progress import Progress
from reconstruction.volumes.beads import bead_widths
from reconstruction.volumes.densify import Densifier
from reconstruction.volumes.networks import Network
from reconstruction.volumes.normalisation import intensity_scale
from reconstruction.volumes.scoring import Scores, interpolations, scores
from reconstruction.volumes.training import Trainer, normalised

Movie = NDArray[Any]  # (time, z, y, x)
Volumes = dict[str, NDArray[Any]]  # by the method that filled them in
_CHECKPOINT_PERIOD_S = 60
_RATE = 4e-4  # low, since the networks start out trained
_LEAST_SIDE_PX = 16
_BYTES_PER_VOXEL = 12  # as read, as normalised, and while that is done
_LARGEST_JUDGED = (129, 512, 512)  # (z, y, x)
_REMEMBERED_VOLUMES = 8
_AGREED_WITHIN = 1.05
_BUILT_IN = "built in"


@dataclass(frozen=True)
class _Stacks:
    """What one file has to train on."""

    movies: list[Movie]  # of each plane and channel
    z_step_um: float | None
    pixel_um: float | None


@dataclass(frozen=True)
class _Truth:
    """What the trained network is judged on."""

    held_out: Movie
    clean: NDArray[Any] | None  # its last volume, with less noise
    beads: Movie | None


def train(request: Request[TrainOptions]) -> Report:
    options = request.options
    overview = request.companion("_report.png")
    table = request.companion("_report.json")
    checkpoint = request.out.with_name(request.out.name + ".checkpoint")
    check_no_recording(checkpoint)
    if checkpoint.exists() and not (options.resume or request.overwrite):
        raise FileError(f"{checkpoint} holds an unfinished training: add --resume, or --overwrite")
    loaded = []
    for path in request.files:
        loaded.append(_load(request, path))
        further = range(1, len(request.positions_of(path)))
        loaded += [_load(request, path, number) for number in further]
    movies = [movie for stacks in loaded for movie in stacks.movies]
    truth = _truth(request, movies)
    about = _about(request, loaded)
    model = _resumed(checkpoint, about) if options.resume else Model(_at_start(about), about)
    model = _fit(request, model, [normalised(movie) for movie in movies], checkpoint)
    try:
        report, picture = _judge(request, model.network, truth, overview)
        request.save(model_bytes(model), {overview: picture, table: json_bytes(report.found)})
    except Cancelled:
        save_model(model, checkpoint)
        raise Cancelled(f"--resume goes on from step {options.steps}") from None
    checkpoint.unlink(missing_ok=True)
    return report


def _load(request: Request[TrainOptions], path: Path, number: int = 0) -> _Stacks:
    factor = request.options.factor
    with request.open(path, usual=ONE_VOLUME, number=number) as series:
        check_fits(series, _BYTES_PER_VOXEL * math.prod(series.shape.planes))
        if series.provenance.inferred_planes:
            request.warn(f"{path.name}: Its inferred planes were taken for the truth.")
        if series.blank.any():
            request.warn(f"{path.name}: Only its unbroken part was used.")
        stacks = [_unbroken(stack) for stack in piezo_stacks(series)]
        shape, facts = stacks[0].shape, stacks[0].provenance
        if shape.z <= factor or min(shape.image) < _LEAST_SIDE_PX:
            raise FileError(
                f"{path} has {shape.z} slices of {shape.y} x {shape.x}, and training needs dense "
                f"stacks of at least {factor + 1} of {_LEAST_SIDE_PX} x {_LEAST_SIDE_PX}"
            )
        if facts.is_uneven:
            request.warn(f"{path.name}: Its uneven slices were taken to be evenly spaced.")
        movies = [
            np.stack([stack.stack(time, channel) for time in range(stack.shape.t)])
            for stack in stacks
            for channel in range(shape.channel)
        ]
    x_um = series.pixel_size_um[1] if series.pixel_size_um else None
    return _Stacks(movies, facts.z_step_um, x_um)


def _unbroken(stack: Series) -> Series:
    """The time points that have no gap, or else the longest run of slices of the fullest."""
    has_gap = np.logical_or.reduce(stack.blank, axis=-1)  # (t, z)
    complete = np.flatnonzero(~has_gap.any(axis=1))
    if len(complete):
        return stack.choose_times(complete.tolist())
    fullest = fullest_time(stack)
    ends = [-1, *np.flatnonzero(has_gap[fullest]).tolist(), stack.shape.z]
    runs = [range(before + 1, after) for before, after in itertools.pairwise(ends)]
    longest = max(runs, key=len)
    if not longest:
        raise FileError(f"{stack.path} has no slice with all its channels")
    return stack.choose_times([fullest]).choose_planes(longest)


def _truth(request: Request[TrainOptions], movies: list[Movie]) -> _Truth:
    options = request.options
    if options.validation:
        held_out = _load(request, options.validation).movies[0]
    else:
        held_out = _hold_out(movies)
    clean = beads = None
    if options.clean:
        clean = _load(request, options.clean).movies[0][-1]
        wanted = held_out[-1].shape
        if clean.shape != wanted:
            raise FileError(f"{options.clean} must match the validation stack, {wanted}")
    if options.beads:
        beads = _load(request, options.beads).movies[0][:1]
    return _Truth(held_out, clean, beads)


def _hold_out(movies: list[Movie]) -> Movie:
    """Takes the last of several out of `movies`, or else the last quarter of its rows."""
    if len(movies) > 1:
        return movies.pop()
    _, _, rows, _ = movies[0].shape
    if rows < 2 * _LEAST_SIDE_PX:
        raise SettingsError("the stack is too small to hold part of it out: give --validation")
    kept = rows - max(rows // 4, _LEAST_SIDE_PX)
    held_out = movies[0][:, :, kept:]
    movies[0] = movies[0][:, :, :kept]
    return held_out


def _about(request: Request[TrainOptions], loaded: list[_Stacks]) -> About:
    options = request.options
    step_um = _agreed([stacks.z_step_um for stacks in loaded])
    return About(
        network=options.network,
        factor=options.factor,
        spacing_um=step_um * options.factor if step_um else None,
        pixel_um=_agreed([stacks.pixel_um for stacks in loaded]),
        loss=options.loss,
        steps=0,
        trained_on=tuple(path.name for path in request.files),
        simulated=request.simulated,
        warnings=request.warnings,
    )


def _agreed(sizes_um: Sequence[float | None]) -> float | None:
    """The size that all the files state, if they do."""
    stated = [size for size in sizes_um if size]
    if len(stated) < len(sizes_um) or max(stated) >= _AGREED_WITHIN * min(stated):
        return None
    return stated[0]


def _at_start(about: About) -> Network:
    """The built-in one. At another factor, the layers that depend on it start anew."""
    torch.manual_seed(0)
    network = NETWORKS[about.network](about.factor)
    weights = network.state_dict()
    for name, trained in load_model(shipped(about.network)).network.state_dict().items():
        if trained.shape == weights[name].shape:
            weights[name] = trained
    network.load_state_dict(weights)
    return network


def _resumed(checkpoint: Path, about: About) -> Model:
    model = load_model(checkpoint)
    for name, value in about:
        saved = getattr(model.about, name)
        if name not in ("steps", "simulated", "warnings") and saved != value:
            raise SettingsError(f"{checkpoint} has {name} = {saved}, not {value}")
    return replace(model, about=about.model_copy(update={"steps": model.about.steps}))


def _fit(
    request: Request[TrainOptions], model: Model, movies: list[Movie], checkpoint: Path
) -> Model:
    options, about = request.options, model.about
    batch = 4 if about.network == "slim" else 2
    trainer = Trainer(model.network, options.loss, options.steps, _RATE, batch)
    trainer.restore(model.moments)
    saved_s = time.monotonic()
    for step in range(about.steps, options.steps):
        trainer.step(step, movies)
        model = replace(model, about=about.model_copy(update={"steps": step + 1}), moments={})
        try:
            request.progress((step + 1) / options.steps)
        except Cancelled:
            save_model(replace(model, moments=trainer.moments()), checkpoint)
            raise Cancelled(f"--resume goes on from step {step + 1}") from None
        if time.monotonic() - saved_s > _CHECKPOINT_PERIOD_S:
            save_model(replace(model, moments=trainer.moments()), checkpoint)
            saved_s = time.monotonic()
    return model


def _judge(
    request: Request[TrainOptions], network: Network, truth: _Truth, overview: Path
) -> tuple[Report, bytes]:
    """The report, and its picture."""
    progress = request.progress.part(1, 1)
    volumes, noisy = _filled(network, truth.held_out, progress)
    built_in = load_model(shipped(request.options.network)).network
    volumes[_BUILT_IN], _ = _densified(built_in, network.factor, truth.held_out, progress)
    truths = {"noisy": noisy}
    if truth.clean is not None:
        slices, rows, columns = noisy.shape
        truths["clean"] = truth.clean[:slices, :rows, :columns]
    scored: dict[str, dict[str, Scores]] = {}
    for kind, true in truths.items():
        scored[kind] = {
            name: scores(volume, true, network.factor, progress) for name, volume in volumes.items()
        }
    found: dict[str, object] = dict(scored)
    widths: dict[str, list[float]] = {}
    if truth.beads is not None:
        found["bead_fwhm_voxels"] = widths = _bead_widths(network, truth.beads, progress)
    found |= {"simulated": request.simulated, "warnings": request.warnings}
    ours = scored["noisy"]["network"]
    others = [
        score for name, score in scored["noisy"].items() if name not in ("network", _BUILT_IN)
    ]
    best = max(others, key=lambda score: score["psnr_db"])
    remarks = (
        f"On held-out data: {ours['psnr_db']:.2f} dB and SSIM {ours['ssim']:.3f}, against "
        f"{best['psnr_db']:.2f} dB and {best['ssim']:.3f} for the best interpolation, and "
        f"{scored['noisy'][_BUILT_IN]['psnr_db']:.2f} dB for the built-in network."
    )
    title = f"{request.caption(request.out.name)}\n{remarks}"
    picture = draw_training(title, scored, widths, volumes | {"truth": noisy}, network.factor)
    return Report(found, remarks, overview), picture


def _bead_widths(network: Network, beads: Movie, progress: Progress) -> dict[str, list[float]]:
    """The median FWHM (z, y, x) in voxels, after each method and in truth."""
    volumes, true = _filled(network, beads, progress)
    medians = {}
    for name, volume in (volumes | {"truth": true}).items():
        widths = bead_widths(volume, progress).widths
        if len(widths):
            medians[name] = np.median(widths, axis=0).tolist()
    return medians


def _filled(network: Network, movie: Movie, progress: Progress) -> tuple[Volumes, NDArray[Any]]:
    """The last volume from every so many of its slices by each method, and as it really is."""
    dense, true = _densified(network, network.factor, movie, progress)
    plain = interpolations(true[:: network.factor], network.factor, progress)
    return {"network": dense, **plain}, true


def _densified(
    network: Network, factor: int, movie: Movie, progress: Progress
) -> tuple[NDArray[Any], NDArray[Any]]:
    """The last volume as the network fills it in, and as it really is."""
    times = _REMEMBERED_VOLUMES if network.remembers else 1
    most_slices, most_rows, most_columns = _LARGEST_JUDGED
    gaps = (min(len(movie[0]), most_slices) - 1) // factor
    movie = movie[-times:, : gaps * factor + 1, :most_rows, :most_columns]
    sparse = movie[:, ::factor]
    densifier = Densifier(network, factor, intensity_scale(sparse))
    for volume in sparse:
        dense = densifier(volume, progress)
    return dense, movie[-1]
