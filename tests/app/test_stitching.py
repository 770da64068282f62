"""The job `stitch`, on tiles that were cut from known scenes."""

from dataclasses import replace

import numpy as np
import pytest
import tifffile
import zarr

import photonloom
from acquisition.errors import FileError, SettingsError
from acquisition.files.ome_zarr.pyramid import halved
from app.jobs.stitching import mosaic
from app.jobs.stitching.options import STAGE_AXES
from reconstruction.stitching.orientation import ORIENTATIONS
from tests.mosaics import (
    MARGIN_PX,
    PIXEL_UM,
    Grid,
    as_tile,
    errors_px,
    recorded_mosaic,
    seams_px,
    texture,
    write_tiles,
)
from tests.results import ENDINGS, write_positions

GRID = Grid()
SCENE = np.rint(texture(GRID.scene_shape)).astype(np.uint16)
INNER = np.s_[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]


def exact_tiles(scene=SCENE, grid=GRID):
    height, width = grid.tile
    return [scene[..., y : y + height, x : x + width] for y, x in grid.nominal_px.astype(int)]


def stitched(folder, tiles, **options):
    return photonloom.stitch(write_positions(folder / "tiles.ome.tif", tiles), **options)


def on_grid(arrays, **facts):
    return [as_tile(*each, **facts) for each in zip(arrays, GRID.nominal_px, strict=True)]


def says(result, words):
    return any(words in warning for warning in result["warnings"])


def test_five_by_five_with_stage_errors_and_empty_tiles_has_no_seams(tmp_path):
    grid = Grid((5, 5))
    scene, true_px = texture(grid.scene_shape), grid.missed()
    scene[:135, :100] = 100  # the first two tiles of the first column
    tiles = np.random.default_rng(0).poisson(grid.cut(scene, true_px).clip(0)).astype(np.uint16)
    result = photonloom.stitch(write_tiles(tmp_path / "tiles.ome.tif", tiles, grid.nominal_px))
    assert seams_px(errors_px(result, true_px), grid.counts).max() < 0.25
    assert result["placed_from_stage"] == 2 and "2 tiles had nothing" in result["remarks"]
    assert result["gain_ranges"] == [None] and not result["warnings"]
    corner_px = true_px[12] - result["rounds"][0]["places_px"][12]
    whole = replace(grid, tile=result.image.shape).cut(scene, [corner_px])[0]
    within = np.s_[10:-10, 110:-10]
    assert np.std(result.image[within] - whole[within]) < np.sqrt(500)  # the noise of a tile
    assert result.image[within].mean() == pytest.approx(whole[within].mean(), rel=1e-3)


