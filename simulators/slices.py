"""Slices of specimens with no shadows, and many that only look shadowed, for the destriper."""

import cv2
import numpy as np

from reconstruction.filters import Image, blur, resized
from simulators import textures
from simulators.shadows import random_depth
from simulators.stacks import random_light
from simulators.textures import Random, log_uniform

_PATTERN_PX = 384


def random_pattern(rng: Random) -> list[Image]:
    """A flat pattern of dye, or a few slices through one specimen. Peaks are near 1."""
    if rng.random() < 0.75:
        detail_px = log_uniform(rng, 1.5, 7)
        dye = textures.specimen(rng, _PATTERN_PX, detail_px)
        return [peaking_at_one(blur(dye, detail_px * rng.uniform(0.15, 0.5)))]
    across = log_uniform(rng, 3, 30)
    size = np.array([rng.uniform(2, 4), across, across])
    light = random_light(rng, (8, _PATTERN_PX - 72, _PATTERN_PX - 72), size)
    return [peaking_at_one(image) for image in light[::7]]


def peaking_at_one(image: Image) -> Image:
    peak = max(float(np.quantile(image[::3, ::3], 0.995)), 0.1 * float(image.max()), 1e-9)
    return (image / peak).astype(np.float32)


def view_of(rng: Random, pattern: Image, shape: tuple[int, int], zoom: float = 1) -> Image:
    """A part of the pattern from anywhere, turned and perhaps stretched."""
    height, width = shape
    turn = rng.uniform(0, 2 * np.pi) if rng.random() < 0.5 else rng.integers(4) * np.pi / 2
    cos, sin = np.cos(turn), np.sin(turn)
    stretch = log_uniform(rng, 0.25, 2) if rng.random() < 0.25 else 1
    matrix = np.array([[cos, -sin], [sin, cos]]) * [rng.choice([-1, 1]) / stretch, 1] / zoom
    centre = rng.uniform(0.3, 0.7, 2) * pattern.shape[::-1]
    shift = np.round(centre - matrix @ [width // 2, height // 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    affine = np.column_stack([matrix, shift])
    view = cv2.warpAffine(pattern, affine, (width, height), None, flags, cv2.BORDER_REFLECT)
    return np.asarray(view)


def with_anatomy(rng: Random, dye: Image) -> Image:
    """The dye with some of what shadows are mistaken for, and with uneven light."""
    for change, chance in (
        (_in_large_cells, 0.14),
        (_in_an_outline, 0.27),
        (_on_a_coverslip, 0.12),
        (_in_layers, 0.08),
        (_with_dark_holes, 0.12),
        (_with_fibres, 0.1),
        (_with_vessels, 0.06),
        (_with_a_midline, 0.1),
        (_striped_another_way, 0.06),
        (_unevenly_lit, 0.4),
    ):
        if rng.random() < chance:
            dye = change(rng, dye)
    return dye


def with_dim_borders(rng: Random, light: Image, corner: tuple[int, int]) -> Image:
    """As a field stop, a scanner's turn or motion correction leaves them, up to that `corner`."""
    for axis, side in enumerate(corner):
        places = np.arange(light.shape[axis], dtype=np.float32)
        for from_edge_px in (places, side - 1 - places):
            if rng.random() < 0.6:
                inwards = (from_edge_px + 0.5 - rng.uniform(-1, 4)) / log_uniform(rng, 0.7, 25)
                lit = 1 - rng.uniform(0.25, 1) * (1 - inwards.clip(0, 1)) ** rng.uniform(1, 2)
                light = light * np.expand_dims(lit, 1 - axis)
    return light


def _smooth(rng: Random, shape: tuple[int, ...], grain_px: tuple[float, float]) -> Image:
    """A random field with a deviation near 1."""
    knots = [int(side / grain) + 2 for side, grain in zip(shape, grain_px, strict=True)]
    field = rng.standard_normal(knots, np.float32)
    return np.asarray(cv2.resize(field, shape[::-1], interpolation=cv2.INTER_CUBIC))


def _rows(rng: Random, dye: Image, most_wander_px: float) -> Image:
    """The height of each pixel above a line that runs about along the rows."""
    height, width = dye.shape
    grain_px = log_uniform(rng, 20, 150)
    line = rng.uniform(0.04, 0.96) * height + rng.normal(0, 0.03) * np.arange(width)
    line = line + rng.uniform(0, most_wander_px) * _smooth(rng, (1, width), (1, grain_px))
    return np.arange(height, dtype=np.float32)[:, None] - line.astype(np.float32)


def _in_an_outline(rng: Random, dye: Image) -> Image:
    """An organ or embryo in clear medium. Its surface may be brighter than the rest."""
    grain_px = log_uniform(rng, 50, 250)
    field = _smooth(rng, dye.shape, (grain_px * log_uniform(rng, 0.5, 1.2), grain_px))
    inwards_px = (field - field.mean() + rng.uniform(-0.2, 0.6)) * grain_px
    inside = (inwards_px / log_uniform(rng, 1.5, 25)).clip(0, 1)
    skin = rng.uniform(0, 1.5) * (rng.random() < 0.3) * (1 - inwards_px / 15).clip(0, 1)
    filling = log_uniform(rng, 0.02, 3)
    return (dye + filling) * (1 + skin) / (1 + filling) * inside


def _in_large_cells(rng: Random, dye: Image) -> Image:
    """Nuclei on a dark ground, more or less in rows, so that the gaps between them line up."""
    height, width = dye.shape
    pitch_px = log_uniform(rng, 20, 80)
    jitter_px = pitch_px * log_uniform(rng, 0.03, 0.3)
    radius_px = pitch_px * rng.uniform(0.25, 0.48)
    dimmest = rng.uniform(0.3, 0.9)
    dimmest_row = rng.uniform(0.5, 1) if rng.random() < 0.3 else 1
    cells = np.zeros(dye.shape, np.float32)
    for row in np.arange(-rng.random() * pitch_px, height + radius_px, pitch_px):
        of_row = rng.uniform(dimmest_row, 1)
        for column in np.arange(-rng.random() * pitch_px, width + radius_px, pitch_px):
            centre = (np.array([column, row]) + rng.normal(0, jitter_px, 2)).tolist()
            axes = (2 * radius_px * rng.uniform(0.8, 1.15, 2)).tolist()
            brightness = of_row * rng.uniform(dimmest, 1)
            cv2.ellipse(cells, (centre, axes, rng.uniform(0, 180)), brightness, -1)
    grain_px = log_uniform(rng, 2, 8)
    grain = np.exp(rng.uniform(0.02, 0.25) * _smooth(rng, dye.shape, (grain_px, grain_px)))
    filling = grain + log_uniform(rng, 0.05, 2) * dye
    return peaking_at_one(blur(cells, log_uniform(rng, 0.6, 3)) * filling)


def _on_a_coverslip(rng: Random, dye: Image) -> Image:
    """Seen from the side: cells end at a straight line, which may glow."""
    above_px = _rows(rng, dye, most_wander_px=0.3) * int(rng.choice([-1, 1]))
    thickness_px = log_uniform(rng, 10, 150)
    bumps = _smooth(rng, (1, dye.shape[1]), (1, log_uniform(rng, 15, 80)))
    room_px = np.minimum(above_px, thickness_px * (1 + rng.uniform(0.1, 0.6) * bumps) - above_px)
    inside = (room_px / log_uniform(rng, 1, 6)).clip(0, 1)
    glow = rng.random() * (rng.random() < 0.3) / (1 + (above_px / 1.5) ** 4)
    return (dye + log_uniform(rng, 0.02, 1)) * inside + glow


def _in_layers(rng: Random, dye: Image) -> Image:
    """As in a retina or cortex. Unlike shadows, layers curve, and each has its own texture."""
    _, width = dye.shape
    bend = rng.choice([-1, 1]) * rng.uniform(0.08, 0.5) * np.linspace(-1, 1, width) ** 2 * width / 2
    depth_px = _rows(rng, dye, most_wander_px=10) + bend.astype(np.float32)
    period_px = log_uniform(rng, 12, 90)
    which = np.sin(2 * np.pi * depth_px / period_px) + np.sin(3.7 * depth_px / period_px)
    which = (0.5 + rng.uniform(0.5, 3) * which).clip(0, 1)
    return which * dye + (1 - which) * log_uniform(rng, 0.1, 0.8) * (dye[::-1] + dye.mean()) / 2


def _with_dark_holes(rng: Random, dye: Image) -> Image:
    """Vessels, ventricles and unstained nuclei."""
    grain_px = log_uniform(rng, 8, 70)
    field = _smooth(rng, dye.shape, (grain_px, grain_px * log_uniform(rng, 0.7, 2.5)))
    if rng.random() < 0.5:
        outside = abs(field) * grain_px / log_uniform(rng, 1, 5) - 0.3
    else:
        outside = (rng.uniform(0.7, 1.5) - field) * rng.uniform(2, 8)
    return (dye + log_uniform(rng, 0.02, 1)) * (outside.clip(0, 1) + rng.uniform(0, 0.6))


def _with_fibres(rng: Random, dye: Image) -> Image:
    """Bright ones, along the light."""
    width = dye.shape[1]
    for _ in range(rng.integers(1, 5)):
        from_axis = _rows(rng, dye, most_wander_px=2) / log_uniform(rng, 0.7, 4)
        if rng.random() < 0.4:
            from_axis = from_axis[:, :1]
        first, last = rng.uniform(-0.3, 0.4) * width, rng.uniform(0.6, 1.4) * width
        along = (np.arange(width) > first) & (np.arange(width) < last)
        dye = dye + log_uniform(rng, 0.2, 1.5) * along / (1 + from_axis**2 / 3) ** 3
    return dye


def _with_vessels(rng: Random, dye: Image) -> Image:
    """Dark ones, about along the light. Unlike shadows, they wind."""
    _, width = dye.shape
    dye = dye + log_uniform(rng, 0.05, 2)
    for _ in range(rng.integers(1, 4)):
        grain_px = log_uniform(rng, 12, 60)
        winding_px = grain_px * rng.uniform(0.08, 0.25) * _smooth(rng, (1, width), (1, grain_px))
        from_axis = (_rows(rng, dye, most_wander_px=10) + winding_px) / log_uniform(rng, 0.8, 4)
        darkness = rng.uniform(0.2, 0.8) / (1 + from_axis**2 / 3) ** 3
        dye = dye * (1 - darkness.astype(np.float32))
    return peaking_at_one(dye)


def _with_a_midline(rng: Random, dye: Image) -> Image:
    """An animal whose two halves are alike, with a gap between them."""
    height, width = dye.shape
    if rng.random() < 0.7:
        dye = _in_an_outline(rng, dye)
    middle = int(rng.uniform(0.35, 0.65) * height)
    from_middle = abs(np.arange(height) - middle)
    mirrored = dye[from_middle]
    likeness = rng.uniform(0.7, 1)
    gap_px = log_uniform(rng, 0.7, 3) * np.exp(0.4 * _smooth(rng, (1, width), (1, 20)))
    darkness = (rng.uniform(0.3, 0.8) + 0.25 * _smooth(rng, (1, width), (1, 15))).clip(0, 0.95)
    gap = darkness / (1 + (from_middle[:, None].astype(np.float32) / gap_px) ** 2 / 3) ** 3
    return (likeness * mirrored + (1 - likeness) * dye) * (1 - gap)


def _striped_another_way(rng: Random, dye: Image) -> Image:
    """Stripes at another angle are for another turn of the destriper."""
    height, width = dye.shape
    angle_deg = rng.choice([-1, 1]) * log_uniform(rng, 7, 40) if rng.random() < 0.7 else 90
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), angle_deg, scale=1)
    depth = cv2.warpAffine(
        random_depth(rng, dye), matrix, (width, height), borderMode=cv2.BORDER_REPLICATE
    )
    return dye * np.exp(-depth)


def _unevenly_lit(rng: Random, dye: Image) -> Image:
    """The sheet fades towards its edges, and as it goes deeper."""
    height, width = dye.shape
    y = np.linspace(-1, 1, height, dtype=np.float32)[:, None] - rng.uniform(-0.4, 0.4)
    x = np.linspace(-1, 1, width, dtype=np.float32)
    across = np.exp(-rng.uniform(0, 0.9) * y**2) * np.exp(rng.normal(0, 0.4) * x)
    return dye * across * np.exp(0.2 * resized(rng.standard_normal((3, 3)), dye.shape))
