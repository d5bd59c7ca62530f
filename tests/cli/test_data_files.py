"""Files as NumPy, ml_dtypes and safetensors write and read them."""

import io
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

NUMPY_DTYPES = {
    "bool": np.bool_,
    **{f"{k}{b}": np.dtype(f"{k}{b // 8}").type for k in "iu" for b in (8, 16, 32, 64)},
    **{f"f{b}": np.dtype(f"f{b // 8}").type for b in (16, 32, 64)},
}
ML_DTYPES = {
    "bf16": ml_dtypes.bfloat16,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
}


def random_array(dtype, shape):
    rng = np.random.default_rng(5)
    if dtype == np.bool_:
        return rng.random(shape) < 0.5
    if np.issubdtype(dtype, np.integer):
        limits = np.iinfo(dtype)
        return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    return rng.standard_normal(shape).astype(dtype)


def identity(program, types):
    """A program that returns its arguments, x0, x1 and so on."""
    parameters = ", ".join(f"x{i}: {type_}" for i, type_ in enumerate(types))
    return program(f"def f({parameters}):\n    return {', '.join(names(types))}\n")


def names(items):
    return [f"x{i}" for i in range(len(items))]


def through_npy(kiln, program, types):
    """Takes x0.npy, x1.npy and so on through the command."""
    words = [word for x in names(types) for word in (f"{x}={x}.npy", "-o", f"y{x}.npy")]
    kiln("run", identity(program, types), *words)
    return [np.load(f"y{x}.npy") for x in names(types)]


def assert_same(actual, expected):
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize(
    ("version", "byte_order", "axis_order"),
    [((1, 0), "<", "C"), ((1, 0), ">", "F"), ((2, 0), ">", "C"), ((3, 0), "<", "F")],
)
def test_npy_of_any_version_and_order(kiln, program, version, byte_order, axis_order):
    arrays = [random_array(dtype, (2, 3, 5)) for dtype in NUMPY_DTYPES.values()]
    for name, array in zip(names(arrays), arrays, strict=True):
        stored = array.astype(array.dtype.newbyteorder(byte_order), order=axis_order)
        with Path(f"{name}.npy").open("wb") as file:
            np.lib.format.write_array(file, stored, version)
    results = through_npy(kiln, program, [f"{dtype}[2, 3, 5]" for dtype in NUMPY_DTYPES])
    for result, array in zip(results, arrays, strict=True):
        assert_same(result, array)


def test_npy_of_rank_0_and_empty_is_saved_as_numpy_saves_it(kiln, program):
    arrays = [np.array(2.5, np.float32), np.zeros((3, 0, 2), np.int64), np.arange(3, dtype="u1")]
    for name, array in zip(names(arrays), arrays, strict=True):
        np.save(name, array)
    through_npy(kiln, program, ["f32", "i64[A, B, 2]", "u8[3]"])
    for name in names(arrays):
        assert Path(f"y{name}.npy").read_bytes() == Path(f"{name}.npy").read_bytes()


def test_every_value_of_a_dtype_that_numpy_lacks_widens_and_comes_back(kiln, program):
    arrays = [
        np.arange(256 ** np.dtype(dtype).itemsize)
        .astype(f"u{np.dtype(dtype).itemsize}")
        .view(dtype)
        for dtype in ML_DTYPES.values()
    ]
    types = [f"{dtype}[{array.size}]" for dtype, array in zip(ML_DTYPES, arrays, strict=True)]
    stored = arrays
    for _ in range(2):
        for name, array in zip(names(arrays), stored, strict=True):
            np.save(name, array)
        stored = through_npy(kiln, program, types)
        for result, array in zip(stored, arrays, strict=True):
            with np.errstate(invalid="ignore"):
                assert_same(result, array.astype(np.float32))


