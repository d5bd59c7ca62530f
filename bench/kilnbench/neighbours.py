"""The neighbours of each case: another size, an odd size, another dtype, and a few more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch

from kilnbench.cases import CASES, Case
from kilnbench.goals import read_goals
from kilnbench.products import PRODUCT_CASES, convolution
from kilnbench.trials import ALL_CASES, Trial

Shapes = Sequence[tuple[int, ...]]

SMALLEST_ODD_SIZE = 256  # Smaller sizes, such as a head's, are part of what a case means.
I4_GROUP = 128

# For the cases bound by memory: the first parameter's shape at another size.
OTHER_SIZES = {
    "add_f32": (10_000_000,),
    "bias_gelu": (16384, 3072),
    "swiglu": (2048, 11008),
    "softmax_4k": (131072, 512),
    "add_rms_norm": (8192, 5120),
    "layer_norm_768": (32768, 1280),
    "adam_f32": (12_000_000,),
    "rope": (16, 16, 4096, 64),
    "transpose_f32": (401408, 96),
    "stencil_f64": (4096, 4096),
    "sum_all_f32": (50_000_000,),
    "sum_cols_f32": (131072, 768),
    "softmax_128k": (2048, 32000),
    "softmax_odd_f32": (512, 151936),
    "cumsum_f32": (65536, 1000),
}


@dataclass(frozen=True)
class _Change:
    """How a product's neighbour differs from its case."""

    shapes: Shapes | None = None
    dtype: str | None = None
    case: Case | None = None  # Where the maths differs too.
    # Where PyTorch has no such kernel: the result's dtype, to which the reference is rounded.
    no_peer: torch.dtype | None = field(default=None, kw_only=True)


def _gemm(m: int, n: int, k: int) -> Shapes:
    return [(m, k), (n, k)]


def _scaled(m: int, n: int, k: int) -> Shapes:
    return [*_gemm(m, n, k), (m, 1), (1, n)]


