"""The cases that multiply matrices."""

import random
from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from kilnbench.cases import Case, Peer
from kilnbench.programs import Parameter, Program

INNER_K_TILES = 8  # A parameter of PyTorch's layout for 4-bit weights.

RANDOM_SHAPES = 60
LARGEST_SIZE = 8192
ALIGNED_ELEMENTS = 8


def _gemm(a: Tensor, b: Tensor) -> Tensor:
    return a @ b.T


def _gemm_fp8(a: Tensor, b: Tensor, sa: Tensor, sb: Tensor) -> Tensor:
    if not a.is_cuda:  # There, PyTorch takes only one scale for a whole tensor.
        return (_gemm(a.float(), b.float()) * sa * sb).bfloat16()
    return torch._scaled_mm(a, b.T, sa, sb, out_dtype=torch.bfloat16)


def _exact_gemm(a: Tensor, b: Tensor) -> Tensor:
    return a.double() @ b.double().T


def _exact_gemm_fp8(a: Tensor, b: Tensor, sa: Tensor, sb: Tensor) -> Tensor:
    return _exact_gemm(a, b) * sa * sb


def _unpack_i4(w: Tensor) -> Tensor:
    pairs = w.view(torch.int8)
    return torch.stack([pairs << 4 >> 4, pairs >> 4], -1).flatten(-2)


def _exact_gemv_i4(x: Tensor, w: Tensor, scales: Tensor, offsets: Tensor) -> Tensor:
    """The weights are rounded to the scales' dtype, as Kiln and PyTorch both have it."""
    groups = _unpack_i4(w).double().view(*scales.shape, -1)
    weights = (groups * scales[..., None] + offsets[..., None]).to(scales.dtype)
    return _exact_gemm(x, weights.flatten(-2))


def _repack_i4(x: Tensor, w: Tensor, scales: Tensor, offsets: Tensor) -> tuple[Tensor, ...]:
    """The same weights as PyTorch stores them: plus 8, high half first, and then shuffled."""
    raised = _unpack_i4(w) + 8
    if w.is_cuda:
        halves = raised.to(torch.uint8)
        pairs = (halves[:, ::2] << 4 | halves[:, 1::2]).contiguous()
        packed = torch._convert_weight_to_int4pack(pairs, INNER_K_TILES)
    else:
        packed = torch._convert_weight_to_int4pack_for_cpu(raised.int(), INNER_K_TILES)
    return x, packed, torch.stack([scales.T, offsets.T], -1).contiguous()


def _gemv_i4(x: Tensor, packed: Tensor, scales_and_offsets: Tensor) -> Tensor:
    multiply = torch._weight_int4pack_mm if x.is_cuda else torch._weight_int4pack_mm_for_cpu
    return multiply(x, packed, x.shape[-1] // len(scales_and_offsets), scales_and_offsets)


def _linear_gelu(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return functional.gelu(functional.linear(x, w, b), approximate="tanh")


def _linear_gelu_cublaslt(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return torch._addmm_activation(b, x, w.T, use_gelu=True)


def _gated_mlp(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
    return functional.silu(x @ gate.T) * (x @ up.T)


def convolution(*, stride: int, padding: int) -> Case:
    """conv3x3, with these arguments. Its tensors have their channels last."""

    def eager(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        y = functional.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), b, stride, padding)
        return y.relu().permute(0, 2, 3, 1)

    def fused(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
        image, filters = x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2)
        y = torch.cudnn_convolution_relu(image, filters, b, [stride] * 2, [padding] * 2, [1, 1], 1)
        return y.permute(0, 2, 3, 1)

    case = _product("conv3x3", eager, compiles=True)
    source = case.program.source.replace("padding=1", f"stride={stride}, padding={padding}")
    return replace(
        case,
        program=replace(case.program, source=source),
        other_peers={"cudnn_fused": fused},
        operations=lambda _x, w, _b: 2 * w[0].numel(),
    )


def _product(name: str, eager: Peer, *, compiles: bool = False, exact: Peer | None = None) -> Case:
    return Case(
        name,
        Program.load(name),
        eager,
        is_product=True,
        compiles=compiles,
        exact=exact,
        operations=lambda left, *_: 2 * left.shape[-1],
    )


PRODUCT_CASES = {
    case.name: case
    for case in (
        _product("gemm_8192", _gemm),
        _product("gemm_4096", _gemm, compiles=True),
        _product("gemm_1024", _gemm, compiles=True),
        _product("gemm_m16", _gemm, compiles=True),
        _product("gemv", _gemm, compiles=True),
        _product("gemm_odd", _gemm, compiles=True),
        _product("gemm_f32", _gemm),
        _product("gemm_f64", _gemm),
        _product("gemm_fp8", _gemm_fp8, exact=_exact_gemm_fp8),
        _product("gemm_i8", lambda a, b: torch._int_mm(a, b.T), exact=_exact_gemm),
        replace(_product("gemv_i4", _gemv_i4, exact=_exact_gemv_i4), for_peers=_repack_i4),
        _product("bmm", torch.bmm, compiles=True),
        replace(
            _product("linear_gelu", _linear_gelu, compiles=True),
            other_peers={"cublaslt": _linear_gelu_cublaslt},
        ),
        replace(
            _product("gated_mlp", _gated_mlp, compiles=True),
            operations=lambda x, *_: 4 * x.shape[-1],
        ),
        convolution(stride=1, padding=1),
    )
}


def _laid_out(m: int, n: int, k: int, layout: str) -> Case:
    """`layout` has a letter for each operand: "t" if it is stored transposed, and else "n"."""
    flip_a, flip_b = (letter == "t" for letter in layout)

    def eager(a: Tensor, b: Tensor) -> Tensor:
        return torch.matmul(a.T if flip_a else a, b.T if flip_b else b)

    source = f"def product(a, b):\n    return a{'.T' * flip_a} @ b{'.T' * flip_b}\n"
    shapes = ((k, m) if flip_a else (m, k), (n, k) if flip_b else (k, n))
    program = Program(source, tuple(Parameter("bf16", shape) for shape in shapes))
    return Case(f"{layout}/{m}x{n}x{k}", program, eager, is_product=True, compiles=False)


def random_products() -> Iterator[Case]:
    """Named LAYOUT/MxNxK. In every third, no size is a multiple of 8; in the rest, all are."""
    generator = random.Random(0)
    for number in range(RANDOM_SHAPES):
        sizes = [generator.randint(1, LARGEST_SIZE) for _ in range(3)]
        if number % 3 == 2:
            m, n, k = (size - (size % ALIGNED_ELEMENTS == 0) for size in sizes)
        else:
            m, n, k = (size + -size % ALIGNED_ELEMENTS for size in sizes)
        yield _laid_out(m, n, k, ("nn", "nt", "tn", "tt")[number % 4])
