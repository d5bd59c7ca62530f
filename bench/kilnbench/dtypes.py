"""The dtypes that Kiln and PyTorch share."""

import torch

# By their names in program text, in the order of their numbers in kiln.h.
DTYPES = {
    "bool": torch.bool,
    "i8": torch.int8,
    "i16": torch.int16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
    "u16": torch.uint16,
    "u32": torch.uint32,
    "u64": torch.uint64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "f8e4m3": torch.float8_e4m3fn,
    "f8e5m2": torch.float8_e5m2,
    "i4": torch.bits4x2,  # Each of PyTorch's elements is a pair of Kiln's.
}
BY_NUMBER = list(DTYPES.values())