def _grouped(m: int, n: int, k: int) -> Shapes:
    return [*_gemm(m, n, k), (n, k // I4_GROUP), (n, k // I4_GROUP)]


def _batched(batch: int, m: int, n: int, k: int) -> Shapes:
    return [(batch, m, k), (batch, k, n)]


def _biased(m: int, n: int, k: int) -> Shapes:
    return [*_gemm(m, n, k), (n,)]


def _gated(m: int, n: int, k: int) -> Shapes:
    return [*_gemm(m, n, k), (n, k)]


def _image(batch: int, side: int, channels: int, filters: int, taps: int) -> Shapes:
    return [(batch, side, side, channels), (filters, taps, taps, channels), (filters,)]


def _heads(batch: int, heads: int, length: int, size: int) -> Shapes:
    return [(batch, heads, length, size)] * 3


def _decoding(batch: int, heads: int, key_heads: int, length: int, size: int) -> Shapes:
    return [(batch, heads, 1, size), *_heads(batch, key_heads, length, size)[:2]]


def _three(size: Shapes, odd: Shapes, dtype: str, at: Shapes | None = None) -> dict[str, _Change]:
    return {"size": _Change(size), "odd": _Change(odd), dtype: _Change(at, dtype)}


# Sizes are those of common models. Odd ones are mostly counts of tokens, words or pixels.
PRODUCT_CHANGES = {
    "gemm_8192": _three(_gemm(6144, 12288, 5120), _gemm(8191, 8193, 8192), "f16"),
    "gemm_4096": _three(_gemm(3000, 3000, 3000), _gemm(4097, 4097, 4097), "f16"),
    "gemm_1024": _three(_gemm(512, 3072, 768), _gemm(1023, 1023, 1023), "f32"),
    "gemm_m16": _three(_gemm(64, 4096, 14336), _gemm(17, 14336, 4096), "f16"),
    "gemv": _three(_gemm(1, 4096, 11008), _gemm(1, 50257, 768), "f32"),
    "gemm_odd": _three(_gemm(2048, 32000, 2048), _gemm(1023, 50257, 1024), "f16"),
    "gemm_f32": _three(
        _gemm(8192, 3072, 768), _gemm(3001, 3001, 3001), "f64", at=_gemm(2048, 2048, 2048)
    ),
    "gemm_f64": _three(
        _gemm(3000, 3000, 3000), _gemm(3001, 3001, 3001), "f32", at=_gemm(2048, 2048, 2048)
    ),
    "gemm_fp8": {
        "size": _Change(_scaled(2048, 14336, 4096)),
        "odd": _Change(_scaled(4099, 8191, 4096), no_peer=torch.bfloat16),
        "f8e5m2": _Change(dtype="f8e5m2", no_peer=torch.bfloat16),
    },
    "gemm_i8": {
        "size": _Change(_gemm(2048, 11008, 4096)),
        "odd": _Change(_gemm(4099, 8191, 4096), no_peer=torch.int32),
        "to_bf16": _Change(dtype="i8", case=PRODUCT_CASES["gemm_fp8"], no_peer=torch.bfloat16),
    },
    "gemv_i4": {
        "size": _Change(_grouped(1, 4096, 11008)),
        "odd": _Change(_grouped(1, 32001, 4096), no_peer=torch.bfloat16),
        "f16": _Change(dtype="f16", no_peer=torch.float16),
        "m16": _Change(_grouped(16, 14336, 4096)),
    },
    "bmm": _three(_batched(96, 1024, 1024, 64), _batched(768, 197, 197, 64), "f32"),
    "linear_gelu": _three(_biased(4096, 5120, 1280), _biased(12607, 3072, 768), "f16"),
    # Over a longer row, the largest results of random inputs would overflow f16.
    "gated_mlp": _three(
        _gated(512, 11008, 4096), _gated(2047, 14336, 4096), "f16", at=_gated(4096, 8192, 2048)
    ),
    "conv3x3": _three(_image(64, 14, 256, 256, 3), _image(63, 35, 96, 96, 3), "f16")
    | {
        "stride2": _Change(_image(64, 56, 64, 128, 3), case=convolution(stride=2, padding=1)),
        "1x1": _Change(_image(64, 56, 256, 64, 1), case=convolution(stride=1, padding=0)),
        "stem": _Change(_image(64, 224, 3, 64, 7), case=convolution(stride=2, padding=3)),
    },
    "attn_full": _three(_heads(1, 8, 16384, 128), _heads(4, 16, 4097, 128), "f16")
    | {"head96": _Change(_heads(4, 16, 2048, 96))},
    "attn_causal": _three(_heads(32, 32, 512, 128), _heads(4, 16, 3001, 128), "f16")
    | {"head256": _Change(_heads(4, 8, 4096, 256))},
    "attn_d64": _three(_heads(128, 12, 128, 64), _heads(64, 12, 197, 64), "f16"),
    "attn_window_cap": _three(_heads(2, 8, 4096, 256), _heads(2, 16, 5001, 128), "f16"),
    "attn_decode": _three(_decoding(1, 32, 8, 32768, 128), _decoding(16, 32, 8, 3001, 128), "f16"),
}


def _of_memory_bound(name: str, case: Case) -> Iterator[Trial]:
    """These race a copy of as many bytes, and are also tried on unaligned views."""
    program = case.program
    first, other = program.parameters[0], OTHER_SIZES[name]

    def resized(shape: tuple[int, ...]) -> tuple[int, ...]:
        """Each size is scaled as the first parameter's is, on the axis that it lines up with."""
        axes = range(-len(shape), 0)
        return tuple(shape[axis] * other[axis] // first.shape[axis] for axis in axes)

    dtype = case.other_dtype or ("bf16" if first.dtype == "f32" else "f32")
    programs = {
        "size": program.with_shapes([resized(p.shape) for p in program.parameters]),
        "odd": program.with_sizes(lambda n: (n + 1) | 1 if n >= SMALLEST_ODD_SIZE else n),
        dtype: program.with_dtype(dtype),
    }
    for label, changed in programs.items():
        yield Trial(f"{name}/{label}", replace(case, program=changed), "copy", base=name)
    yield Trial(f"{name}/offset", case, "copy", view="offset", base=name)
    if len(first.shape) > 1:
        yield Trial(f"{name}/sliced", case, "copy", view="sliced", base=name)


def _with_rounded_reference(case: Case, dtype: torch.dtype) -> Case:
    exact = case.exact
    if exact is None:
        raise ValueError(f"{case.name} has no reference but PyTorch's kernel")
    return Case(
        case.name,
        case.program,
        lambda *inputs: torch.as_tensor(exact(*inputs)).to(dtype),
        is_product=True,
        exact=exact,
        operations=case.operations,
    )


def _of_product(name: str, base: Case) -> Iterator[Trial]:
    """These race PyTorch's libraries, unless only a compiler could give it a fused kernel."""
    for label, change in PRODUCT_CHANGES[name].items():
        case = change.case or base
        program = case.program.with_shapes(change.shapes) if change.shapes else case.program
        case = replace(case, program=program.with_dtype(change.dtype) if change.dtype else program)
        if change.no_peer:
            case = _with_rounded_reference(case, change.no_peer)
        is_alone = change.no_peer or base.compiled_peers
        trial = Trial(f"{name}/{label}", case, "none" if is_alone else "peers", base=name)
        yield trial.without_compilers()


def neighbours() -> Iterator[Trial]:
    """Each case alone, for the rate that its neighbours are measured by, and then those."""
    goals = read_goals()
    for name, case in ALL_CASES.items():
        yield Trial(name, case, "none", goal=goals[name])
        yield from _of_memory_bound(name, case) if name in CASES else _of_product(name, case)
