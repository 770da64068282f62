"""What the tests of `destripe` and `fuse` share."""

import numpy as np
import pytest
import tifffile
from scipy import ndimage

import photonloom
from tests.support import SHARED

needs_data = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the reference data is not beside the checkout"
)


def tissue(shape, seed=0):
    """Fine texture with scattered bright cells."""
    rng = np.random.default_rng(seed)
    cells = ndimage.gaussian_filter(1.0 * (rng.random(shape) < 0.001), 1.8)
    grain = ndimage.gaussian_filter(rng.normal(size=shape), 1.2)
    return (400 + 45 * grain / grain.std() + 900 * cells / cells.max()).astype(np.float32)


def job_runner(tmp_path):
    """Runs a job on arrays through files, and keeps its answer as `found`."""

    def job(name, *stacks, **options):
        files = [tmp_path / f"view é {k}.tif" for k in range(len(stacks))]
        for file, stack in zip(files, stacks, strict=True):
            tifffile.imwrite(file, stack, photometric="minisblack")
        job.found = getattr(photonloom, name)(
            files, tmp_path / "out.tif", overwrite=True, **options
        )
        return tifffile.imread(tmp_path / "out.tif")

    return job
