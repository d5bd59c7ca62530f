"""Arrays in and out, on the CPU."""

import ast
import ctypes
import gc
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import kiln
from kiln import ops

RANDOM = np.random.default_rng(2)
DTYPES = [
    *map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]),
    *map(np.dtype, [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]),
]
AXPY = kiln.Function.parse("def axpy(a: f32, x: f32[N], y: f32[N]): return a * x + y")


def draw(*shape):
    return RANDOM.integers(-8, 9, shape).astype(np.float32)


def test_every_dtype_goes_in_with_any_strides_and_comes_out():
    arrays = [abs(draw(4, 6)).astype(dtype)[::-1, ::2] for dtype in DTYPES]
    for found, array in zip(kiln.jit(lambda *xs: [x.T for x in xs])(*arrays), arrays, strict=True):
        assert found.dtype == array.dtype
        assert found.tobytes() == array.T.tobytes()
        assert kiln.from_dlpack(array).numpy().tobytes() == array.tobytes()


def test_empty_rank_0_and_read_only_arrays():
    assert AXPY(2, draw(0), draw(0)).shape == (0,)
    ones = np.broadcast_to(np.float32(1), 3)
    assert AXPY(np.array(2, np.float32), ones, ones).tolist() == [3, 3, 3]
    frozen = draw(3)
    frozen.flags.writeable = False
    with pytest.raises(kiln.Error, match=r"read.only"):
        AXPY.run([2, ones, ones], [frozen])


def test_numbers_at_their_limits():
    same = kiln.jit(lambda like, number: (like, number))
    for number in (True, -(2**63), 2**64 - 1, 0.1):
        assert same(draw(1), number)[1].item() == number
    with pytest.raises(ValueError, match="64 bits"):
        same(draw(1), 2**64)


def test_results_in_place_and_in_the_callers_arrays():
    x, y = draw(5), draw(5)
    out = np.full(5, np.nan, np.float32)
    AXPY.run([np.float32(2), x, y], [out])
    assert out.tolist() == (2 * x + y).tolist()

    step = kiln.jit(lambda g, w: (w - g, g.sum()), in_place={0: "w"})
    expected = y - x
    for _ in range(2):
        w = y.copy()
        updated, total = step(x, w)
        assert updated is w
        assert (w.tolist(), total) == (expected.tolist(), x.sum())
    with pytest.raises(kiln.Error, match="dense"):
        step(x, draw(10)[::2])
    with pytest.raises(kiln.Error, match="overlaps"):
        AXPY.run([2, out[1:], x[1:]], [out[:-1]])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((2, draw(3)), kiln.Error, "takes 3 arguments"),
        ((2, draw(3), draw(4)), kiln.Error, "N is 3"),
        ((2, draw(3), np.ones(3)), kiln.Error, r"'y'.* should be f32\[N\], but is f64\[3\]"),
        ((2, draw(3), np.ones(3, np.complex64)), kiln.Error, "no dtype"),
        ((2, draw(3), draw(3).astype(">f4")), BufferError, "byte order"),
        ((2, draw(3), "text"), TypeError, "an array or a number"),
    ],
)
def test_wrong_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        AXPY(*arguments)


@pytest.mark.parametrize("wrap", [np.asarray, kiln.from_dlpack])
def test_an_array_is_not_taken_for_a_sequence_of_its_rows(wrap):
    rows = draw(2, 3)
    bare = wrap(rows)
    text = "def add(x: f32[3], y: f32[3]): return x + y"
    for add in (kiln.Function.parse(text), kiln.jit(lambda x, y: x + y)):
        for method in (add.precompile, add.tune, lambda given, add=add: add.run(given, [draw(3)])):
            method([*rows])
            with pytest.raises(TypeError, match="arguments must be a sequence"):
                method(bare)
        with pytest.raises(TypeError, match="results must be a sequence"):
            add.run([*rows], wrap(draw(1, 3)))


