"""What a case is: a program, and the same maths in PyTorch. Also those bound by memory."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional

from kilnbench.programs import Program

Peer = Callable[..., Tensor | tuple[Tensor, ...]]


@dataclass(frozen=True)
class Case:
    name: str
    program: Program
    eager: Peer  # On f64 inputs it is also the reference, unless there is `exact`.
    is_sum: bool = False  # Each result is a long sum, whose error depends on its order.
    other_peers: Mapping[str, Peer] = field(default_factory=dict)
    compiles: bool = True  # Whether torch.compile of `eager` is a peer.
    other_dtype: str | None = None  # For the neighbour, where the usual choice is ill-conditioned.
    is_product: bool = False
    exact: Peer | None = None  # From the inputs as they are, the results in f64.
    for_peers: Callable[..., tuple[Tensor, ...]] = lambda *inputs: inputs  # In their own format.
    compiled_peers: Mapping[str, Peer] = field(default_factory=dict)  # Slow to start.
    # From the inputs: the multiplications and additions that go into one element of the result.
    operations: Callable[..., float] = lambda *inputs: 0


def _softmax(x: Tensor) -> Tensor:
    return x.softmax(-1)


def _rms_norm(x: Tensor, w: Tensor) -> Tensor:
    return functional.rms_norm(x, (x.shape[-1],), w, 1e-6)


def add_rms_norm(x: Tensor, res: Tensor, w: Tensor) -> tuple[Tensor, ...]:
    h = x + res
    return h, _rms_norm(h, w)


def _adam(p: Tensor, g: Tensor, m: Tensor, v: Tensor) -> tuple[Tensor, ...]:
    m = 0.9 * m + 0.1 * g
    v = 0.999 * v + 0.001 * g * g
    return p - 1e-3 * m / (v.abs().sqrt() + 1e-8), m, v


def _rope(x: Tensor, c: Tensor, s: Tensor) -> Tensor:
    a, b = x.to(c.dtype).chunk(2, -1)
    return torch.cat([a * c - b * s, b * c + a * s], -1).to(x.dtype)


def _stencil(u: Tensor) -> Tensor:
    return 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def _case(
    name: str, eager: Peer, *, is_sum: bool = False, other_dtype: str | None = None
) -> tuple[str, Case]:
    return name, Case(name, Program.load(name), eager, is_sum, other_dtype=other_dtype)


CASES = dict(
    [
        _case("add_f32", lambda a, b: a + b),
        _case("bias_gelu", lambda x, b: functional.gelu(x + b, approximate="tanh")),
        _case("swiglu", lambda gate, up: functional.silu(gate) * up),
        _case("softmax_4k", _softmax),
        _case("add_rms_norm", add_rms_norm),
        _case("layer_norm_768", lambda x, w, b: functional.layer_norm(x, (x.shape[-1],), w, b)),
        _case("adam_f32", _adam, other_dtype="f64"),
        _case("rope", _rope),
        _case("transpose_f32", lambda x: x.T.contiguous()),
        _case("stencil_f64", _stencil),
        _case("sum_all_f32", lambda x: x.sum(), is_sum=True),
        _case("sum_cols_f32", lambda x: x.sum(0), is_sum=True),
        _case("softmax_128k", _softmax),
        _case("softmax_odd_f32", _softmax),
        _case("cumsum_f32", lambda x: x.cumsum(-1), is_sum=True),
    ]
)

# Programs over [rows, width], for comparing named dimensions with fixed ones.
ROW_CASES = dict(
    [
        ("softmax", CASES["softmax_4k"]),
        _case("rms_norm", _rms_norm),
        ("layer_norm", CASES["layer_norm_768"]),
        ("bias_gelu", CASES["bias_gelu"]),
        _case("sum_rows", lambda x: x.sum(-1), is_sum=True),
    ]
)
