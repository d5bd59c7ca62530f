import json
import os
import resource
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

PAIR = "def f(x: f32[N]):\n    return x + 1, x * 2\n"


@pytest.mark.parametrize("device", ["cpu", "emu:sm_80"])
def test_the_main_job_agrees_with_numpy_and_compiles_once(kiln, root, monkeypatch, device):
    rng = np.random.default_rng(1)
    x, res, w = (
        rng.standard_normal(shape).astype(ml_dtypes.bfloat16)
        for shape in [(5, 4096), (5, 4096), 4096]
    )
    for name, array in {"x": x, "res": res, "w": w}.items():
        np.save(name, array)
    words = ["run", root / "examples/add_rms_norm.kiln", "x=x.npy", "res=res.npy", "w=w.npy"]
    words += ["eps=0.25", "-o", "h.npy", "-o", "y.npy", "--device", device, "--check"]

    def counts():
        report = kiln.json(*words)
        return [report[key] for key in ("device", "kernels", "compiled", "cache_hits", "check")]

    assert counts() == [device, 1, 1, 0, "passed"]
    monkeypatch.setenv("KILN_NO_COMPILE", "1")
    assert counts() == [device, 1, 0, 1, "passed"]
    assert "KILN_NO_COMPILE" in kiln.error(*words, "--fast-math")

    h = (x + res).astype(np.float64)
    y = h / np.sqrt((h * h).mean(1, keepdims=True) + 0.25) * w.astype(np.float64)
    np.testing.assert_array_equal(np.load("h.npy"), h)
    np.testing.assert_allclose(np.load("y.npy"), y, rtol=2**-8 * 1.001)


@pytest.mark.parametrize("rows", [1, 5])
def test_one_row_of_a_named_number_broadcasts(kiln, program, rows):
    x = np.random.default_rng(1).standard_normal((rows, 8), np.float32)
    np.save("x", x)
    kiln("run", program("def f(x: f32[N, 8]): return x + x[:1]"), "x=x.npy", "-o", "y.npy")
    np.testing.assert_array_equal(np.load("y.npy"), x + x[:1], strict=True)


def test_a_function_is_chosen_by_name_and_a_colon_may_be_part_of_the_file(kiln, program):
    file = program("def a(x: i32):\n    return x + 1\ndef b(x: i32):\n    return x + 2\n", "c:a")
    assert "i32[] = 12\n" in kiln("run", file, "x=10").stdout
    assert "i32[] = 11\n" in kiln("run", f"{file}:a", "x=10").stdout
    assert "absent" in kiln.error("run", f"{file}:absent", "x=10")


def test_numbers_arrive_exactly(kiln, program):
    file = program(
        "def f(a: i64, b: u64, c: f64, d: f32, e: bool, g: f32):\n    return a, b, c, d, e, g\n"
    )
    values = ["-9223372036854775807", "18446744073709551615", "0.1", "-inf", "True", "3"]
    words = [f"{name}={value}" for name, value in zip("abcdeg", values, strict=True)]
    lines = kiln("run", file, *words, "--check").stdout.splitlines()
    assert [line.split(" = ")[1] for line in lines if line.startswith("out")] == values


@pytest.mark.parametrize("word", ["n=300", "n=1.5", "n=-1", "n=1,5", "n=ten"])
def test_a_number_that_does_not_fit_is_refused(kiln, program, word):
    assert word[2:] in kiln.error("run", program("def f(n: u8):\n    return n + 1\n"), word)


def test_the_summary(kiln, program):
    np.save("x.npy", np.float32([np.nan, *range(100)]))
    output = kiln("run", program(PAIR), "x=x.npy").stdout
    assert "out1: f32[101] = [nan, 0, 2, ..., 194, 196, 198]\n" in output
    assert "min 0, max 198, mean 99, 1 nan\n" in output


def test_drawn_inputs_follow_the_seed_and_the_given_sizes(kiln, program):
    file = program("def f(x: f32[N], y: f32[N]):\n    return y\n")
    np.save("x.npy", np.zeros(10000, np.float32))

    def drawn(*words):
        kiln("run", file, "--random", "-o", "y.npy", *words)
        return np.load("y.npy")

    first = drawn("x=x.npy")
    assert abs(first.mean()) < 0.05
    assert abs(first.std() - 1) < 0.05
    np.testing.assert_array_equal(drawn("--dim", "N=10000", "--seed", "0"), first)
    assert (drawn("x=x.npy", "--seed", "1") != first).mean() > 0.99


