import os
from pathlib import Path

import numpy as np
import pytest

ADD = "def add(x: f32[N], y: f32[N], k: f32):\n    return x + k * y\n"


@pytest.mark.parametrize(
    "line",
    [
        "",
        "fly",
        "run",
        "devices extra",
        "run p.kiln --unknown",
        "run p.kiln x.npy",
        "run p.kiln x=",
        "run p.kiln k=1 k=2",
        "run p.kiln --dim N",
        "run p.kiln --dim N=-1",
        "run p.kiln --dim N=1e3",
        "run p.kiln --dim N=99999999999999999999",
        "run p.kiln --seed -1",
        "run p.kiln --device",
        "run p.kiln -o y.txt",
        "run p.kiln -o y.npy -o y.npy",
        "run p.kiln -o y.npy -o z.safetensors",
        "emit p.kiln --stage binary",
    ],
)
def test_a_malformed_command_line_exits_2(kiln, line):
    assert "--help" in kiln.error(*line.split(), status=2)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("run absent.kiln", "absent.kiln: "),
        ("run .", ".: "),
        ("run p.kiln x=3.npy y=3.npy", "needs 'k': add k=NUMBER"),
        ("run p.kiln z=3.npy", "no parameter 'z' in add(x: f32[N]"),
        ("run p.kiln --random N=4", "'N' is a dimension, so write --dim N=4"),
        ("run p.kiln x=absent.npy", "absent.npy: "),
        ("run p.kiln x=1", "expected a file that holds f32[N]"),
        ("run p.kiln x=3.npy y=4.npy k=1", "4.npy: expected f32[N] for 'y', with N = 3 from 3.npy"),
        ("run p.kiln x=3.npy --random --dim N=4", "with N = 4 from --dim"),
        ("run p.kiln --random", "add --dim N=SIZE"),
        ("run p.kiln --random --dim M=4", "no dimension 'M'"),
        ("run p.kiln --random --dim N=1000000000000000", "can't draw 'x'"),
        ("run p.kiln --random --dim N=9223372036854775807", "too large"),
        ("run p.kiln --random --dim N=1 -o a.npy -o b.npy", "has 1 result, but -o names 2 files"),
        ("run p.kiln --random --dim N=1 --device tpu", "tpu"),
        ("run p.kiln --random --dim N=1 --device cuda:99", "cuda:99"),
        ("run p.kiln --inputs 3.npy --json", "3.npy: expected a .safetensors file"),
        ("emit p.kiln --target gfx9999", "gfx9999"),
        ("emit p.kiln --dim M=4", "no dimension 'M'"),
    ],
)
def test_a_failure_exits_1_and_names_the_cause(kiln, program, line, complaint):
    program(ADD)
    for size in (3, 4):
        np.save(f"{size}.npy", np.zeros(size, np.float32))
    assert complaint in kiln.error(*line.split())


@pytest.mark.parametrize("subcommand", ["run", "emit", "bench"])
def test_a_mistake_in_the_program_shows_its_place(kiln, program, subcommand):
    message = kiln.error(subcommand, program("def f(x: f32[3], y: f32[4]):\n    return x + y\n"))
    assert message.startswith("p.kiln:2:")
    assert all(part in message for part in ("[3]", "[4]", "return x + y"))


def test_an_error_is_utf_8_even_if_the_line_that_it_shows_is_not(kiln, tmp_path):
    line = "def f(größe: f32): return y  # ".encode()
    (tmp_path / "p.kiln").write_bytes(line + "café €".encode("cp1252"))
    assert f"  {line.decode()}caf? ?\n" in kiln.error("emit", "p.kiln")


@pytest.mark.parametrize("subcommand", ["run --random", "emit", "bench"])
@pytest.mark.parametrize(
    ("call", "size"), [("reshape(x, (-1, 4))", 6), ("max(x)", 0), ("x[5]", 5), ("topk(x, 3)", 2)]
)
def test_a_size_that_the_program_cannot_take_shows_the_place(kiln, program, subcommand, call, size):
    file = program(f"def f(x: f32[N]):\n    y = {call}\n    return y\n")
    message = kiln.error(*subcommand.split(), file, "--dim", f"N={size}")
    assert message.startswith("p.kiln:2:")
    assert all(part in message for part in (str(size), f"y = {call}", f"with N = {size}"))


def test_an_unknown_subcommand_lists_those_that_there_are(kiln):
    assert "devices, cache or serve, but found 'rnu'" in kiln.error("rnu", "p.kiln", status=2)


def test_assembly_counts_as_compiling(kiln, program, monkeypatch):
    monkeypatch.setenv("KILN_NO_COMPILE", "1")
    assert "KILN_NO_COMPILE" in kiln.error("emit", program(ADD), "--stage", "asm")


def test_the_device_comes_from_the_flag_then_the_environment(kiln, program, monkeypatch):
    monkeypatch.setenv("KILN_DEVICE", "hip:99")
    words = ["run", program(ADD), "--random", "--dim", "N=1"]
    assert "hip:99" in kiln.error(*words)
    assert kiln.json(*words, "--device", "cpu")["device"] == "cpu"


@pytest.mark.parametrize("word", ["devices", "--help"])
def test_output_that_cannot_be_written_is_a_failure_and_not_a_signal(kiln, word):
    with Path("/dev/full").open("w") as full:
        assert "standard output" in kiln(word, status=1, stdout=full).stderr
    reader, writer = os.pipe()
    os.close(reader)
    kiln(word, status=1, stdout=writer, stderr=writer)
    os.close(writer)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("return " + "(" * 100_000 + "x" + ")" * 100_000, "200"),
        ("return " + "-" * 100_000 + "x", "200"),
        ("return x[" + "None, " * 17 + "]", "16"),
        ("return x\n" + "#" * (65 << 20), "limit"),
    ],
    ids=["brackets", "signs", "rank", "file size"],
)
def test_a_program_past_a_limit_is_refused(kiln, program, body, complaint):
    message = kiln.error("run", program(f"def f(x: f32[2]):\n    {body}\n"), "--random")
    assert message.startswith("p.kiln:")
    assert complaint in message.splitlines()[0]
    assert len(message) < 1000


def test_a_graph_past_the_limit_is_refused(kiln, program):
    text = "def f0(x: f32[2]): return exp(x)\n"
    text += "".join(f"def f{n + 1}(x: f32[2]): return f{n}(f{n}(x))\n" for n in range(60))
    assert "over the limit" in kiln.error("run", program(text), "--random")