@pytest.mark.parametrize("ending", ENDINGS)
def test_mosaics_are_written_in_squares_each_as_a_position(tmp_path, monkeypatch, ending):
    monkeypatch.setattr(mosaic, "_SQUARE_VALUES", 1)
    monkeypatch.setattr(mosaic, "_SQUARE_STEP_PX", 16)
    scene = np.stack([SCENE, SCENE // 2, SCENE + 7, SCENE // 3]).reshape(1, 2, 2, *SCENE.shape)
    far = [as_tile(exact_tiles(scene)[n], GRID.nominal_px[n] + 1e6) for n in (0, 1)]
    overview = as_tile(SCENE, GRID.nominal_px[0], pixel_um=(2, 2))
    tiles = [*on_grid(exact_tiles(scene), simulated=True), *far, overview]
    out = tmp_path / f"mosaic{ending}"
    result = stitched(tmp_path, tiles, out=out, keep_counts=ending == ".h5")
    assert [each["tiles"] for each in result["by_position"].values()] == [6, 2, 1]
    expected = [scene[..., *INNER], scene[..., *INNER][..., :64, :144], SCENE[None, None, None]]
    for position, values in enumerate(expected):
        with photonloom.open_file(out, position=position) as images:
            assert images.dtype == np.uint16 and images.simulated
            np.testing.assert_allclose(images[...], values, atol=0)
    with photonloom.open_file(out) as images:
        centre_um = GRID.nominal_px.mean(axis=0) * PIXEL_UM
        assert images.stage_um == pytest.approx(centre_um, abs=0.3)
    if ending == ".ome.tif":
        np.testing.assert_array_equal(tifffile.imread(out, series=1), expected[1][0])
    if ending == ".ome.zarr":
        levels = zarr.open_group(out)["0"]
        np.testing.assert_array_equal(levels["1"][:], halved(levels["0"][:]))


def test_each_time_point_has_its_own_places_and_a_killed_run_its_holes(tmp_path):
    true_px = [GRID.missed(seed=seed) for seed in (1, 2)]
    rounds = np.stack([GRID.cut(SCENE.astype(float), each) for each in true_px], axis=1)
    tiles = []
    for number, (frames, place_px) in enumerate(zip(rounds, GRID.nominal_px, strict=True)):
        count = 1 if number == 5 else 2
        times_s = (number + 60.0 * np.arange(count)).reshape(-1, 1, 1)
        tiles.append(as_tile(frames[:count, None, None], place_px, times_s=times_s))
    result = stitched(tmp_path, tiles)
    for number, places_px in enumerate(true_px):
        assert np.nanmax(abs(errors_px(result, places_px, number))) < 0.1
    assert result["rounds"][1]["starts_s"] == [60, 61, 62, 63, 64, None]
    assert result.images.series.provenance.start_times_s.tolist() == [0, 60]
    assert result.image[0, -20, -20] > 0 == result.image[1, -20, -20] and says(
        result, "lack planes"
    )


def test_the_frames_of_a_movie_at_each_tile_share_their_place(tmp_path):
    tiles = [
        as_tile(
            np.stack([tile] * 3)[:, None, None], at, times_s=np.arange(3.0)[:, None, None] + 9 * n
        )
        for n, (tile, at) in enumerate(zip(exact_tiles(), GRID.nominal_px, strict=True))
    ]
    assert [each["times"] for each in stitched(tmp_path, tiles)["rounds"]] == [[0, 3]]


@pytest.mark.parametrize("shape", [(1, 2, 1), (1, 1, 2)])
def test_slices_or_colours_that_the_stage_went_round_for_have_their_own_places(tmp_path, shape):
    true_px = [GRID.missed(seed=seed) for seed in (1, 2)]
    rounds = np.stack([GRID.cut(SCENE.astype(float), each) for each in true_px], axis=1)
    tiles = on_grid(rounds.reshape(6, *shape, *GRID.tile), triggers=np.zeros(1, np.int64))
    tiles = [
        tile.with_facts(times_s=np.reshape([number, number + 6.0], shape))
        for number, tile in enumerate(tiles)
    ]
    result = stitched(tmp_path, tiles)
    for number, places_px in enumerate(true_px):
        assert abs(errors_px(result, places_px, number)).max() < 0.1
        corner_px = places_px[0] - result["rounds"][number]["places_px"][0]
        whole = replace(GRID, tile=result.image.shape[1:]).cut(SCENE.astype(float), [corner_px])[0]
        assert np.std((result.image[number] - whole)[10:-10, 10:-10]) < 3


def test_stacks_of_another_focus_are_joined_by_depth_and_single_planes_as_they_are(tmp_path):
    stack = np.stack([SCENE + 10 * z for z in range(4)])[None, :, None]
    first, second = exact_tiles(stack)[:2]
    left, right = GRID.nominal_px[:2]
    tiles = [
        as_tile(first[:, :3], left, depths_um=(0, 2, 4)),
        as_tile(second[:, 1:], right, depths_um=(2, 4, 6)),
    ]
    result = stitched(tmp_path, tiles)
    assert result.images.depths_um == (0, 2, 4, 6)
    np.testing.assert_array_equal(result.image[1:3], stack[0, 1:3, 0][:, *INNER][:, :64, :144])
    (tmp_path / "tiles.ome.tif").unlink()
    result = stitched(tmp_path, [tile.choose_planes([0]) for tile in tiles])
    assert result.image.ndim == 2 and says(result, "differ in focus by up to 2 µm")


@pytest.mark.parametrize("orientation", ORIENTATIONS, ids=lambda each: each.name)
def test_the_way_of_a_stages_axes_is_found(tmp_path, orientation):
    stage_um = GRID.nominal_px * PIXEL_UM @ orientation.matrix.T
    tiles = [
        tile.with_facts(stage_um=tuple(place_um))
        for tile, place_um in zip(on_grid(exact_tiles()), stage_um, strict=True)
    ]
    result = stitched(tmp_path, tiles)
    assert result["stage_axes"] == orientation.name in STAGE_AXES and not result["warnings"]
    np.testing.assert_array_equal(result.image, SCENE[INNER])


def test_uneven_light_is_evened_out_above_an_unknown_dark_level(tmp_path):
    grid = Grid((3, 3))
    scene = texture(grid.scene_shape, sigma_px=3)
    y, x = np.indices(grid.tile) / np.reshape(grid.tile, (2, 1, 1))
    gain = np.exp(-((y - 0.4) ** 2) - (x - 0.55) ** 2)
    tiles = [100 + tile * gain / gain.mean() for tile in exact_tiles(scene, grid)]
    path = write_tiles(tmp_path / "tiles.ome.tif", tiles, grid.nominal_px)
    assert abs(photonloom.stitch(path).image / (100 + scene[INNER]) - 1).mean() < 0.01
    assert (
        abs(photonloom.stitch(path, flatten=False).image / (100 + scene[INNER]) - 1).mean() > 0.05
    )


def test_sparse_photons_are_neither_lost_nor_gained(tmp_path):
    tiles = np.random.default_rng(0).poisson(0.05, (6, *GRID.tile)).astype(np.uint8)
    places_px = GRID.nominal_px + np.arange(6)[:, None] * 0.1
    result = photonloom.stitch(write_tiles(tmp_path / "tiles.ome.tif", tiles, places_px))
    assert result.image.min() == 0 and result.image.mean() == pytest.approx(tiles.mean(), rel=0.03)
    assert result["placed_from_stage"] == 6 and says(result, "no overlap matched")
    assert says(result, "give --stage-axes")


def test_tiles_that_only_touch_lie_where_the_stage_says(tmp_path):
    grid = Grid((2, 2), overlap=0)
    tiles = exact_tiles(scene := texture(grid.scene_shape).astype(np.float32), grid)
    result = photonloom.stitch(write_tiles(tmp_path / "tiles.ome.tif", tiles, grid.nominal_px))
    np.testing.assert_allclose(result.image, scene[INNER], rtol=1e-6)
    assert says(result, "do not overlap")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda tiles: tiles[:1], "only one position"),
        (lambda tiles: [tiles[0], tiles[2]], "no two positions .* overlap"),
        (lambda tiles: [tiles[0], tiles[0]], "the same place"),
        (lambda tiles: [each.with_facts(stage_um=None) for each in tiles], "where the stage was"),
        (lambda tiles: [replace(each, pixel_size_um=None) for each in tiles], "give --pixel-um"),
    ],
)
def test_what_cannot_be_stitched_gets_one_message(tmp_path, change, message):
    with pytest.raises((FileError, SettingsError), match=message):
        stitched(tmp_path, change(on_grid(exact_tiles())), out=tmp_path / "mosaic.h5")
    assert not (tmp_path / "mosaic.h5").exists()


