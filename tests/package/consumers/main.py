"""An application in Python: a residual add and RMS norm, held against NumPy."""

import sys

import numpy as np

import kiln


@kiln.jit
def add_rms_norm(x: kiln.Expr, res: kiln.Expr, w: kiln.Expr) -> kiln.Expr:
    return kiln.ops.rms_norm(x + res, w)


random = np.random.default_rng(0)
x, res = random.standard_normal((2, 5, 96), np.float32)
w = random.standard_normal(96, np.float32)
expected = (x + res) / np.sqrt(np.mean((x + res) ** 2, -1, keepdims=True) + 1e-6) * w
assert kiln.__file__.startswith(sys.prefix), "this is not the installed package"
right = np.count_nonzero(abs(add_rms_norm(x, res, w) - expected) < 1e-5)
print(f"{right} of {x.size} are right")
sys.exit(0 if right == x.size else 1)
