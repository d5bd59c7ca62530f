from pathlib import Path

import numpy as np


def test_checked_turns_an_overflow_into_an_error_and_writes_nothing(kiln, program):
    np.save("x", np.array([1, 46341, 2], np.int32))
    words = ["run", program("def f(x: i32[N]):\n    return x * x\n"), "--device", "cpu"]
    rest = ["x=x.npy", "-o", "y.npy"]
    for flag in ["--checked", "--checked=overflow", "--checked=bounds,overflow"]:
        assert "multiply of i32 overflows: 2147488281 wraps to" in kiln.error(*words, flag, *rest)
        assert not Path("y.npy").exists()
    assert "expected bounds, overflow or all" in kiln.error(
        *words, "--checked=no!", *rest, status=2
    )

    kiln(*words, "--checked=bounds", *rest)
    np.testing.assert_array_equal(np.load("y.npy"), np.load("x.npy") ** 2)
