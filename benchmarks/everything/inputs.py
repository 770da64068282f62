"""A small and a large input for each job."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import tifffile

import photonloom
from simulators.calcium import CalciumMovie, Scene
from simulators.light_sheet_damage import thin_shadows
from tests import decays, mosaics, volumes


class Size(NamedTuple):
    scan_px: int
    lifetime_px: int
    stack: tuple[int, int, int]  # (z, y, x)
    beads: tuple[int, int]
    movie: tuple[int, int, int]  # (time, y, x)
    tiles: tuple[int, int]  # along each side, and the pixels of a tile's side


class Case(NamedTuple):
    """A job with its files. Some read what an earlier one wrote."""

    job: str
    files: list[str]
    out: str
    options: dict[str, object]


SIZES = {
    "small": Size(128, 64, (6, 128, 160), (128, 160), (300, 64, 96), (2, 128)),
    "large": Size(1024, 256, (24, 1024, 1024), (920, 682), (2000, 256, 256), (5, 1024)),
}
CASES = (
    Case("reconstruct", ["scan.h5"], "scan.ome.tif", {}),
    Case("response", ["gold.h5"], "response.json", {}),
    Case("lifetime", ["flim.h5"], "lifetimes.h5", {}),
    Case("align", ["beads.ome.tif"], "alignment.json", {}),
    Case("beads", ["beads.ome.tif"], "widths.csv", {}),
    Case("densify", ["left.ome.tif"], "dense.ome.tif", {}),
    Case("train", ["left.ome.tif"], "model.safetensors", {"factor": 2, "steps": 20}),
    Case("traces", ["movie.ome.tif"], "traces.h5", {"rate_hz": 15}),
    Case("neurons", ["traces.h5"], "neurons.nwb", {}),
    Case("denoised", ["traces.h5"], "denoised.ome.tif", {}),
    Case("destripe", ["left.ome.tif"], "clean.ome.tif", {}),
    Case("fuse", ["left.ome.tif", "right.ome.tif"], "fused.ome.tif", {}),
    Case("stitch", ["tiles.ome.tif"], "mosaic.ome.tif", {}),
    Case("export", ["left.ome.tif"], "left.ome.zarr", {}),
    Case("figure", ["movie.ome.tif"], "movie.mp4", {}),
)


def write_inputs(size: Size) -> None:
    """Into the working folder."""
    for rig, name, side_px in (
        ("sim-ism", "scan.h5", size.scan_px),
        ("sim-flim", "flim.h5", size.lifetime_px),
    ):
        settings = {"pixels_y": side_px, "pixels_x": side_px}
        photonloom.record(rig, name, frames=1, settings=settings)
    scatterer = decays.scatterer(decays.timing(0))
    repeats = [size.lifetime_px // side for side in scatterer.shape[:2]]
    decays.write_dfd(Path("gold.h5"), np.tile(scatterer, (*repeats, 1, 1)))

    rng = np.random.default_rng(0)
    matrices = volumes.plane_matrices(rng, size.beads, 3, stagger_px=6)
    _write("beads", volumes.bead_scan(0, matrices, [0, 8, 16], size.beads, area_px=1200), "ZCYX")
    _write_views(rng, size.stack)

    frames, *field = size.movie
    scene = Scene(shape=tuple(field), frames=frames, cells=np.prod(field) // 300)
    _write("movie", CalciumMovie(scene).array()[:, 0], "TYX")

    count, side_px = size.tiles
    grid = mosaics.Grid((count, count), (side_px, side_px))
    tiles = grid.cut(mosaics.texture(grid.scene_shape), grid.missed())
    mosaics.write_tiles(Path("tiles.ome.tif"), tiles.astype(np.uint16), grid.nominal_px)


def _write_views(rng: np.random.Generator, shape: tuple[int, int, int]) -> None:
    """Striped, and each fading away from its own side."""
    depth, *field = shape
    light = mosaics.texture(field) * thin_shadows(field, 0, inside=False)
    fading = np.linspace(1, 0.3, field[1])
    for name, lit in (("left", light * fading), ("right", light * fading[::-1])):
        slices = [rng.poisson(np.roll(lit, z, axis=0)) for z in range(depth)]
        _write(name, 100 + np.stack(slices), "ZYX")


def _write(name: str, values: np.ndarray, axes: str) -> None:
    sizes_um = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2}
    metadata = {"axes": axes, **sizes_um}
    tifffile.imwrite(f"{name}.ome.tif", values.astype(np.uint16), metadata=metadata)
