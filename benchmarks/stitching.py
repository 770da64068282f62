"""`stitch`: its seams, its time and memory, and multiview-stitcher beside it.

python -m benchmarks.stitching [FOLDER_OF_MEASURED_IMAGES [PYTHON_WITH_MULTIVIEW_STITCHER]]
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import tifffile

import photonloom
from benchmarks.measuring import children_cpu_s, run_measured
from tests.mosaics import (
    Grid,
    as_tile,
    errors_px,
    in_rows,
    recorded_mosaic,
    seams_px,
    texture,
    write_tiles,
)
from tests.results import ENDINGS, write_positions

# No constant of the stitcher was chosen on these.
SET_ASIDE = (
    "stacks/tribolium_nuclei_lightsheet.tif",
    "stacks/nuclei_confocal.tif",
    "stacks/chromosomes.tif",
    "light-sheet/smartspim_brain.tif",
    "light-sheet/zebrafish_top.tif",
)
PHOTONS = 300  # in the brightest pixels
PEER = """
import json, sys, time
import numpy as np, tifffile
from multiview_stitcher import fusion, msi_utils, registration, spatial_image_utils as si

answers = []
for path in sys.argv[1:]:
    data = np.load(path)
    began_s, began_cpu_s = time.perf_counter(), time.process_time()
    msims = []
    for tile, (y, x) in zip(data["tiles"], data["nominal_px"]):
        sim = si.get_sim_from_array(
            tile, dims=["y", "x"], scale={"y": 1, "x": 1}, translation={"y": y, "x": x},
            transform_key="stage",
        )
        msims.append(msi_utils.get_msim_from_sim(sim, scale_factors=[]))
    moves = registration.register(
        msims, reg_channel_index=0, transform_key="stage", new_transform_key="found",
        pre_registration_pruning_method="keep_axis_aligned",
    )
    sims = [msi_utils.get_sim_from_msim(each) for each in msims]
    tifffile.imwrite(path + ".tif", fusion.fuse(sims, transform_key="found").data.compute())
    answers.append({
        "s": time.perf_counter() - began_s,
        "cpu_s": time.process_time() - began_cpu_s,
        "shifts_px": [np.asarray(each).squeeze()[:2, 2].tolist() for each in moves],
    })
print(json.dumps(answers))
"""


def seams_text(seams: np.ndarray) -> str:
    if not len(seams):
        return "no seams"
    return f"seams median {np.median(seams):.2f}, largest {seams.max():.2f} px"


def from_stage_text(found: dict) -> str:
    return f"{found['placed_from_stage']} from the stage, {found['placed_loosely']} loose"


def simulated_ism(folder: Path) -> None:
    """At the specimen's edge, so that some tiles are empty."""
    scan = {"pixels_y": 128, "pixels_x": 128, "time_bins": 1, "dwell_us": 12}
    place = {"stage_y_um": 0, "stage_x_um": 36}
    tiles = {"tiles_y": 5, "tiles_x": 5, "tile_overlap": 0.15}
    path, true_px = recorded_mosaic(folder, "sim-ism", 0.08, scan | place | tiles)
    found = photonloom.stitch(path)
    seams = seams_px(in_rows(errors_px(found, true_px), true_px, 5), (5, 5))
    print(f"ISM, 5 x 5: {from_stage_text(found)}, {seams_text(seams)}")

    height, width = found.image.shape
    large = scan | place | {"pixels_y": height + 40, "pixels_x": width + 40}
    photonloom.record("sim-ism", folder / "large.h5", frames=2, settings=large)
    with photonloom.open_file(folder / "large.h5") as images:
        first, second = images[:, 0].sum(axis=1).astype(np.float32)
    inner = found.image[12:-12, 12:-12]
    _, _, _, (left, top) = cv2.minMaxLoc(cv2.matchTemplate(first, inner, cv2.TM_CCOEFF_NORMED))
    part = np.s_[top : top + inner.shape[0], left : left + inner.shape[1]]
    print(
        f"  against one large scan: {np.std(inner - first[part]):.2f} counts rms, where two such "
        f"scans differ by {np.std((second - first)[part]):.2f}; "
        f"{inner.sum() / first[part].sum():.3f} of its light"
    )


