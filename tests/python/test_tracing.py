"""What kiln.jit makes of Python functions, against NumPy."""

import collections
import operator
import warnings

import numpy as np
import pytest

import kiln
from kiln import ops

RANDOM = np.random.default_rng(1)


def draw(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def assert_same(found, expected):
    assert len(found) == len(expected)
    for position, (a, b) in enumerate(zip(found, expected, strict=True)):
        assert (type(a), a.shape) == (np.ndarray, np.shape(b)), position
        np.testing.assert_allclose(a, b, rtol=2e-5, atol=2e-6, err_msg=str(position))


def like_numpy(function, *arguments):
    assert_same(kiln.jit(function)(*arguments), function(*arguments))


def test_every_operator_on_either_side():
    names = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt le gt ge eq ne"

    def everything(a, b):
        pairs = [(a, b), (a, 3), (7, b)]
        results = [getattr(operator, name)(*pair) for name in names.split() for pair in pairs]
        return (*results, -a, +a, ~a, abs(a - 5), (-2) ** b, a - -1)

    like_numpy(everything, RANDOM.integers(1, 9, (3, 5)), RANDOM.integers(1, 5, 5))


def test_subscripts_methods_and_numpys_own_functions():
    def mixed(x, rows):
        low, high = np.split(x, 2, axis=-1)
        first, _, _, last = x
        return (
            x[1:-1, ::-2, None],
            x[..., 0],
            x[rows, -1],
            x[[0, 2]],
            x[()],
            x.T @ x,
            first * last,
            x.reshape(x.shape[1], -1).sum(axis=0, keepdims=True),
            np.concatenate([high, np.exp(low)], axis=1) / x.size * len(x) * x.ndim,
            np.where(x > np.float32(0.25), np.abs(x), -np.inf),
            np.einsum("ij,kj->ik", x, x),
            (x * 10).astype(np.int32),
        )

    like_numpy(mixed, draw(4, 6), np.array([3, 0]))


def test_constants_keep_their_bits():
    values = [1 / 3, -0.0, 5e-324, 1e308, float("inf"), float("-inf"), 1e-7, float("nan")]
    found = kiln.jit(lambda x: [x * value for value in values])(np.ones(2))
    assert [array[0].hex() for array in found] == [value.hex() for value in values]


def test_python_runs_only_while_tracing_and_numbers_never_retrace():
    traced = []

    @kiln.jit(dynamic={"x": {0: "rows"}})
    def scale(x, by, steps=2):
        traced.append((x.dtype, repr(x), repr(x.shape[0]), x.shape[1]))
        for _ in range(steps):
            x = x * by
        return x / x.shape[0]

    for rows, by in [(3, 2.0), (5, 0.5), (3, np.float32(3)), (5, -1.0)]:
        x = draw(rows, 4)
        assert_same([scale(x, by)], [x * by * by / rows])
        assert_same([scale(x[::-1], by)], [x[::-1] * by * by / rows])
    assert traced == [(kiln.f32, "Expr(f32[rows, 4])", "Expr(rows)", 4)]
    assert scale.__name__ == "scale"


def test_keywords_containers_and_static_arguments():
    Pair = collections.namedtuple("Pair", "low high")

    @kiln.jit(static="axis")
    def layer(x, weights, axis, *, bias=None, how="none"):
        y = ops.gelu(x * weights["scale"][0] + weights["shift"], approximate=how)
        y = y if bias is None else y + bias
        return {"range": Pair(y.min(axis), y.max(axis)), "how": how, "all": [y]}

    x, scale, bias = draw(3, 4), draw(4), draw(4)
    z = x * scale + 2
    y = 0.5 * z * (1 + np.tanh(np.sqrt(2 / np.pi) * (z + 0.044715 * z**3))) + bias
    for axis in (0, 1, 0):
        found = layer(x, {"scale": [scale], "shift": 2}, axis, how="tanh", bias=bias)
        assert found["how"] == "tanh"
        low, high = found["range"].low, found["range"].high
        assert_same([low, high, *found["all"]], [y.min(axis), y.max(axis), y])


def test_constants_that_python_thinks_equal_are_told_apart():
    times = kiln.jit(lambda x, c: x * c[0])
    x = np.ones(1, np.int32)
    assert [times(x, [c]).dtype for c in (1, 1.0)] == [np.int32, np.float32]
    assert [np.signbit(times(x, [c])[0]) for c in (0.0, -0.0)] == [False, True]


def test_captured_arrays_are_read_at_each_call_and_calls_are_inlined():
    class Layer:
        def __init__(self):
            self.weight = draw(4)

        @kiln.jit
        def forward(self, x):
            return self.weight * double(x) + self.weight

    double = kiln.jit(lambda x: x + x)
    layer, x = Layer(), draw(2, 4)
    for _ in range(2):
        launches = kiln.statistics().launches
        assert_same([layer.forward(x)], [layer.weight * 2 * x + layer.weight])
        assert kiln.statistics().launches == launches + 1
        layer.weight[:] = draw(4)
    assert_same(kiln.jit(lambda: (ops.exp(layer.weight),))(), [np.exp(layer.weight)])


def test_attention_with_functions_of_its_scores():
    @kiln.jit
    def local(q, k, v):
        return ops.attention(
            q,
            k,
            v,
            score_fn=lambda score, i, j: ops.tanh(score) - 0.1 * abs(i - j),
            mask_fn=lambda i, j: j <= i + 1,
        )

    q, k, v = draw(2, 5, 8), draw(2, 5, 8), draw(2, 5, 8)
    i, j = np.indices((5, 5))
    weights = np.exp(np.tanh(q @ k.mT / np.sqrt(8)) - 0.1 * abs(i - j)) * (j <= i + 1)
    assert_same([local(q, k, v)], [weights / weights.sum(-1, keepdims=True) @ v])

    with pytest.raises(TypeError, match="only its own parameters"):
        kiln.jit(lambda q: ops.attention(q, q, q, score_fn=lambda score: score * q.sum()))(q)


def test_the_source_is_program_text_whatever_the_names():
    def softmax(inf, größe, n):
        return ops.softmax(inf + größe * n)

    function = kiln.jit(softmax, dynamic={"inf": {-1: "n"}, "größe": {0: "n"}})
    arguments = (draw(5), draw(5), 2.0)
    text = function.source(*arguments)
    assert text.startswith("def softmax(_arg0: f32[n], _arg1: f32[n], _arg2: f64):")
    assert_same([kiln.Function.parse(text)(*arguments)], [function(*arguments)])


def test_a_mistake_is_raised_at_its_own_line():
    def wrong(x, y):
        return x + y

    with pytest.raises(kiln.Error, match=r"f32\[4\], f32\[5\].*do not broadcast") as caught:
        kiln.jit(wrong)(draw(4), draw(5))
    assert caught.value.kind == "shape"
    assert "return x + y" in [str(entry.statement).strip() for entry in caught.traceback]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, TypeError, "kiln.ops.where"),
        (lambda x: [x for _ in range(x[0])], TypeError, "static"),
        (lambda x: None, TypeError, "returns no array"),
        (lambda x: x.sofmax(), AttributeError, "sofmax"),
        (lambda x: ops.sum(x, axes=0), kiln.Error, "has no parameter 'axes'"),
        (lambda x: ops.sum(x, **{"axis=0) + exp(x": 0}), TypeError, "has no parameter"),
        (lambda x: ops.gelu(x, 'none") + exp("'), ValueError, "no operation takes the string"),
        (lambda x: x + {1}, TypeError, "can't compute with"),
        (lambda x: np.linalg.outer(x, x), TypeError, "no implementation"),
        (lambda: 1, TypeError, "positional argument"),
    ],
)
def test_what_can_not_be_traced(function, error, message):
    with pytest.raises(error, match=message):
        kiln.jit(function)(draw(4))


