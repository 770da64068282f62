"""The inputs that a result keeps. They lie as in a recording, so the same code reads both."""

from collections.abc import Mapping

import numpy as np

from acquisition.files import hdf5
from acquisition.files.inputs import Input
from acquisition.files.signals import FORMAT_VERSION, INPUTS, START, STARTS


def store_inputs(transaction: hdf5.Transaction, inputs: Mapping[str, Input]) -> None:
    """A block at a time. All the inputs of a recording were sampled at the same times."""
    if not inputs:
        return
    file = transaction.file
    group = file.create_group(INPUTS)
    group.attrs["format_version"] = FORMAT_VERSION
    shared = next(iter(inputs.values()))
    file[STARTS] = np.rec.fromarrays([shared.segments, shared.edges[:-1], shared.starts_s], START)
    for name, each in inputs.items():
        dataset = group.create_dataset(name, (each.samples,), np.float32)
        dataset.attrs.update(rate_hz=each.rate_hz, unit="V")
        for first, volts in each.blocks():
            dataset[first : first + len(volts)] = volts
            if transaction.error:
                raise transaction.error