def cases(data: Path | None) -> Iterator[tuple[str, Grid, np.ndarray]]:
    """Scenes whose brightest parts are about 1."""
    small = Grid((5, 5), (160, 200), 0.15)
    for name in SET_ASIDE if data else ():
        image = tifffile.imread(data / name).astype(np.float32)
        while image.ndim > 2:
            image = image[len(image) // 2]
        zoom = max(*np.divide(small.scene_shape, image.shape) * 1.01, 1)
        image = cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC)
        yield Path(name).stem, small, (image / np.percentile(image, 99.5)).clip(0)
    yield "pure noise", small, np.full(small.scene_shape, 0.1)
    large = Grid((4, 4), (1024, 1024), 0.1)
    yield "texture, 4 x 4 of 1024²", large, texture(large.scene_shape) / 900


def beside_peer(folder: Path, data: Path | None, python: str | None) -> None:
    runs = []
    for number, (name, grid, scene) in enumerate(cases(data)):
        true_px = grid.missed(2.0, number)
        light = PHOTONS * grid.cut(scene, true_px).clip(0)
        tiles = (100 + np.random.default_rng(number).poisson(light)).astype(np.uint16)
        np.savez(folder / f"{number}.npz", tiles=tiles, nominal_px=grid.nominal_px)
        path = write_tiles(folder / f"{number}.ome.tif", tiles, grid.nominal_px)
        began_s, began_cpu_s = time.perf_counter(), time.process_time()
        found = photonloom.stitch(path, folder / f"{number}_mosaic.ome.tif")
        took = (
            f"{time.perf_counter() - began_s:.2f} s ({time.process_time() - began_cpu_s:.2f} CPU)"
        )
        errors = errors_px(found, true_px)
        moved_px = abs(found["rounds"][0]["places_px"] - grid.nominal_px)
        print(
            f"{name}: {took}, {from_stage_text(found)}, "
            f"{seams_text(seams_px(errors, grid.counts))}, "
            f"tiles moved by up to {abs(moved_px - moved_px.mean(axis=0)).max():.1f} px"
        )
        runs.append((name, grid, true_px, np.isnan(errors)))
    if python is None:
        return
    files = [folder / f"{number}.npz" for number in range(len(runs))]
    done = subprocess.run([python, "-c", PEER, *files], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    answers = json.loads(done.stdout.splitlines()[-1])
    for (name, grid, true_px, is_empty), answer in zip(runs, answers, strict=True):
        shifts_px = np.array(answer["shifts_px"])
        errors = np.where(is_empty, np.nan, grid.nominal_px + shifts_px - true_px)
        print(
            f"peer, {name}: {answer['s']:.2f} s ({answer['cpu_s']:.2f} CPU), "
            f"{seams_text(seams_px(errors, grid.counts))} at the same tiles, "
            f"tiles moved by up to {abs(shifts_px - shifts_px.mean(axis=0)).max():.1f} px"
        )


def scaling(folder: Path) -> None:
    """Of the whole command, with its start."""
    period_px = 2048
    scene = np.pad(texture((period_px, period_px)).astype(np.uint16), (0, 1024), "wrap")
    for counts in ((4, 4), (10, 16)):
        grid = Grid(counts, (1024, 1024), 0.1)
        corners = (np.rint(grid.missed(3.0)) % period_px).astype(int)
        tiles = [scene[top : top + 1024, left : left + 1024] for top, left in corners]
        positions = [as_tile(*each) for each in zip(tiles, grid.nominal_px, strict=True)]
        path = write_positions(folder / f"{len(tiles)}_tiles.ome.tif", positions)
        for ending in ENDINGS:
            with tempfile.TemporaryDirectory() as results:
                began_cpu_s = children_cpu_s()
                out = Path(results, f"mosaic{ending}")
                seconds, gb = run_measured("stitch", path, "-o", out, quiet=True)
                cpu_s = children_cpu_s() - began_cpu_s
                assert out.exists()
            print(f"{len(tiles)} tiles to {ending}: {seconds:.1f} s ({cpu_s:.1f} CPU), {gb:.2f} GB")


def main() -> None:
    data, python = [*sys.argv[1:], None, None][:2]
    with tempfile.TemporaryDirectory() as name:
        simulated_ism(Path(name))
        beside_peer(Path(name), Path(data) if data else None, python)
        scaling(Path(name))


if __name__ == "__main__":
    main()
