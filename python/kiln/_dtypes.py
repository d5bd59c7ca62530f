"""Kiln's dtypes, and what other libraries call them."""

from kiln._core import DType

# NumPy, ml_dtypes, CuPy and PyTorch agree on these. Their int4 takes a byte, and Kiln's does not.
COMMON_NAMES = {
    DType.bool: "bool",
    DType.i8: "int8",
    DType.i16: "int16",
    DType.i32: "int32",
    DType.i64: "int64",
    DType.u8: "uint8",
    DType.u16: "uint16",
    DType.u32: "uint32",
    DType.u64: "uint64",
    DType.f16: "float16",
    DType.bf16: "bfloat16",
    DType.f32: "float32",
    DType.f64: "float64",
    DType.f8e4m3: "float8_e4m3fn",
    DType.f8e5m2: "float8_e5m2",
}
BY_COMMON_NAME = {name: dtype for dtype, name in COMMON_NAMES.items()}
BY_COMMON_NAME |= {"int": DType.i64, "float": DType.f64}

# NumPy has these only through ml_dtypes, and can't pass them through DLPack.
BEYOND_NUMPY = {DType.bf16, DType.f8e4m3, DType.f8e5m2}


def as_dtype(value: object) -> DType | None:
    """The dtype that `value` is, if it is Kiln's or one like `np.float32` or `torch.float32`."""
    if isinstance(value, DType):
        return value
    if isinstance(value, type):
        return BY_COMMON_NAME.get(value.__name__)
    if type(value).__name__.lower().endswith("dtype"):
        return BY_COMMON_NAME.get(str(value).removeprefix("torch."))
    return None


def common_name(dtype: DType) -> str:
    if dtype not in COMMON_NAMES:
        raise TypeError(f"only a kiln.Tensor can hold {dtype.name}")
    return COMMON_NAMES[dtype]
