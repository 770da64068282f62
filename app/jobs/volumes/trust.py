"""What `densify` says of how far its planes can be trusted."""

from functools import partial

import numpy as np

from acquisition.files.series import Series
from app.jobs.gaps import liveliest_time, spread
from app.jobs.report import Report
from app.jobs.volumes.shown import ShownPlanes
from reconstruction.progress import Progress
from reconstruction.volumes.networks import Network
from reconstruction.volumes.trust import Trust, left_out, trust_from

_MOST_LEFT_OUT = 4
_TRUSTED_SHARE = 0.5


def trust_report(
    series: Series, shown: ShownPlanes, network: Network, progress: Progress
) -> Report:
    """For each channel, from a few planes of one time point."""
    time = liveliest_time(series)
    found: list[dict[str, float] | None] = []
    sentences = []
    for channel in range(series.shape.channel):
        is_measured = ~series.blank[time, :, channel]
        is_measured[list(series.provenance.inferred_planes)] = False
        inner = 1 + np.flatnonzero(is_measured[:-2] & is_measured[1:-1] & is_measured[2:])
        reads = partial(shown.read, time, channel), partial(shown.as_stored, time, channel)
        planes = []
        for z in spread(inner, _MOST_LEFT_OUT):
            progress.heartbeat()
            planes.append(left_out(network, shown.scales[channel], *reads, series.shape.z, z))
        trust = trust_from(planes) if planes else None
        found.append(trust._asdict() if trust else None)
        which = f"Channel {channel}: " if series.shape.channel > 1 else ""
        sentences.append(which + _described(trust))
    return Report({"trust": found}, " ".join(sentences))


def _described(trust: Trust | None) -> str:
    if trust is None:
        return "They could not be checked, since that takes three measured planes in a row."
    if trust.outlines_explained < _TRUSTED_SHARE:
        verdict = "Do not rely on the inferred planes."
    elif trust.detail_explained < _TRUSTED_SHARE:
        verdict = "Trust only the large shapes in the inferred planes."
    else:
        verdict = "The inferred planes are probably close to the truth."
    return (
        f"With {trust.planes_left_out} measured plane(s) left out, across gaps twice as wide, it "
        f"predicted {trust.outlines_explained:.0%} of their outlines and "
        f"{trust.detail_explained:.0%} of their detail. {verdict}"
    )