def test_wrong_options_and_stray_values():
    with pytest.raises(TypeError, match="no parameter 'y'"):
        kiln.jit(lambda x: x, static=["y"])
    with pytest.raises(TypeError, match="no option 'fastmath'"):
        kiln.jit(lambda x: x, fastmath=True)
    for dynamic in ({"x": [0]}, ["x"]):
        with pytest.raises(TypeError, match="dynamic must name each axis"):
            kiln.jit(lambda x: x, dynamic=dynamic)
    with pytest.raises(TypeError, match="in_place must give each result a parameter"):
        kiln.jit(lambda x: x, in_place=["x"])
    with pytest.raises(ValueError, match="name of a dimension"):
        kiln.jit(lambda x: x, dynamic={"x": {0: "n]): pass"}})
    with pytest.raises(ValueError, match="no axis 1"):
        kiln.jit(lambda x: x, dynamic={"x": {1: "n"}})(draw(4))
    with pytest.raises(TypeError, match="only inside"):
        ops.exp(draw(4))
    leaked = []
    kiln.jit(lambda x: leaked.append(x) or x).source(draw(4))
    with pytest.raises(TypeError, match="outside the call"):
        leaked[0] + 1
    with pytest.raises(TypeError, match="outside the call"):
        kiln.jit(lambda x: x + leaked[0])(draw(4))


def test_changing_sizes_warn_once_and_name_the_axis():
    function = kiln.jit(lambda x: x + 1)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        for size in range(1, 100):
            assert function.result_types(draw(2, size)) == [(kiln.f32, (2, size))]
    assert ["dynamic={'x': {1: 'n'}}" in str(warning.message) for warning in seen] == [True]
