"""`kiln emit` of .cu and .hip files."""

from pathlib import Path

import pytest

SOURCE = """\
#include <sizes.h>
__global__ void fill(kiln::Span<ELEMENT> y) { y[0] = kCount; }
template <class T> __global__ void copy(const T* x, T* y) { *y = *x; }
"""


@pytest.fixture
def flags(kiln, program):
    Path("headers").mkdir()
    program("constexpr int kCount = 12345;", "headers/sizes.h")
    program(SOURCE, "k.cu")
    return ["-DELEMENT=short", "-I", "headers"]


def test_plan_gives_the_compiled_parameters(kiln, flags):
    assert kiln("emit", "k.cu", *flags).stdout == "fill(Span<i16> y)\n"
    [signature] = kiln.json("emit", "k.cu:copy<kiln::bf16>", *flags)["signatures"]
    assert signature["parameters"] == [
        {"name": "x", "type": "const bf16*"},
        {"name": "y", "type": "bf16*"},
    ]
    assert "#define ELEMENT short\n" in kiln("emit", "k.cu", "--stage=source", *flags).stdout


@pytest.mark.parametrize(
    ("word", "target", "expected"),
    [
        ("histogram.cu", "sm_90a", "atom.global.cas.b64"),
        ("histogram.cu", "gfx1100", "atomic_cmpswap_b64"),
        ("row_norms.hip:row_norms<kiln::f16>", "sm_80", "shfl.sync"),
        ("row_norms.hip:row_norms<kiln::f16>", "gfx942", "ds_bpermute"),
    ],
)
def test_examples_compile_for_both_vendors(kiln, root, word, target, expected):
    result = kiln("emit", root / "examples" / word, "--target", target, "--stage=asm", status=None)
    if "was not found" in result.stderr:
        pytest.skip(result.stderr)
    assert expected in result.stdout, result.stderr


def test_mistakes_are_named(kiln, flags):
    assert kiln.error("emit", "k.cu", "-Iheaders").startswith("k.cu:2:33: error: ")
    assert "defines fill, copy<...>" in kiln.error("emit", "k.cu:absent", *flags)
    assert "--stage ir is for .kiln programs" in kiln.error("emit", "k.cu", "--stage=ir")
    assert "only `kiln emit`" in kiln.error("run", "k.cu")
    assert "-D and -I are for" in kiln.error("emit", "p.kiln", "-DX")
