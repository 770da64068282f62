"""Measurements as tables to copy or save. Every row says what it is from."""

import csv
import io
import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from acquisition.files.atomic import atomic_write
from app.gui.measuring.readings import Reading, Report
from app.gui.measuring.shapes import Shape, Tool
from app.gui.measuring.traces import Traces
from app.viewing import captions
from app.wording import spreadsheet_text

Row = dict[str, str | float | None]  # by the name of its column


def reading_rows(report: Report, tool: Tool) -> list[Row]:
    """One for each shape of that kind, and each layer."""
    rows = []
    for reading in report.of_kind(tool):
        if tool.is_region:
            row = _region(report, reading)
        elif tool is Tool.PROFILE:
            row = _width(report, reading) | _line(report, reading.shape)
        else:
            row = _line(report, reading.shape)
        rows.append({"number": reading.shape.number} | row | picture_of(report))
    return rows


def profile_rows(report: Report, line: Shape) -> Iterator[Row]:
    profiles = {each.name: each.profile for each in report.readings[line] if each.profile}
    about = {"number": line.number} | _line(report, line) | picture_of(report)
    for place, distance in enumerate(next(iter(profiles.values())).distances):
        values = {f"mean of {name}": each.values[place] for name, each in profiles.items()}
        yield {f"distance_{_unit(report)}": distance, **values, **about}


def trace_rows(report: Report, traces: Traces) -> Iterator[Row]:
    pane_title = report.title.removesuffix(report.still.title).removesuffix(", ")
    for time, (time_s, title) in enumerate(zip(traces.times_s, traces.titles, strict=True)):
        row: Row = {} if traces.is_live else {"time_point": time}
        row["time_s"] = time_s
        for curve, means in traces.means.items():
            row[f"mean of {curve.name} in region {curve.shape.number}"] = means[time]
        yield row | {"picture": captions.joined(pane_title, title)} | _source(report)


def area_of(report: Report, reading: Reading) -> float | None:
    """Of the pixels that were measured."""
    pixel_area = math.prod(report.still.pixel_um or (1,))
    return reading.statistics.pixels * pixel_area if reading.statistics else None


def as_text(rows: Iterable[Row], *, delimiter: str = ",", decimal_point: str = ".") -> str:
    """Under a row of the columns' names."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator="\n")
    for number, row in enumerate(rows):
        if number == 0:
            writer.writerow(_cell(name, decimal_point) for name in row)
        writer.writerow(_cell(value, decimal_point) for value in row.values())
    return text.getvalue()


def save_csv(rows: Iterable[Row], path: Path, *, overwrite: bool) -> None:
    with atomic_write(path, overwrite=overwrite) as partial:
        # Excel reads accents rightly only after this encoding's mark.
        partial.write_text(as_text(rows), encoding="utf-8-sig", errors="replace", newline="\r\n")


def _cell(value: str | float | None, decimal_point: str) -> str:
    if isinstance(value, str):
        return spreadsheet_text(value)
    if value is None or not math.isfinite(value):
        return ""
    return f"{value + 0:.12g}".replace(".", decimal_point)


def _unit(report: Report) -> str:
    return report.unit.replace("µ", "u")


def _line(report: Report, line: Shape) -> Row:
    unit = _unit(report)
    row: Row = {f"length_{unit}": line.length, "angle_deg": line.angle_deg}
    if line.tool is Tool.PROFILE:
        row[f"thickness_{unit}"] = line.thickness_in(report.still)
    for end, (y, x) in zip(("start", "end"), line.points, strict=True):
        row |= {f"{end}_x_{unit}": x, f"{end}_y_{unit}": y}
    return row


def _width(report: Report, reading: Reading) -> Row:
    width, unit = reading.width, _unit(report)
    return {
        "layer": reading.name,
        f"fwhm_{unit}": width.fwhm if width else None,
        f"fwhm_uncertainty_{unit}": width.uncertainty if width else None,
        "height": width.height if width else None,
        "background": width.background if width else None,
        "remark": (width.reason or width.remark) if width else "",
    }


def _region(report: Report, reading: Reading) -> Row:
    unit, found = _unit(report), reading.statistics
    names = ("pixels", "mean", "sd", "min", "max", "sum")
    values: Sequence[float | None] = found or [None] * len(names)
    return {
        "layer": reading.name,
        **dict(zip(names, values, strict=True)),
        f"area_{unit}2": area_of(report, reading),
        "remark": "partly outside the image" if reading.is_cut else "",
        **outline_of(report, reading.shape),
    }


def outline_of(report: Report, region: Shape | None) -> Row:
    corners = " ".join(f"({x:.7g} {y:.7g})" for y, x in region.points) if region else ""
    return {"outline": region.tool.value if region else "", f"corners_xy_{_unit(report)}": corners}


def picture_of(report: Report) -> Row:
    return {"time_s": report.still.time_s, "picture": report.title} | _source(report)


def _source(report: Report) -> Row:
    origin = report.origin
    return {"source": origin.name, "simulated": "yes" if origin.is_simulated else "no"}