def test_a_scans_elements_are_added_up_or_kept_as_counts(tmp_path):
    scan = {"pixels_y": 64, "pixels_x": 80, "time_bins": 1, "dwell_us": 24}
    settings = scan | {"tiles_x": 2, "tile_overlap": 0.5}
    path, true_px = recorded_mosaic(tmp_path, "sim-ism", 0.06, settings)
    summed, kept = photonloom.stitch(path), photonloom.stitch(path, keep_counts=True)
    assert abs(errors_px(summed, true_px)).max() < 0.25 and summed["simulated"]
    assert summed.axes == "YX" and "`reconstruct` first" in summed["remarks"]
    assert kept.images.metadata["detector"] == "spad5x5" and kept.image.dtype == np.uint32
    assert kept.image.sum() == pytest.approx(summed.image.sum(), rel=0.01)


def test_staggered_planes_give_the_mosaic_that_aligned_ones_do(tmp_path):
    path, true_px = recorded_mosaic(tmp_path, "sim-transim", 1.5, {"tiles_y": 2, "tiles_x": 2})
    raw = photonloom.stitch(path)
    assert abs(errors_px(raw, true_px)).max() < 0.25
    assert raw.image[:, 150:-150, 10:-10].min() > 0  # no plane's padding is blended in
    photonloom.reconstruct(path, tmp_path / "aligned.h5")
    np.testing.assert_array_equal(photonloom.stitch(tmp_path / "aligned.h5").image, raw.image)


def test_narrow_overlaps_that_leave_tiles_loose_are_named_as_the_cause(tmp_path):
    grid = Grid((2, 2), (64, 64), overlap=0.15)
    light = 0.04 * grid.cut(texture(grid.scene_shape, sigma_px=2.5), grid.missed(0.5)).clip(0)
    light[:2] *= 10
    tiles = np.random.default_rng(0).poisson(light).astype(np.uint16)
    result = photonloom.stitch(write_tiles(tmp_path / "tiles.ome.tif", tiles, grid.nominal_px))
    assert result["placed_loosely"] and "10 pixels wide" in result["remarks"]
    assert "`tile_overlap`" in result["remarks"]
