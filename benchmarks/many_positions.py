"""The processor time of reading and working on recordings of very many points and positions.

python -m benchmarks.many_positions [MOST_POSITIONS]
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import photonloom
from app.opening import axis_hints, open_positions
from tests.long_recordings import write_long

_SIZES = {
    "100 positions x 10 slices x 1,000 times": {"positions": 100, "slices": 10, "times": 1000},
    "1 position x 1,000,000 times": {"times": 1_000_000},
    "10,000 positions x 100 times": {"positions": 10_000, "times": 100},
}


def cpu_s(work: Callable[..., object], *arguments: object, **options: object) -> float:
    began_s = time.process_time()
    work(*arguments, **options)
    return time.process_time() - began_s


def open_each(path: Path) -> None:
    with open_positions(path, axis_hints()) as series_at:
        for position in range(series_at(0).provenance.positions):
            series_at(position)


def reading(folder: Path, scan: Path) -> None:
    for name, size in _SIZES.items():
        for held in (False, True):
            path = write_long(folder / "long.h5", scan, held=held, **size)
            info_s, each_s = cpu_s(photonloom.info, path), cpu_s(open_each, path)
            print(f"{name}, held {held}: info {info_s:.2f} s, opening them all {each_s:.2f} s")
            path.unlink()


def jobs(folder: Path, scan: Path, most: int) -> None:
    photonloom.reconstruct(scan)  # for its imports
    for positions in (most // 10, most):
        path = write_long(folder / f"{positions}.h5", scan, positions=positions, lit=True)
        for ending in (".h5", ".ome.tif", ".ome.zarr"):
            out = folder / f"{positions} exported{ending}"
            export_s, info_s = cpu_s(photonloom.export, path, out), cpu_s(photonloom.info, out)
            print(f"{positions} positions to {ending}: {export_s:.2f} s, its info {info_s:.2f} s")
        out = folder / f"{positions} reconstructed.h5"
        reconstruct_s = cpu_s(photonloom.reconstruct, path, out)
        print(f"{positions} positions, reconstruct: {reconstruct_s:.1f} s")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scan = Path(name, "scan.h5")
        settings = {"pixels_y": 32, "pixels_x": 32, "time_bins": 1, "compress": False}
        photonloom.record("sim-ism", scan, frames=1, settings=settings)
        reading(Path(name), scan)
        jobs(Path(name), scan, most=int(sys.argv[1]) if sys.argv[1:] else 300)


if __name__ == "__main__":
    main()
