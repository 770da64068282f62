"""The movie of a result, as it is with decisions that its file may not have yet."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from acquisition.files.neurons.reading import NeuronResult
from acquisition.files.neurons.table import Neurons
from acquisition.files.series import Series


def painted_movie(
    result: NeuronResult, neurons: Neurons, at_time: Callable[[int], NDArray[np.float32]]
) -> Series:
    """`at_time` gives the ΔF/F of each of these neurons."""

    @lru_cache(maxsize=1)  # for all planes
    def by_label(time: int) -> NDArray[np.float32]:
        return np.append(np.float32(0), np.nan_to_num(at_time(time)))

    def read(time: int, z: int) -> NDArray[np.float32]:
        return np.stack([result.mean_image[z], by_label(time)[neurons.labels[z]]], dtype=np.float32)

    return result.series.with_images(read)
