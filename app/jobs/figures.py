"""What the jobs' report pages have in common."""

import io
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray


def page(title: str, rows: int, columns: int) -> tuple[Figure, list[Any]]:
    figure = Figure(figsize=(max(4.2 * columns, 10), 3.8 * rows + 0.6), layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def show_image(
    axes: Any, title: str, image: NDArray[Any], pixel_um: tuple[float, float] | None, **look: Any
) -> Any:
    height, width = np.multiply(image.shape[:2], pixel_um or 1)
    axes.set(title=title, xlabel="µm" if pixel_um else "pixels")
    if image.ndim == 2:
        look = {"cmap": "magma", "vmax": np.quantile(image, 0.999)} | look
    return axes.imshow(image, extent=(0, width, height, 0), **look)


def png_of(figure: Figure) -> bytes:
    figure.savefig(png := io.BytesIO(), format="png", dpi=90)
    return png.getvalue()
