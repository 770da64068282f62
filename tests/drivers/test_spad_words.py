import numpy as np
import pytest

from drivers.spad_words import unpack_samples

FULL = "15 15 15 15 15 15 31 63 31 15 15 63 1023 63 15 15 31 63 31 15 15 15 15 15 15 31 31"
MIXED = "15 6 14 5 13 4 16 12 20 2 11 3 851 37 11 13 31 60 12 5 4 3 2 1 0 15 16"
COUNTING = (
    "0018001300120011 00210020001F001A 0C0A090504030019 1E1D1C161514100F "
    "2E2D292826252322 2F54907080E18101 0D62C162B005C00B 000330032009C01B"
)


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("0 800000003", [0] * 12 + [1] + [0] * 13 + [3]),
        ("FFFFFFFFFFFFFFFF FFFFFFFFFFFFFFFF", list(map(int, FULL.split()))),
        ("0123456789ABCDEF FEDCBA9876543210", list(map(int, MIXED.split()))),
        (COUNTING, list(range(1, 52))),
    ],
)
def test_the_firmwares_test_vectors(words, expected):
    stream = np.array([int(word, 16) for word in words.split()] * 3, np.uint64)
    assert unpack_samples(stream, len(expected) - 2).tolist() == [expected] * 3