def test_i4_in_each_of_its_forms(kiln, program):
    values = np.arange(-8, 8, dtype=np.int8).reshape(2, 8)
    nibbles = values.view(np.uint8) & 15
    packed = nibbles[:, ::2] | nibbles[:, 1::2] << 4
    file = program("def f(x: i4[N, 8]):\n    return astype(x, i8)\n")
    for form in (values, values.astype(ml_dtypes.int4), packed):
        np.save("x.npy", form)
        kiln("run", file, "x=x.npy", "-o", "y.npy")
        assert_same(np.load("y.npy"), values)
    for metadata in (None, {"kiln.i4.v1:x": "[2, 8]"}):
        save_file({"x": packed}, "x.safetensors", metadata)
        kiln("run", file, "--inputs", "x.safetensors", "-o", "y.npy")
        assert_same(np.load("y.npy"), values)
    np.save("x.npy", values + 1)
    assert "element 15, 8, is not exact in i4" in kiln.error("run", file, "x=x.npy")


def test_safetensors_in_and_out(kiln, program):
    dtypes = NUMPY_DTYPES | ML_DTYPES
    arrays = [random_array(dtype, (3, 5)) for dtype in dtypes.values()]
    tensors = dict(zip(names(arrays), arrays, strict=True))
    save_file({**tensors, "unused": np.zeros(2, np.complex64)}, "in.safetensors", {"by": "test"})
    file = identity(program, [f"{dtype}[3, 5]" for dtype in dtypes])
    kiln("run", file, "--inputs", "in.safetensors", "-o", "out.safetensors")

    given, saved = (
        dict(safetensors.deserialize(Path(f"{name}.safetensors").read_bytes()))
        for name in ("in", "out")
    )
    assert saved == {f"out{i}": given[name] for i, name in enumerate(tensors)}

    stream = io.BytesIO(Path("out.safetensors").read_bytes())
    header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
    for i, array in enumerate(arrays):
        assert (stream.tell() + header[f"out{i}"]["data_offsets"][0]) % array.itemsize == 0


def test_a_named_argument_wins_over_inputs_and_may_be_a_safetensors_file(kiln, program):
    file = program("def f(a: i32[2], b: i32[2]):\n    return a - b\n")
    save_file({"a": np.int32([10, 20]), "b": np.int32([1, 2])}, "both.safetensors")
    save_file({"any": np.int32([5, 7])}, "one.safetensors")
    kiln("run", file, "--inputs", "both.safetensors", "b=one.safetensors", "-o", "y.safetensors")
    assert_same(load_file("y.safetensors")["out0"], np.int32([5, 13]))


def save_with(writer):
    with Path("x.npy").open("wb") as file:
        writer(file)


@pytest.mark.parametrize(
    ("writer", "complaint"),
    [
        (lambda f: np.save(f, np.zeros((2, 4))), "expected f32, but it holds f64[2, 4]"),
        (lambda f: np.save(f, np.zeros((2, 5), "f4")), "f32[N, 4] for 'x', but it holds f32[2, 5]"),
        (lambda f: np.save(f, np.zeros(4, "f4")), "f32[N, 4] for 'x', but it holds f32[4]"),
        (lambda f: np.save(f, np.zeros((2, 4), ml_dtypes.bfloat16)), "expected f32"),
        (lambda f: np.save(f, np.array([{}, None])), "pickled"),
        (lambda f: np.save(f, np.array(["a"])), "'<U1'"),
        (lambda f: np.save(f, np.zeros(2, "f4,i4")), "records"),
        (lambda f: np.savez(f, x=np.zeros((2, 4), "f4")), ".npz"),
        (lambda f: (np.save(f, np.zeros((2, 4), "f4")), f.truncate(150)), "expected 32 bytes"),
    ],
)
def test_a_wrong_file_is_named_with_what_was_expected(kiln, program, writer, complaint):
    save_with(writer)
    message = kiln.error("run", program("def f(x: f32[N, 4]):\n    return x\n"), "x=x.npy")
    assert message.startswith("x.npy: ")
    assert complaint in message
