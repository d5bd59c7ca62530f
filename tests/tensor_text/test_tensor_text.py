"""Tensors print exactly as NumPy's `str` prints the same arrays."""

import subprocess

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

SHAPES = [(), (1,), (7,), (40,), (1000,), (1001,), (3, 4), (2, 30), (6, 200), (50, 50), (0, 3)]
SHAPES += [(2, 3, 4), (7, 2, 100), (8, 7, 3, 7), (2,) * 5 + (9,)]


@pytest.fixture
def printed(build, tmp_path):
    def run(arrays):
        save_file({f"{i:05}": array for i, array in enumerate(arrays)}, tmp_path / "t.safetensors")
        command = [build / "bin/print_tensors", tmp_path / "t.safetensors"]
        return subprocess.check_output(command, text=True).split("\f")[:-1]

    return run


def test_integers_and_truths(printed):
    random = np.random.default_rng(1)
    arrays = [np.asarray(random.random(shape) < share) for shape in SHAPES for share in (0.5, 1)]
    for dtype in (np.int8, np.uint8, np.int32, np.int64, np.uint64):
        for low, high in ((0, 9), (np.iinfo(dtype).min, np.iinfo(dtype).max)):
            arrays += [np.asarray(random.integers(low, high, shape, dtype)) for shape in SHAPES]
    assert printed(arrays) == [str(array) for array in arrays]


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_floats(printed, dtype):
    random = np.random.default_rng(2)
    arrays = []
    for shape in SHAPES:
        for scale in (1e-120, 1e-6, 1e-3, 1, 100, 1e4, 1e7, 1e20):
            spread = np.asarray(random.standard_normal(shape) * scale)
            close = np.asarray((1 + random.random(shape)) * scale)
            special = random.choice([np.nan, np.inf, -np.inf, 0, -0.0, scale], shape)
            arrays += [spread, close, spread.round(2), close.round(), np.asarray(special)]
    with np.errstate(over="ignore"):
        arrays = [np.asarray(array, dtype) for array in arrays]
    for array, text in zip(arrays, printed(arrays), strict=True):
        assert text == str(array)


def test_bf16_gets_the_fewest_digits_that_read_back(printed):
    values = np.random.default_rng(3).uniform(1, 100, 500).astype(ml_dtypes.bfloat16)
    simple, text = printed([np.array([0.1, -2.5, 3], ml_dtypes.bfloat16), values])
    assert simple == "[ 0.1 -2.5  3. ]"
    words = text.strip("[]").split()
    assert (np.array(words, np.float32).astype(ml_dtypes.bfloat16) == values).all()
    assert max(len(word) for word in words) <= 5
