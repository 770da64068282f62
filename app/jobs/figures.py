"""What the jobs' report pages have in common."""

import io
import textwrap
import warnings
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from acquisition.files.hdf5 import storable

_PANEL_WIDTH_INCHES = 4.2
_PANEL_HEIGHT_INCHES = 3.8
_LEAST_WIDTH_INCHES = 10
_TITLE_HEIGHT_INCHES = 0.6
_LETTERS_PER_INCH = 10


def page(title: str, rows: int, columns: int) -> tuple[Figure, list[Any]]:
    """A figure, and its panels row by row."""
    width = max(_PANEL_WIDTH_INCHES * columns, _LEAST_WIDTH_INCHES)
    height = _PANEL_HEIGHT_INCHES * rows + _TITLE_HEIGHT_INCHES
    figure = Figure(figsize=(width, height), layout="constrained")
    set_title(figure, title)
    return figure, list(figure.subplots(rows, columns, squeeze=False).flat)


def set_title(figure: Figure, title: str) -> None:
    """It is wrapped here, since Matplotlib's own wrapping takes a name with two $ for a formula."""
    letters = int(figure.get_figwidth() * _LETTERS_PER_INCH)
    lines = [textwrap.fill(line, letters) for line in storable(title).splitlines()]
    figure.suptitle("\n".join(lines), parse_math=False)


def show_image(
    axes: Any, title: str, image: NDArray[Any], pixel_um: tuple[float, float] | None, **look: Any
) -> Any:
    """The image is grey values (y, x), or RGB (y, x, 3)."""
    rows, columns, *rgb = image.shape
    y_um, x_um = pixel_um or (1, 1)
    axes.set(title=title, xlabel="µm" if pixel_um else "pixels")
    if not rgb:
        look = {"cmap": "magma", "vmax": np.quantile(image, 0.999)} | look
    return axes.imshow(image, extent=(0, columns * x_um, rows * y_um, 0), **look)


def png_of(figure: Figure) -> bytes:
    png = io.BytesIO()
    with warnings.catch_warnings():  # a file's name may be in a script that the font lacks
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure.savefig(png, format="png", dpi=90)
    return png.getvalue()
