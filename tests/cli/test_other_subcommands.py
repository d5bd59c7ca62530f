import re

import pytest

SCALE = "def scale(x: f32[N, 64], k: f32):\n    return x * k\n"


@pytest.mark.parametrize(
    ("subcommand", "page"),
    [
        *((name, "command") for name in ("run", "emit", "tune", "bench", "devices")),
        ("compile", "precompiling"),
        ("inspect", "precompiling"),
        ("profile", "profiling"),
        ("cache", "cache"),
        ("serve", "service"),
    ],
)
def test_help_and_the_manual_have_every_flag(kiln, root, subcommand, page):
    assert f"  {subcommand} " in kiln("--help").stdout
    flags = set(re.findall(r"--[a-z-]+", kiln(subcommand, "--help").stdout))
    assert "--json" in flags
    manual = "".join((root / f"docs/{name}.md").read_text() for name in {"command", page})
    assert [flag for flag in flags if flag not in manual] == []


def test_version(kiln):
    assert re.fullmatch(r"kiln \d+\.\d+\.\d+\n", kiln("--version").stdout)


def test_the_ir_stage_parses_back_to_itself(kiln, program, root):
    text = kiln("emit", root / "examples/add_rms_norm.kiln", "--stage", "ir").stdout
    assert "rms_norm(h" not in text
    assert kiln("emit", program(text), "--stage", "ir").stdout == text


@pytest.mark.parametrize("sizes", [[], ["--dim", "N=512"]])
@pytest.mark.parametrize(
    ("target", "in_source", "in_assembly"),
    [
        ("cpu:x86-64-v3", "define ", "vmulps"),
        ("sm_90a", "__global__", ".target sm_90a"),
        ("gfx942", "__global__", "s_endpgm"),
    ],
)
def test_emit_needs_no_device(kiln, program, monkeypatch, sizes, target, in_source, in_assembly):
    monkeypatch.setenv("KILN_DEVICE", "cuda:99")
    words = ["emit", program(SCALE), "--target", target, *sizes, "--stage"]
    plan = kiln.json(*words, "plan")
    assert (plan["kernels"], plan["dimensions"]) == (1, ["N"])
    assert plan["text"] == kiln(*words, "plan").stdout != ""
    assert in_source in kiln(*words, "source").stdout
    assembly = kiln(*words, "asm", status=None)
    if assembly.returncode == 1 and re.search("(NVRTC|hipRTC).* was not found", assembly.stderr):
        pytest.skip(assembly.stderr.splitlines()[0])
    assert in_assembly in assembly.stdout, assembly.stderr


@pytest.mark.parametrize("formula", ["a @ b.swapaxes(2, 3)", "attention(a, b, b)"])
def test_blocks_that_take_turns_meet_before_they_reuse_shared_memory(kiln, program, formula):
    operands = "a: f16[34000000, 1, 8, 64], b: f16[34000000, 1, 16, 64]"
    file = program(f"def f({operands}):\n    return {formula}\n")
    source = kiln("emit", file, "--target", "gfx942", "--stage", "source").stdout
    assert re.search(r"__syncthreads\(\);\s*}\s*}\s*$", source), source[-500:]


def test_bench_counts_bytes_and_rotates_them(kiln, program):
    report = kiln.json("bench", program(SCALE), "--dim", "N=100")
    assert (report["kernels"], report["bytes"]) == (1, 2 * 100 * 64 * 4)
    assert 0 < report["min_seconds"] <= report["seconds"] <= report["max_seconds"]
    assert report["bytes_per_second"] == pytest.approx(report["bytes"] / report["seconds"])
    assert report["copies"] > 1


def test_bench_of_nothing(kiln, program):
    assert "0 kernels" in kiln("bench", program(SCALE), "--dim", "N=0").stdout


def test_devices_accounts_for_every_back_end(kiln):
    report = kiln.json("devices")
    text = kiln("devices").stdout
    names = {entry["name"].split(":")[0] for entry in report["devices"] + report["unavailable"]}
    assert names == {"cpu", "cuda", "hip"}
    assert report["devices"][-1]["name"] == "cpu"
    for entry in report["unavailable"]:
        assert entry["reason"]
        assert entry["reason"] in text
