"""The commands and functions that are not jobs. Those of a rig have only one size."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

import photonloom
from benchmarks.measuring import run_measured, timed

OF_FILES = (
    "info movie.ome.tif",
    "info tiles.ome.tif",
    "recover scan.h5",
    "curate traces.h5 --reject 1 -o curated.h5 --overwrite",
    "batch export scan.h5 left.ome.tif right.ome.tif -o exported",
)
OF_RIGS = (
    "settings rig.toml",
    "check rig.toml",
    "record rig.toml --frames 10 -o ten.h5",
    "tune-galvos rig.toml",
    "revert-calibration rig.toml",
    "autofocus sim-ism",
    "continue sim-cameras stopped.h5 -o rest.h5",
)
OPTICS = {"excitation_nm": 640, "emission_nm": 660, "na": 1.4, "pixel_nm": 40}


def time_rig_commands() -> None:
    lapse = {"time_points": 3}
    photonloom.record("sim-cameras", "stopped.h5", frames=1, settings=lapse, should_stop=lambda: 1)
    _time_commands(("--help", "init sim-transim -o rig.toml"))
    # With mirrors that lag more than the rig says, tuning leaves something to bring back.
    rig = Path("rig.toml")
    text = rig.read_text("utf-8").replace("\n[simulation]", "\n[simulation]\nmirror_lag_us = 200")
    rig.write_text(text, "utf-8")
    _time_commands(OF_RIGS)


def time_others() -> None:
    """Of what the jobs have written."""
    _time_commands(OF_FILES)
    for name, work in _functions().items():
        work()
        print(f"  {name}: {timed(work, 1):.3f} s", flush=True)


def _time_commands(commands: tuple[str, ...]) -> None:
    for command in commands:
        seconds, _ = run_measured(*command.split(), quiet=True)
        print(f"  photonloom {command}: {seconds:.2f} s", flush=True)


def _loaded(name: str) -> np.ndarray:
    with photonloom.open_file(Path(name)) as images:
        return np.asarray(images)


def _region_lifetime() -> None:
    with photonloom.open_file("lifetimes.h5") as result:
        intensity = result[0, 0, 0]
        photonloom.region_lifetime(result, intensity > intensity.mean())


def _functions() -> dict[str, Callable[[], object]]:
    movie = _loaded("movie.ome.tif")[:, 0, 0]
    counts = np.moveaxis(_loaded("scan.h5")[0, 0], 0, -1)
    image = counts.sum(axis=-1)
    corner = np.subtract(image.shape, 1)
    optics = {**OPTICS, "magnification": 450, "defocus_nm": (0, 720)}
    psfs = photonloom.ism_psfs(**optics)
    places = np.linspace(-1, 1, len(image))
    spot = 10 + 100 * np.exp(-30 * (places[:, None] ** 2 + places**2))
    across_spot = photonloom.line_profile(spot, (0, 0), corner)
    return {
        "open_file, and all of the movie": lambda: _loaded("movie.ome.tif"),
        "load_settings": lambda: photonloom.load_settings("scan.h5"),
        "region_trace": lambda: photonloom.region_trace(movie, [(0, 0), movie.shape[1:]]),
        "line_profile": lambda: photonloom.line_profile(image, (0, 0), corner, thickness=20),
        "peak_width": lambda: photonloom.peak_width(across_spot),
        "region_lifetime": _region_lifetime,
        "ism_psfs": lambda: photonloom.ism_psfs(**optics),
        "calibrate_detector": lambda: photonloom.calibrate_detector(counts),
        "s2ism": lambda: photonloom.s2ism(counts, psfs, iterations=10),
    }
