"""From sparse planes to a dense volume, streamed."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.caveats import of_file
from acquisition.files.series import Series
from app.jobs.gaps import nearest_measured
from app.jobs.limits import check_fits, check_not_elements
from app.jobs.report import Report
from app.jobs.request import STACKS, Request
from app.jobs.volumes.options import DensifyOptions
from app.jobs.volumes.planes import aligned
from app.networks.files import About, load_model
from reconstruction.filters import as_type
from reconstruction.progress import Progress
from reconstruction.volumes.densify import GAPS_AT_ONCE, Densifier
from reconstruction.volumes.networks import Network
from reconstruction.volumes.normalisation import intensity_scale

ONE_VOLUME = STACKS | dict.fromkeys("CT", "Z")  # a lone axis is depth, whatever it is called
_BYTES_PER_DENSE_VOXEL = 8
_PLANES_BESIDE_GAPS = 3  # the one that ends the last, and one beyond each end
_TOLERATED_RATIO = 1.2
# The intensity scale comes from every third pixel of a few planes.
_SAMPLED_TIMES = 3
_SAMPLED_PLANES = 12
_SAMPLED_EVERY_PX = 3


def densify(request: Request[DensifyOptions]) -> Report:
    options = request.options
    model = load_model(options.model)
    factor = options.factor or model.about.factor
    if options.model and model.about.simulated:
        request.warn(f"{options.model.name}: It was trained on simulated data.")
    found: dict[str, object] = {}
    with request.open(usual=ONE_VOLUME) as series:
        check_not_elements(series, "densify")
        dense_planes = (GAPS_AT_ONCE * factor + 1) * series.shape.channel
        check_fits(series, _BYTES_PER_DENSE_VOXEL * dense_planes)
        staggered = bool(series.provenance.staggered or options.alignment)
        if staggered:
            series, found = aligned(request, series, options.alignment)
        if series.shape.z < 2:
            raise FileError(f"{series.path} has one plane, so there is nothing to fill in between")
        result = _dense(request, series, model.network, factor, staggered)
        facts = result.provenance
        found |= {
            "method": "densify",
            "factor": factor,
            "model": options.model.name if options.model else "built in",
            "network": model.about.model_dump(),
            "inferred_planes": list(facts.inferred_planes),
        }
        if facts.depths_um:
            found["depths_um"] = list(facts.depths_um)
        inferred = f"{len(facts.inferred_planes)} of its {result.shape.z} planes are inferred."
        remarks = " ".join([inferred, *_mismatches(model.about, series)])
        warnings = _warnings(request, series, model.network)
        return request.write(result, Report(found, remarks, warnings=warnings))


def _dense(
    request: Request[DensifyOptions], series: Series, network: Network, factor: int, staggered: bool
) -> Series:
    """Aligned planes are `staggered`: zero where they saw nothing, which is not darkness."""
    shape = series.shape
    scales = [_scale(series, channel, staggered) for channel in range(shape.channel)]
    densifiers = [Densifier(network, factor, scale) for scale in scales]
    at_once = densifiers[0].gaps_at_once
    runs = math.ceil((shape.z - 1) / at_once)
    first_time = request.times.start if request.times else 0
    remembered: dict[int, int] = {}  # for each run, the last time that the network was shown
    # Runs next to each other look at some of the same planes.
    finite = lru_cache(maxsize=at_once + _PLANES_BESIDE_GAPS)(series.finite)

    def measured(time: int, channel: int, z: int) -> NDArray[Any]:
        """The network looks one plane past a gap's ends, and must not see a blank there."""
        nearest = int(nearest_measured(series.blank[time, :, channel])[z])
        image = finite(time, nearest)[channel]
        if not staggered:
            return image
        background, _ = scales[channel]
        return np.where(image == 0, background, image)

    def filled(time: int, run: int, progress: Progress) -> list[NDArray[np.float32]]:
        return [
            densifier.gaps(
                partial(measured, time, channel),
                shape.z,
                run * at_once,
                progress.nth(channel, shape.channel),
            )
            for channel, densifier in enumerate(densifiers)
        ]

    def to_catch_up(time: int, run: int) -> list[int]:
        """The earlier times that a network with a memory must be shown first."""
        if not network.remembers:
            return []
        start = remembered.pop(run, time) + 1  # work that is cancelled leaves no usable memory
        if start > time:
            start = first_time
            for densifier in densifiers:
                densifier.forget(run * at_once)
        blank = series.blank[start:time, run * at_once : (run + 1) * at_once + 1]
        is_inferred = ~(blank[:, :-1] | blank[:, 1:])
        return (start + np.flatnonzero(is_inferred.any(axis=(1, 2)))).tolist()

    @lru_cache(maxsize=2 if request.on_demand else 1)  # a preview works up and down from a plane
    def gaps(time: int, run: int) -> list[NDArray[np.float32]]:
        progress = request.stack_progress
        if not request.on_demand:
            progress = progress.nth(run, runs)
        times = [*to_catch_up(time, run), time]
        for number, each in enumerate(times):
            dense = filled(each, run, progress.nth(number, len(times)))
        remembered[run] = time
        return dense

    def read(time: int, z: int) -> NDArray[Any]:
        if z % factor == 0:
            return finite(time, z // factor)
        run, within = divmod(z, factor * at_once)
        return as_type(np.stack([dense[within] for dense in gaps(time, run)]), series.dtype)

    count = (shape.z - 1) * factor + 1
    return series.resample_planes([z / factor for z in range(count)], read)


def _scale(series: Series, channel: int, staggered: bool) -> tuple[float, float]:
    """One for the whole file, since a scale that followed each volume would flicker."""
    is_measured = ~series.blank[:, :, channel]
    pixels = []
    for time in _spread(np.flatnonzero(is_measured.any(axis=1)), _SAMPLED_TIMES):
        for z in _spread(np.flatnonzero(is_measured[time]), _SAMPLED_PLANES):
            pixels.append(series.finite(time, z)[channel].ravel()[::_SAMPLED_EVERY_PX])
    if not pixels:
        return 0.0, 1.0
    sample = np.concatenate(pixels)
    if staggered and sample.any():
        sample = sample[sample != 0]
    return intensity_scale(sample)


def _spread(places: NDArray[np.intp], most: int) -> list[int]:
    if not len(places):
        return []
    chosen = np.linspace(0, len(places) - 1, most).astype(int)
    return places[np.unique(chosen)].tolist()


def _mismatches(about: About, series: Series) -> list[str]:
    x_um = series.pixel_size_um[1] if series.pixel_size_um else None
    sentences = []
    for what, trained_um, here_um in (
        ("planes {:.3g} µm apart", about.spacing_um, series.provenance.z_step_um),
        ("pixels of {:.3g} µm", about.pixel_um, x_um),
    ):
        if not (trained_um and here_um):
            continue
        if max(trained_um / here_um, here_um / trained_um) > _TOLERATED_RATIO:
            trained, here = what.format(trained_um), what.format(here_um)
            sentences.append(f"The model was trained on {trained}, but this file has {here}.")
    return sentences


def _warnings(
    request: Request[DensifyOptions], series: Series, network: Network
) -> tuple[str, ...]:
    facts = series.provenance
    sentences = []
    if facts.is_uneven and facts.depths_um:
        gaps_um = abs(np.diff(facts.depths_um))
        sentences.append(
            f"Its planes are from {gaps_um.min():.3g} to {gaps_um.max():.3g} µm apart, and the "
            "network filled every gap as if all were equal. The depths are true, and uneven."
        )
    if series.blank.any():
        sentences.append("Nothing was inferred next to a blank plane, so those are blank too.")
    if network.remembers and request.times and request.times.start:
        sentences.append("This part starts without the network's memory of earlier time points.")
    return of_file(series.path.name, sentences)
