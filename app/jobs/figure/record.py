"""What a figure says of itself: to its maker in sentences, and in its file as data too."""

from typing import TYPE_CHECKING, Any, NamedTuple

from app.jobs.figure.lettering import level_texts
from app.jobs.figure.painter import Painter, length_text
from app.viewing import captions
from app.viewing.layers import Layer
from app.viewing.live_feed import LIVE
from app.viewing.still import Hues
from app.viewing.view import Mode

if TYPE_CHECKING:
    from app.jobs.figure.figure import Figure

_VERSION = 1
_PROJECTIONS = {
    Mode.MAX: "the maximum of {} planes",
    Mode.MEAN: "the mean of {} planes",
    Mode.DEPTH: "the maximum of {} planes, coloured by depth",
}


class Record(NamedTuple):
    """Of one figure."""

    found: dict[str, Any]  # what was used
    remarks: str
    origin: dict[str, Any]  # of its series

    @property
    def description(self) -> str:
        """For programs that show a file's comment."""
        source = self.origin["source"]
        start = f"From SIMULATED data: {source}." if self.origin["simulated"] else f"From {source}."
        return " ".join([start, self.remarks, *self.origin["warnings"]])

    @property
    def stored(self) -> dict[str, Any]:
        return {"version": _VERSION, **self.origin, **self.found}


def record_of(figure: "Figure", painter: Painter) -> Record:
    series, view, video = figure.series, figure.view, figure.style.video
    facts = series.provenance
    is_one_plane = view.mode is Mode.PLANE and video != "z"
    inferred = [z for z in facts.inferred_planes if z == view.z or not is_one_plane]
    layers = [
        {
            "name": layer.name,
            "colour_map": None if painter.hues else layer.colour_map,
            "levels": [*map(float, layer.look.levels)],
        }
        for layer in figure.layers
    ]
    found = {
        "project": str(view.mode) if view.mode.is_projection else None,
        "plane": view.z if is_one_plane else None,
        "time_point": None if video == "time" or series.format == LIVE else _time_point(figure),
        "mean_of": _mean_of(figure),
        "hues": painter.hues and _described(painter.hues),
        "layers": layers,
        "size_px": list(figure.sizing.size),
        "pixel_size_um": painter.pixel_um and list(painter.pixel_um),
        "bar_um": painter.bar_um,
        "inferred_planes": inferred,
    }
    if video:
        pace = figure.pace
        found |= {"video": video, "frames": len(pace.shown), "fps": pace.fps, "speed": pace.speed}
    origin = {
        "source": series.path.name,
        "simulated": facts.simulated,
        "status": str(facts.status),
        "warnings": list(facts.warnings),
        "steps": [step.model_dump(mode="json", exclude={"found"}) for step in facts.steps],
    }
    sentences = [
        f"It shows {_subject(figure, bool(inferred))}.",
        *_on_the_video(figure),
        f"Levels: {'; '.join(map(_levels, figure.layers))}.",
        _on_the_hues(painter.hues),
        _on_the_scale(figure, painter),
        *figure.sizing.remarks,
        *(f"There is no room for the {name}; raise --zoom." for name in painter.left_out),
    ]
    return Record(found, " ".join(filter(None, sentences)), origin)


def _time_point(figure: "Figure") -> int:
    numbers = figure.series.provenance.time_points
    return figure.view.time if numbers is None else int(numbers[figure.view.time])


def _mean_of(figure: "Figure") -> int:
    """An early time point has fewer before it than were asked for."""
    view = figure.view
    return view.mean_of if figure.style.video == "time" else min(view.mean_of, view.time + 1)


def _described(hues: Hues) -> dict[str, Any]:
    colour_map, levels = hues.look
    return {"name": hues.label, "colour_map": colour_map, "levels": [*map(float, levels)]}


def _subject(figure: "Figure", has_inferred: bool) -> str:
    series, view, video = figure.series, figure.view, figure.style.video
    shape = series.shape
    if video == "z":
        what = captions.joined(f"{shape.z} planes in turn", captions.volume_remarks(series))
    elif view.mode.is_projection:
        what = captions.joined(
            _PROJECTIONS[view.mode].format(shape.z), captions.volume_remarks(series)
        )
    elif shape.z > 1:
        what = f"plane {view.z} of the planes 0 to {shape.z - 1}"
    else:
        what = "the image"
    if has_inferred and "inferred" not in what:
        what += f", {captions.inferred_remark(series)}"
    when = ""
    if video == "time":
        when = f"through {shape.t} time points" if shape.t > 1 else "as a video of one picture"
    elif shape.t > 1 and series.format != LIVE:
        when = f"at time point {_time_point(figure)}"
    mean = f"as a running mean of {_mean_of(figure)}" if _mean_of(figure) > 1 else ""
    return captions.joined(what, "turning once" if video == "turn" else "", when, mean)


def _on_the_video(figure: "Figure") -> list[str]:
    if not figure.style.video:
        return []
    pace = figure.pace
    length_s = len(pace.shown) / pace.fps
    return [f"It lasts {length_s:.1f} s at {pace.fps:.3g} frames a second.", pace.remark]


def _levels(layer: Layer) -> str:
    black, white = level_texts(layer.look)
    return f"{layer.name} from {black} to {white}"


def _on_the_hues(hues: Hues | None) -> str:
    if hues is None:
        return ""
    first, last = level_texts(hues.look)
    return f"Hues: {hues.label}, from {first} to {last}."


def _on_the_scale(figure: "Figure", painter: Painter) -> str:
    rows, columns = figure.sizing.size
    size = f"It is {columns} x {rows} pixels"
    if not figure.is_to_scale:
        return f"{size}. Its voxel size is unknown, so it is drawn with cubes and has no scale bar."
    if painter.bar_um:
        return f"{size}, and its bar is {length_text(painter.bar_um)}."
    if figure.style.scale_bar and painter.pixel_um is None:
        return f"{size}, with no scale bar, since the pixel size is unknown."
    return f"{size}, with no scale bar."