@pytest.mark.parametrize(
    ("made", "given", "advice"),
    [
        (kiln.Function, "def same(x: f32[N]): return x", r"Function\.parse.*Function\.load"),
        (kiln.Function, lambda x: x, r"kiln\.jit"),
        (kiln.Kernel, "__global__ void idle() {}", r"Kernel\.parse.*Kernel\.load"),
        (kiln.Bundle, "a.kpack", r"Bundle\.load.*Bundle\.from_bytes"),
    ],
)
def test_a_constructor_names_the_right_way(made, given, advice):
    with pytest.raises(TypeError, match=advice):
        made(given)


def test_every_error_has_a_kind():
    with pytest.raises(kiln.Error) as caught:
        kiln.Function.parse("def")
    assert (caught.value.kind, kiln.Error("mine").kind) == ("syntax", "argument")


def test_a_fault_is_raised_by_its_own_call():
    pick = kiln.jit(lambda x, at: ops.take(x, at))
    with pytest.raises(kiln.Error, match="7") as caught:
        pick(np.arange(3), np.array([7]))
    assert caught.value.kind == "fault"
    assert pick(np.arange(3), np.array([2])).tolist() == [2]


def test_the_checked_mode():
    most = np.full(1, 2**31 - 1, np.int32)
    assert kiln.jit(lambda x: x + 1)(most).tolist() == [-(2**31)]
    with pytest.raises(kiln.Error, match="overflow"):
        kiln.jit(lambda x: x + 1, checked=True)(most)


def test_tensors_lend_and_borrow_without_a_copy():
    array = draw(2, 3)
    alive, expected = weakref.ref(array), array.tolist()
    tensor = kiln.from_dlpack(array)
    assert (tensor.dtype, tensor.shape, tensor.device) == (kiln.f32, (2, 3), "cpu")
    assert (repr(tensor), str(tensor)) == ("<kiln.Tensor f32[2, 3] on cpu>", str(array))
    assert np.shares_memory(np.from_dlpack(tensor), array)
    assert not np.shares_memory(np.from_dlpack(tensor, copy=True), array)
    tensor.__dlpack__()
    back = np.from_dlpack(tensor)
    del array, tensor
    assert back.tolist() == expected
    del back
    gc.collect()
    assert alive() is None


def test_packed_weights_from_a_file(tmp_path):
    safetensors.numpy.save_file({"w": np.array([[0x21, 0x8F]], np.uint8)}, tmp_path / "w.st")
    weights = kiln.load(tmp_path / "w.st", "cpu")["w"].view(kiln.i4)
    widen = kiln.jit(lambda w, zero: w.astype(kiln.i32) + zero)
    assert widen(weights, 0).numpy().tolist() == [[1, 2, -1, -8]]
    assert widen(weights, np.zeros(1, np.int32)).tolist() == [[1, 2, -1, -8]]
    with pytest.raises(kiln.Error, match="whole number"):
        weights.view(kiln.f32)


def test_a_call_with_no_array_runs_where_it_is_told():
    found = kiln.jit(lambda start: ops.arange(3) + start, device="cpu")(5)
    assert (found.device, found.numpy().tolist()) == ("cpu", [5, 6, 7])


