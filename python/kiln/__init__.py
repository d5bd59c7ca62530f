"""Kiln compiles tensor maths, and kernels of your own, while your program runs."""

from kiln import ops
from kiln._bundle import Bundle, compile_bundle
from kiln._core import (
    DType,
    Error,
    Statistics,
    Tensor,
    __version__,
    best_device,
    devices,
    from_dlpack,
    load,
    set_option,
    statistics,
    synchronize,
)
from kiln._expr import Expr
from kiln._function import Function
from kiln._jit import Jitted, jit
from kiln._kernel import Kernel

boolean = DType.bool
i4, i8, i16, i32, i64 = DType.i4, DType.i8, DType.i16, DType.i32, DType.i64
u8, u16, u32, u64 = DType.u8, DType.u16, DType.u32, DType.u64
f16, bf16, f32, f64 = DType.f16, DType.bf16, DType.f32, DType.f64
f8e4m3, f8e5m2 = DType.f8e4m3, DType.f8e5m2

__all__ = [
    "Bundle", "DType", "Error", "Expr", "Function", "Jitted", "Kernel", "Statistics", "Tensor",
    "__version__", "best_device", "bf16", "boolean", "compile_bundle", "devices", "f8e4m3",
    "f8e5m2", "f16", "f32", "f64", "from_dlpack", "i4", "i8", "i16", "i32", "i64", "jit", "load",
    "ops", "set_option", "statistics", "synchronize", "u8", "u16", "u32", "u64",
]  # fmt: skip