def test_drawn_indices_are_in_range(kiln, program):
    file = program("def f(w: f32[V, 2], i: i32[500]):\n    return i, embedding(i, w)\n")
    kiln("run", file, "--random", "--dim", "V=7", "--check", "-o", "i.npy", "-o", "e.npy")
    assert set(np.load("i.npy")) == set(range(7))


def test_a_fault_in_a_kernel_fails_the_run_and_saves_nothing(kiln, program):
    np.save("i.npy", np.int64([0, 9]))
    file = program("def f(x: f32[3], i: i64[2]):\n    return take(x, i)\n")
    assert "9" in kiln.error("run", file, "i=i.npy", "--random", "-o", "y.npy")
    assert not Path("y.npy").exists()


@pytest.mark.parametrize("second", ["no/folder.npy", "folder.npy", "./old.npy"])
def test_no_output_changes_unless_all_can(kiln, program, second):
    Path("old.npy").write_text("old")
    Path("folder.npy").mkdir()
    words = ["run", program(PAIR), "--random", "--dim", "N=4", "-o", "old.npy", "-o", second]
    assert kiln.error(*words).startswith(f"{second}: ")
    assert Path("old.npy").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"old.npy", "folder.npy", "p.kiln"}


def test_a_disk_that_fills_leaves_the_old_files(kiln, program):
    file = program("def f(x: f32[100000]):\n    return x[:2], x\n")
    Path("a.npy").write_text("old")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200000, 200000))

    words = ["run", file, "--random", "-o", "a.npy", "-o", "b.npy"]
    assert "b.npy: " in kiln(*words, status=1, preexec_fn=limit).stderr
    assert Path("a.npy").read_text() == "old"
    assert {path.name for path in Path().iterdir()} == {"a.npy", "p.kiln"}


def test_an_output_may_replace_its_input_through_a_link(kiln, program):
    np.save("x.npy", np.float32([1, 2]))
    Path("x.npy").chmod(0o600)
    Path("link.npy").symlink_to("x.npy")
    kiln("run", program(PAIR), "x=x.npy", "-o", "link.npy", "-o", "other.npy")
    assert np.load("x.npy").tolist() == [2, 3]
    assert Path("x.npy").stat().st_mode & 0o777 == 0o600


def test_json_holds_any_file_name(kiln, program):
    paths = ['a"\\\n\té.npy', os.fsdecode(b"\xff.npy")]
    words = ["run", program(PAIR), "--random", "--dim", "N=1", "-o", paths[0], "-o", paths[1]]
    results = json.loads(kiln(*words, "--json").stdout)["results"]
    assert [result["file"] for result in results] == [paths[0], "\ufffd.npy"]
    assert all(Path(path).exists() for path in paths)


def test_the_kernels_of_a_program_compile_at_the_same_time(kiln, program, cxx, monkeypatch):
    if len(os.sched_getaffinity(0)) < 2:
        pytest.skip("it takes two cores to compile in parallel")
    # The emulator's compiler, which starts only once another is waiting too.
    Path("waiting").mkdir()
    compiler = Path("meet").absolute()
    compiler.write_text(
        "#!/bin/sh\n"
        "touch waiting/$$\n"
        "timeout 60 sh -c 'until [ $(ls waiting | wc -l) = 2 ]; do sleep 0.01; done' &&\n"
        f'  exec {cxx} "$@"\n'
    )
    compiler.chmod(0o700)
    monkeypatch.setenv("KILN_CXX", str(compiler))
    file = program("def f(x: f32[64], y: f32[7, 9]):\n    return x + 1, sum(y, axis=1)\n")
    assert kiln.json("run", file, "--random", "--check", "--device", "emu:sm_80")["compiled"] == 2


def test_a_program_saved_on_windows_just_works(kiln):
    text = "\ufeff# Größe, 大小\r\ndef f(x: i32,\r\n\t\ty: i32):\r\n\treturn (x +\r\n y) * \\\r\n 2"
    Path("p.kiln").write_bytes(text.encode())
    assert "i32[] = 14\n" in kiln("run", "p.kiln", "x=3", "y=4").stdout
