"""Tiles cut from a scene at known places, as a file with a position for each."""

from dataclasses import dataclass, replace
from unittest import mock

import numpy as np
from scipy import ndimage

import photonloom
from app.rigs.files import write_rig
from simulators.bench import Bench
from tests.results import series_from, write_positions

PIXEL_UM = (0.5, 0.25)
MARGIN_PX = 16  # of a scene around its tiles


def texture(shape, seed=0, sigma_px=1.5):
    """Smooth random light of about 100 to 900."""
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma_px)
    return np.maximum(500 + 120 * smooth / smooth.std(), 0)


@dataclass(frozen=True)
class Grid:
    counts: tuple[int, int] = (2, 3)
    tile: tuple[int, int] = (64, 80)
    overlap: float = 0.2

    @property
    def nominal_px(self):
        """Of each tile's first pixel in the scene, row by row."""
        steps = np.rint(np.multiply(self.tile, 1 - self.overlap))
        return MARGIN_PX + np.array(list(np.ndindex(self.counts))) * steps

    @property
    def scene_shape(self):
        return tuple((self.nominal_px[-1] + self.tile + MARGIN_PX).astype(int))

    def missed(self, error_px=1.5, seed=0):
        """Where a stage with that scatter goes."""
        errors = np.random.default_rng(seed).normal(0, error_px, self.nominal_px.shape)
        return self.nominal_px + errors.clip(-2.5 * error_px, 2.5 * error_px)

    def cut(self, scene, places_px):
        """As (tile, y, x), by a spline that the stitcher does not use."""
        tiles = []
        for place in places_px:
            top, left = corner = np.maximum(np.floor(place).astype(int) - 6, 0)
            part = scene[top : top + self.tile[0] + 12, left : left + self.tile[1] + 12]
            moved = ndimage.shift(part, corner - place, order=5, mode="mirror")
            tiles.append(moved[: self.tile[0], : self.tile[1]])
        return np.array(tiles)


def as_tile(values, place_px, pixel_um=PIXEL_UM, **facts):
    """From an image (y, x) or an array (t, z, channel, y, x)."""
    values = values.reshape(*[1] * (5 - values.ndim), *values.shape)
    stage_um = tuple(np.multiply(place_px, pixel_um).tolist())
    return replace(series_from(values, stage_um=stage_um, **facts), pixel_size_um=pixel_um)


def write_tiles(path, tiles, places_px, pixel_um=PIXEL_UM):
    return write_positions(
        path, [as_tile(*each, pixel_um) for each in zip(tiles, places_px, strict=True)]
    )


def write_example(path):
    grid = Grid(overlap=0.25)
    tiles = grid.cut(texture(grid.scene_shape), grid.nominal_px)
    return write_tiles(path, np.rint(tiles).astype(np.uint16), grid.nominal_px)


def errors_px(found, true_px, round_number=0):
    """How far each firmly placed tile is from its true place, less their mean. Else NaN."""
    own = found["rounds"][round_number]
    is_matched = np.array(own["is_firm"])
    errors = np.full((len(true_px), 2), np.nan)
    for tile in np.flatnonzero(is_matched):
        errors[tile] = own["places_px"][tile] - true_px[tile]
    return errors - (errors[is_matched].mean(axis=0) if is_matched.any() else 0)


def seams_px(errors, counts):
    """By how much each two matched neighbours are out of step."""
    by_place = errors.reshape(*counts, 2)
    steps = np.concatenate([np.diff(by_place, axis=axis).reshape(-1, 2) for axis in (0, 1)])
    seams = np.linalg.norm(steps, axis=1)
    return seams[np.isfinite(seams)]


def in_rows(values, places_px, rows):
    """Those of a grid's tiles row by row, in whatever order the stage visited them."""
    by_row = np.argsort(places_px[:, 0]).reshape(rows, -1)
    return values[np.concatenate([row[np.argsort(places_px[row, 1])] for row in by_row])]


def recorded_mosaic(folder, rig, error_um, settings):
    """A recording on a simulated rig whose stage errs so much, and where its tiles truly lie."""
    write_rig(rig, edited := folder / "rig.toml")
    text = edited.read_text(encoding="utf-8")
    text = text.replace("[simulation]", f"[simulation]\nstage_error_um = {error_um}")
    edited.write_text(text, encoding="utf-8")
    moves = []  # each target, and where the stage came to rest
    move_stage = Bench.move_stage

    def watched(bench, *target_um):
        move_stage(bench, *target_um)
        if not moves or moves[-1][0] != target_um:
            moves.append((target_um, bench.field_um(bench.created_s)[1:]))

    with mock.patch.object(Bench, "move_stage", watched):
        photonloom.record(edited, path := folder / "tiles.h5", frames=1, settings=settings)
    count = photonloom.info(path)["positions"]
    facts = [photonloom.info(path, position=position) for position in range(count)]
    # The stage also moves before the first tile and after the last.
    targets_um, reached_um = zip(*moves, strict=True)
    last = len(moves) - targets_um[::-1].index(tuple(facts[-1]["stage_um"]))
    places_um = reached_um[last - count : last]
    return path, np.divide(places_um, facts[0]["pixel_size_um"])
