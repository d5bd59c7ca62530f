import json
import os
import pty
import shutil
from pathlib import Path

import numpy as np
import pytest

NORM = """def norm(x: f32[N, 64], w: f32[64]):
    return rms_norm(x, w)
"""
KERNEL = """#include "factor.cuh"
__global__ void scale(float* x) {
  __shared__ float staged[512];
  staged[threadIdx.x] = x[threadIdx.x];
  __syncthreads();
  x[threadIdx.x] = staged[threadIdx.x ^ 1] * FACTOR * EXTRA;
}
"""


def without_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "empty"))
    monkeypatch.setenv("KILN_NO_COMPILE", "1")


def test_a_bundle_runs_with_or_without_its_source(kiln, program, monkeypatch, tmp_path):
    file = program(NORM)
    made = kiln.json("compile", file, "--target", "cpu", "--dim", "N=1..100", "-o", "n.kpack")
    assert made["functions"] == ["norm"]
    assert made["compiled"] == made["kernels"] > 0
    without_compiler(monkeypatch, tmp_path)
    report = kiln.json("run", file, "--bundle", "n.kpack", "--random", "--dim=N=37", "--check")
    assert (report["check"], report["compiled"], report["cache_hits"]) == ("passed", 0, 1)

    x = np.random.default_rng(0).standard_normal((100, 64), dtype=np.float32)
    np.save("x.npy", x)
    np.save("w.npy", x[0])
    kiln("run", "n.kpack:norm", "x=x.npy", "w=w.npy", "-o", "y.npy")
    expected = x / np.sqrt((x * x).mean(axis=1, keepdims=True) + 1e-6) * x[0]
    np.testing.assert_allclose(np.load("y.npy"), expected, rtol=1e-5)

    call = ["--bundle", "n.kpack", "--random", "--dim=N=2"]
    assert "N = 1..100" in kiln.error("run", "n.kpack", "--random", "--dim=N=101")
    assert "needs the source" in kiln.error("run", "n.kpack", *call[2:], "--check")
    assert "without --fast-math" in kiln.error("run", file, *call, "--fast-math")
    kiln("run", program("# Only a comment is new.\n" + NORM), *call)
    assert "another program" in kiln.error("run", program(NORM.replace("(x, w)", "(-x, w)")), *call)

    whole = Path("n.kpack").read_bytes()
    Path("n.kpack").write_bytes(whole[:-1])
    assert kiln.error("inspect", "n.kpack").startswith("n.kpack: the bundle is damaged")


def test_the_same_bytes_anywhere_for_both_vendors(kiln, program, monkeypatch, tmp_path):
    Path("a/headers").mkdir(parents=True)
    program(NORM, "a/norm.kiln")
    program(KERNEL, "a/scale.cu")
    program(KERNEL.replace("512", "256"), "a/scale.hip")
    program("#define FACTOR 2\n", "a/headers/factor.cuh")
    shutil.copytree("a", "elsewhere")
    options = ["-I", "headers", "-DEXTRA=3", "--dim", "N=8", "-o", "x.kpack"]
    files = ["norm.kiln", "scale.cu", "scale.hip"]
    first = kiln("compile", *files, "--target", "sm_80", "gfx90a", *options, cwd="a", status=None)
    if "was not found" in first.stderr:
        pytest.skip(first.stderr.splitlines()[0])
    assert first.returncode == 0, first.stderr
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path / "other cache"))
    kiln("compile", *files[::-1], "--target=gfx90a,sm_80", *options, cwd="elsewhere")
    assert Path("a/x.kpack").read_bytes() == Path("elsewhere/x.kpack").read_bytes()

    listed = kiln.json("inspect", "a/x.kpack")
    assert listed["targets"] == ["gfx90a", "sm_80"]
    assert listed["functions"][0]["dimensions"] == {"N": {"min": 8, "max": 8}}
    for target in listed["functions"][0]["targets"]:
        assert all(0 < kernel["registers"] <= 256 for kernel in target["kernels"])
    (scale,) = listed["custom_kernels"]
    assert [target["kernels"][0]["shared_bytes"] for target in scale["targets"]] == [1024, 2048]
    assert "norm(x: f32[N, 64], w: f32[64]) -> f32[N, 64]" in kiln("inspect", "a/x.kpack").stdout


def test_tuning_results_go_into_a_bundle(kiln, program):
    file = program("def layer(x: f32[24, 32], w: f32[32, 48]):\n    return x @ w\n")
    tuned = kiln.json("tune", file, "--device", "emu:sm_80", "--candidates", "1")
    folder = str(Path(tuned["file"]).parent)

    def tuned_variants(*inputs):
        kiln("compile", *inputs, "--target", "emu:sm_80", "-o", "x.kpack")
        return kiln.json("inspect", "x.kpack")["functions"][0]["targets"][0]["tuned"]

    assert tuned_variants(file) == 0
    assert tuned_variants(file, folder) == 1
    kiln("run", file, "--bundle", "x.kpack", "--random", "--check", "--device", "emu:sm_80")
    unrelated = kiln("compile", program(NORM), folder, "--target", "cpu", "-o", "x.kpack")
    assert "fits no variant" in unrelated.stderr
    assert "faster with --dim N=MIN..MAX" in unrelated.stderr


