"""Peak memory of `info` and `export` on a usual recording and on one ten times as long.

python -m benchmarks.file_memory
"""

import tempfile
from pathlib import Path

import photonloom
from benchmarks.measuring import run_measured


def main() -> None:
    for rig, usual in (("sim-transim-full", 100), ("sim-ism", 3)):
        for frames in (usual, 10 * usual):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder, "recording.h5")
                photonloom.record(rig, path, frames=frames)
                info_s, info_gb = run_measured("info", path, quiet=True)
                out = path.with_suffix(".ome.tif")
                export_s, export_gb = run_measured("export", path, "-o", out, quiet=True)
                print(
                    f"{rig}, {frames} frames: info {info_gb * 1e3:.0f} MB in {info_s:.2f} s, "
                    f"export {export_gb * 1e3:.0f} MB in {export_s:.1f} s"
                )


if __name__ == "__main__":
    main()
