"""What `info` and Review say of a file's positions, as quickly for thousands as for three."""

from contextlib import suppress
from typing import Any

from acquisition.errors import FileError
from acquisition.files.series import Series, SeriesAt

MOST_DESCRIBED = 20


def summary_with_positions(series: Series, series_at: SeriesAt, position: int) -> dict[str, Any]:
    """The summary of `series`, which is that position. Of many, it lists those from there on."""
    summary = series.summary()
    count = series.provenance.positions
    if count == 1:
        return summary
    first = max(min(position, count - MOST_DESCRIBED), 0)
    listed = []
    for number in range(count)[first : first + MOST_DESCRIBED]:
        with suppress(FileError):  # a damaged one says so when it is asked for
            listed.append(_described(number, series if number == position else series_at(number)))
    names = list(series.position_names)
    if not names and len(listed) == count:
        names = [each["name"] for each in listed]

    facts = list(summary.items())
    after = list(summary).index("positions") + 1
    of_positions = [("position_list", listed), ("position_names", names)]
    return dict([*facts[:after], *of_positions, *facts[after:]])


def _described(number: int, series: Series) -> dict[str, Any]:
    stage_um, pixel_size_um = series.provenance.stage_um, series.pixel_size_um
    return {
        "position": number,
        "name": series.provenance.position_name,
        "stage_um": list(stage_um) if stage_um else None,
        "shape": series.shape._asdict(),
        "pixel_size_um": list(pixel_size_um) if pixel_size_um else None,
        "has_decays": series.decays is not None,
    }
