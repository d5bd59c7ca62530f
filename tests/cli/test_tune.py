import json
import os
import shutil
from pathlib import Path

import pytest

LAYER = "def layer(x: bf16[M, 32], w: bf16[48, 32]):\n    return relu(linear(x, w))\n"


def test_later_processes_use_what_was_stored(kiln, program, monkeypatch):
    call = [program(LAYER), "--dim", "M=40", "--device", "emu:sm_80"]
    cache = Path(os.environ["KILN_CACHE_DIR"])
    kiln("run", *call, "--random")
    assert not (cache / "tuning").exists()

    done = kiln("tune", *call, "--candidates", "2", "--json")
    report = json.loads(done.stdout)
    (problem,) = report["problems"]
    names = [candidate["name"] for candidate in problem["candidates"] if "seconds" in candidate]
    assert len(names) == 2
    assert all(name in done.stderr for name in names)
    file = Path(report["file"])
    assert list((cache / "tuning").iterdir()) == [file]
    assert json.loads(file.read_text())["choices"][0]["winner"] == problem["winner"] in names

    monkeypatch.setenv("KILN_LOG", "info")
    shutil.rmtree(cache / "v1")
    done = kiln("run", *call, "--random", "--check")
    assert f"layer is tuned: as stored in {file}" in done.stderr


def test_a_program_with_one_schedule(kiln, program):
    file = program("def double(x: f32[8]):\n    return x * 2\n")
    assert "nothing to tune" in kiln("tune", file).stdout
    report = kiln.json("tune", file)
    assert (report["problems"], report["compiled"]) == ([], 0)


@pytest.mark.parametrize("count", ["0", "-1", "many", "99999999999"])
def test_a_bad_number_of_candidates(kiln, count):
    assert "--candidates" in kiln.error("tune", "p.kiln", f"--candidates={count}", status=2)