class Stranger:
    """An array of a library that Kiln does not know, and older than DLPack 1.0."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_any_library_that_has_dlpack():
    x, y = draw(3), draw(3)
    assert np.from_dlpack(AXPY(2, Stranger(x), y)).tolist() == (2 * x + y).tolist()


def contents_of(capsule):
    """The address of a DLManagedTensor, which starts with the 48 bytes of its DLTensor."""
    ctypes.pythonapi.PyCapsule_GetPointer.restype = ctypes.c_void_p
    return ctypes.pythonapi.PyCapsule_GetPointer(ctypes.py_object(capsule), b"dltensor")


def test_a_negative_stride_as_cupy_exports_it():
    class Unsigned(Stranger):
        def __dlpack__(self, stream=None):
            capsule = self.array.__dlpack__()
            strides = ctypes.POINTER(ctypes.c_int64).from_address(contents_of(capsule) + 32)
            strides[0] = self.array.strides[0] % 2**64 // self.array.itemsize
            return capsule

    x, y = draw(6)[::-2], draw(3)
    assert AXPY(2, Unsigned(x), y).numpy().tolist() == (2 * x + y).tolist()


def test_dlpacks_c_table_is_used_where_a_type_has_one():
    python = ctypes.pythonapi
    python.PyCapsule_New.restype = ctypes.py_object

    @ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
    def to_view(fast, view):
        fast.capsule = fast.array.__dlpack__()
        ctypes.memmove(view, contents_of(fast.capsule), 48)
        return 0

    version = 1 | 3 << 32
    table = (ctypes.c_void_p * 7)(version, 0, 0, 0, 0, ctypes.cast(to_view, ctypes.c_void_p))
    name = b"dlpack_exchange_api"

    class Fast(Stranger):
        __dlpack_c_exchange_api__ = python.PyCapsule_New(table, name, None)

        def __dlpack__(self, **_):
            raise AssertionError("the slow way was taken")

    for x, y in [(draw(3), draw(3)), (draw(8)[::-2], draw(4))]:
        assert AXPY(2, Fast(x), Fast(y)).numpy().tolist() == (2 * x + y).tolist()
    with pytest.raises(kiln.Error, match="but is i32"):
        AXPY(2, Fast(draw(3)), Fast(np.zeros(3, np.int32)))


def test_threads_share_a_function_while_it_forgets_sizes():
    function = kiln.jit(lambda x, by: x * by, dynamic={"x": {0: "n"}})

    def work(thread):
        arrays = [np.arange(size, dtype=np.float32) for size in range(1 + thread, 600, 4)]
        return all(np.array_equal(function(x, float(thread)), x * thread) for x in arrays)

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(8)))


def test_calls_keep_nothing():
    x, y = draw(3), draw(3)
    AXPY(2, x, y)
    gc.collect()
    references, blocks = sys.getrefcount(x), sys.getallocatedblocks()
    for _ in range(2000):
        AXPY(2, x, y)
    assert sys.getrefcount(x) == references
    assert sys.getallocatedblocks() < blocks + 100


def test_a_result_that_numpy_lacks_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match="float8_e5m2 needs it: pip install ml_dtypes"):
        kiln.jit(lambda x: x.astype(kiln.f8e5m2))(draw(4))


def test_statistics_show_their_counts():
    counts = kiln.statistics()
    assert f"(launches={counts.launches}, compiled={counts.compiled}," in repr(counts)


def test_precompiling_explaining_and_tuning():
    product = kiln.jit(lambda a, b: a @ b, dynamic={"a": {0: "m"}})
    a, b = draw(3, 4), draw(4, 4)
    assert "matmul -> f32[m, 4]" in product.explain(a, b)
    product.precompile([a, b], {"m": (1, 4)})
    variants = kiln.statistics().variants
    for rows in (1, 4):
        a = draw(rows, 4)
        assert product(a, b).tolist() == (a @ b).tolist()
    assert kiln.statistics().variants == variants

    emulated = [kiln.from_dlpack(array).to("emu:sm_80") for array in (a, b)]
    with pytest.raises(ZeroDivisionError):
        product.tune(emulated, candidates=1, progress=lambda _: 1 / 0)


def test_exit_is_clean_with_everything_still_alive():
    script = """if True:
        import kiln, numpy
        double = kiln.jit(lambda x: x * 2 + weight)
        weight = kiln.from_dlpack(numpy.ones(3))
        result = double(weight)
        capsule = result.__dlpack__()
    """
    done = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_the_stub_names_what_the_extension_has():
    def public(names):
        return {name for name in names if not name.startswith("_")}

    def defined(body):
        nodes = [node.targets[0] if isinstance(node, ast.Assign) else node for node in body]
        nodes = [getattr(node, "target", node) for node in nodes]
        return public(getattr(node, "name", getattr(node, "id", "_")) for node in nodes)

    package = Path(kiln.__file__).parent
    assert (package / "py.typed").exists()
    stub = ast.parse((package / "_core.pyi").read_text()).body
    assert defined(stub) == public(vars(kiln._core))
    for node in stub:
        if isinstance(node, ast.ClassDef) and node.name != "Error":
            real = getattr(kiln._core, node.name)
            assert defined(node.body) == public(getattr(real, "__members__", vars(real)))
