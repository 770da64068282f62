"""From sparse planes to a dense volume, streamed."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acquisition.errors import FileError
from acquisition.files.caveats import of_file
from acquisition.files.series import Series
from app.jobs.limits import check_fits, check_not_elements
from app.jobs.report import Report
from app.jobs.request import STACKS, Request
from app.jobs.volumes.options import DensifyOptions
from app.jobs.volumes.planes import aligned
from app.jobs.volumes.shown import ShownPlanes
from app.jobs.volumes.trust import trust_report
from app.networks.files import About, load_model, shipped
from app.viewing.aligned import is_padded
from reconstruction.filters import as_type
from reconstruction.progress import Progress
from reconstruction.volumes.densify import GAPS_AT_ONCE, Densifier
from reconstruction.volumes.networks import Network

ONE_VOLUME = STACKS | dict.fromkeys("CT", "Z")  # a lone axis is depth, whatever it is called
_BYTES_PER_DENSE_VOXEL = 8
_TOLERATED_RATIO = 1.2


def densify(request: Request[DensifyOptions]) -> Report:
    options = request.options
    model = load_model(options.model or shipped(options.network))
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
        shown = ShownPlanes(series, staggered or is_padded(series))
        trust = Report()
        if not request.on_demand:  # a preview would wait for it, and not show it
            trust = trust_report(series, shown, model.network, request.setting_up(0))
        result = _dense(request, series, shown, model.network, factor)
        facts = result.provenance
        found |= {
            "method": "densify",
            "factor": factor,
            "model": options.model.name if options.model else "built in",
            "network": model.about.model_dump(),
            "inferred_planes": list(facts.inferred_planes),
            **trust.found,
        }
        if facts.depths_um:
            found["depths_um"] = list(facts.depths_um)
        inferred = f"{len(facts.inferred_planes)} of its {result.shape.z} planes are inferred."
        remarks = " ".join(
            filter(None, [inferred, trust.remarks, *_mismatches(model.about, series)])
        )
        warnings = _warnings(request, series, model.network)
        return request.write(result, Report(found, remarks, warnings=warnings))


def _dense(
    request: Request[DensifyOptions],
    series: Series,
    shown: ShownPlanes,
    network: Network,
    factor: int,
) -> Series:
    shape = series.shape
    densifiers = [Densifier(network, factor, scale) for scale in shown.scales]
    at_once = densifiers[0].gaps_at_once
    runs = math.ceil((shape.z - 1) / at_once)
    first_time = request.times.start if request.times else 0
    remembered: dict[int, int] = {}  # for each run, the last time that the network was shown

    def filled(time: int, run: int, progress: Progress) -> list[NDArray[np.float32]]:
        return [
            densifier.gaps(
                partial(shown.read, time, channel),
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
            return shown.finite(time, z // factor)
        run, within = divmod(z, factor * at_once)
        inferred = as_type(np.stack([dense[within] for dense in gaps(time, run)]), series.dtype)
        return shown.within_sight(inferred, time, z // factor)

    count = (shape.z - 1) * factor + 1
    return series.resample_planes([z / factor for z in range(count)], read)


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
