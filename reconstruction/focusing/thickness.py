"""Where a specimen that is thicker than the spacing of several planes begins and ends."""

from typing import NamedTuple

import numpy as np

from reconstruction.focusing.curves import LEAST_ERRORS, Floats

_LEAST_CONTRAST = 0.25  # of a depth within the specimen, as a share of the greatest
_LEAST_SPACINGS = 1.5  # what is thinner is better put on one plane than between two


class Slab(NamedTuple):
    """The depths at which there is detail, as foci of the first plane."""

    lowest_um: float
    highest_um: float
    goes_lower: bool  # it has detail at the lowest depth that was seen
    goes_higher: bool


def thick_slab(depths_um: Floats, planes_um: Floats, powers: Floats, errors: Floats) -> Slab | None:
    """The specimen's extent, or None if it is thin or shows nothing.

    The powers of detail and their errors are (depth, plane). Each plane lies so far beyond the
    focus, so a sweep over one spacing sees every depth from the first plane to the last.
    """
    if len(planes_um) < 2:
        return None
    spacing_um = np.diff(planes_um).mean()
    seen_um = depths_um[:, None] + planes_um
    least_power = _LEAST_CONTRAST**2 * powers.max()
    has_detail = powers > np.maximum(least_power, LEAST_ERRORS * errors)
    # Within a thick specimen, more than one plane has detail wherever the focus is.
    if np.median(has_detail.sum(axis=1)) < _LEAST_SPACINGS:
        return None
    lowest_um, highest_um = seen_um[has_detail].min(), seen_um[has_detail].max()
    return Slab(
        float(lowest_um),
        float(highest_um),
        goes_lower=bool(lowest_um < seen_um.min() + spacing_um / 2),
        goes_higher=bool(highest_um > seen_um.max() - spacing_um / 2),
    )