def test_a_record_of_usage_names_the_targets_and_the_calls(kiln, program, monkeypatch, tmp_path):
    file = program(NORM)
    monkeypatch.setenv("KILN_RECORD", "app.kuse")
    kiln("run", file, "--random", "--dim=N=5", "--device=cpu")
    monkeypatch.setenv("KILN_RECORD", "no folder/app.kuse")
    done = kiln("run", file, "--random", "--dim=N=5", "--device=cpu")
    assert done.stderr.count("can't record usage") == 1
    monkeypatch.delenv("KILN_RECORD")
    kiln("compile", "app.kuse", "-o", "x.kpack")

    line = json.loads(Path("app.kuse").read_text())
    program(json.dumps({**line, "version": 2}), "new.kuse")
    assert "needs a newer Kiln" in kiln.error("compile", "new.kuse", "-o", "y.kpack")
    program(json.dumps({**line, "results": [{"aligned": True, "in_place": 7}]}), "odd.kuse")
    assert "does not fit" in kiln.error("compile", "odd.kuse", "-o", "y.kpack")
    without_compiler(monkeypatch, tmp_path)
    for size in (5, 1000):
        kiln("run", file, "--bundle=x.kpack", "--random", f"--dim=N={size}", "--check")


def test_progress_shows_on_a_terminal(kiln, program):
    screen, terminal = pty.openpty()
    words = ["compile", program(NORM), "--target", "cpu", "--dim", "N=4", "-o", "x.kpack"]
    kiln(*words, stderr=terminal)
    assert b"] 2 of 2 kernels" in os.read(screen, 1 << 16)
    os.close(screen)
    os.close(terminal)
    assert kiln(*words).stderr == ""


@pytest.mark.parametrize("line", ["emit", "tune", "compile --target cpu -o y.kpack"])
def test_a_bundle_is_not_taken_for_source(kiln, program, line):
    kiln("compile", program("KILNPACK = 1\n" + NORM), "--target", "cpu", "-o", "x.kpack")
    assert kiln.error(*line.split(), "x.kpack").startswith("x.kpack: this is a compiled bundle")


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("p.kiln", 2, "--target is required"),
        ("p.kiln --target cpu --dim N=9..1", 2, "the range is empty"),
        ("p.kiln --target cpu --dim N=1..", 2, "a whole number"),
        ("p.kiln --target cpu --dim N=1-64", 2, "--dim N=MIN..MAX"),
        ("p.kiln --target cpu --in-place x=0", 2, "a whole number"),
        ("p.kiln --target sm_12", 1, "unknown target 'sm_12'"),
        ("p.kiln --target cpu --dim M=1..2", 1, "no program has a dimension 'M'"),
        ("p.kiln:other --target cpu", 1, "there is no function 'other'"),
        ("p.kiln q.kiln --target cpu", 1, "both define norm"),
        ("p.kiln bad.json --target cpu", 1, "bad.json: not a tuning result"),
        ("bad.kiln --target cpu", 1, "bad.kiln:1:"),
        ("absent.kiln --target cpu", 1, "absent.kiln"),
    ],
)
def test_a_failure_leaves_the_old_bundle(kiln, program, words, status, message):
    program(NORM)
    program(NORM.replace("64", "32"), "q.kiln")
    program("{}", "bad.json")
    program("def f(", "bad.kiln")
    program("old", "x.kpack")
    assert message in kiln.error("compile", *words.split(), "-o", "x.kpack", status=status)
    assert Path("x.kpack").read_text() == "old"


def test_a_card_with_less_shared_memory_says_so(kiln, program, build, monkeypatch):
    file = program(
        "def f(q: bf16[1, 1, 1, 128], k: bf16[1, 1, 8192, 128]):\n    return attention(q, k, k)\n"
    )
    made = kiln("compile", file, "--target", "sm_80", "-o", "f.kpack", status=None)
    if "NVRTC" in made.stderr and "was not found" in made.stderr:
        pytest.skip(made.stderr.splitlines()[0])
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build / "tests/cuda/double"), prepend=":")
    monkeypatch.setenv("CUDA_DOUBLE_GENERATION", "86")
    error = kiln.error("run", "f.kpack", "--random", "--device", "cuda:0")
    assert "need more shared memory than cuda:0 has; compile it for sm_86 too" in error
