"""The pages that go beside an alignment, a model and a set of traces."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from skimage.segmentation import find_boundaries

from app.jobs.figures import page, png_of, show_image
from reconstruction.transim.alignment import PlaneFit

_MOST_PLANES = 6
_MOST_TRACES = 30


def draw_alignment(
    title: str, curves: NDArray[Any], step_um: float, fits: Sequence[PlaneFit]
) -> bytes:
    figure, (focus, shifts, residuals, brightness) = page(title, 1, 4)
    for plane, (curve, fit) in enumerate(zip(curves, fits, strict=True)):
        focus.plot(np.arange(len(curve)) * step_um, curve / curve.max(), label=f"plane {plane}")
        shifts.plot(*fit.matrix[:2, 2], "o")
        residuals.plot(*fit.residuals_xy.T, ".", markersize=3)
        brightness.bar(plane, fit.brightness)
    focus.set(title="Sharpness", xlabel="piezo, µm")
    focus.legend(fontsize="small")
    shifts.set(title="Each plane's corner on plane 0", xlabel="x, pixels", ylabel="y, pixels")
    residuals.set(title="Residuals between neighbours", xlabel="x, pixels", aspect=1)
    brightness.set(title="Brightness", xlabel="plane")
    return png_of(figure)


def draw_training(
    title: str, found: Mapping[str, Any], volumes: Mapping[str, Any], factor: int
) -> bytes:
    figure, panels = page(title, 2, 4)
    truth = volumes["truth"]
    z = len(truth) // 2 // factor * factor + factor // 2 if len(truth) > 2 * factor else factor // 2
    look = {"vmin": truth[z].min(), "vmax": np.quantile(truth[z], 0.999)}
    for panel, name in zip(panels, ("truth", "linear", "network"), strict=False):
        show_image(
            panel, f"{name.capitalize()}, midway between planes", volumes[name][z], None, **look
        )
    reach = (look["vmax"] - look["vmin"]) / 2
    for panel, name in zip(panels[5:], ("linear", "network"), strict=False):
        error = volumes[name][z] - truth[z]
        show_image(panel, f"Error of {name}", error, None, cmap="RdBu_r", vmin=-reach, vmax=reach)
    for panel, measure in ((panels[3], "ssim"), (panels[7], "rmse")):
        for kind, style in (("noisy", "-"), ("clean", ":")):
            for number, (name, score) in enumerate(found.get(kind, {}).items()):
                panel.plot(
                    score[f"{measure}_by_plane"], f"C{number}{style}", label=f"{name}, {kind}"
                )
        panel.set(title=measure.upper(), xlabel="plane")
    panels[3].legend(fontsize="small")
    widths = found.get("bead_fwhm_voxels", {})
    panels[4].barh(list(widths), [width[0] for width in widths.values()])
    panels[4].set(title="Bead FWHM in z", xlabel="slices", visible=bool(widths))
    return png_of(figure)


def draw_activity(title: str, file: Mapping[str, Any]) -> bytes:
    planes = min(len(file["labels"]), _MOST_PLANES)
    rows = 1 if planes == 1 else 2
    figure, panels = page(title, rows, -(-planes // rows) + 3 - rows)
    *pictures, lines, matrix = panels
    for plane, panel in enumerate(pictures):
        panel.set_visible(plane < planes)
        if plane < planes:
            show_image(panel, f"Plane {plane}", file["mean_image"][plane], None, cmap="gray")
            outlines = find_boundaries(
                file["labels"][plane].repeat(3, 0).repeat(3, 1), mode="inner"
            )
            panel.imshow(
                outlines[..., None] * [1.0, 0.6, 0, 1], extent=panel.images[0].get_extent()
            )
    step = file["dff"].shape[1] // 3000 + 1
    times = file["time_s"][::step] if "time_s" in file else np.arange(0, file["dff"].shape[1], step)
    groups = file["group"][:]
    for rank, trace in enumerate(file["dff"][:_MOST_TRACES, ::step]):
        colour = f"C{groups[rank] % 10}" if groups[rank] else "grey"
        lines.plot(times, trace / max(trace.max(), 1e-9) - rank, color=colour, linewidth=0.6)
    lines.set(
        title="ΔF/F by SNR, each to its peak",
        xlabel="s" if "time_s" in file else "frame",
        yticks=[],
    )
    correlation = file["correlation"][:]
    order = np.argsort((groups[: len(correlation)] - 1) % (len(groups) + 1), kind="stable")
    if len(order):
        shown = matrix.imshow(correlation[np.ix_(order, order)], "RdBu_r", vmin=-1, vmax=1)
        figure.colorbar(shown, shrink=0.7)
    matrix.set(title="Correlation, by group")
    return png_of(figure)
