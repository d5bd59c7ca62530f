"""The figures of docs/performance.md are those that the benchmark's results give."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MADE = ["bench/results.json", "docs/performance.md", "docs/performance.svg"]


@pytest.fixture
def update(tmp_path):
    """Runs bench/update_page in a copy, on a run that has these cases."""
    for folder in ("bench", "docs"):
        shutil.copytree(ROOT / folder, tmp_path / folder)

    def run(cases):
        known = json.loads((ROOT / MADE[0]).read_text())
        (tmp_path / "run.json").write_text(json.dumps(known | {"cases": cases}))
        command = [sys.executable, "bench/update_page", "run.json"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    return run


def changed_files(copy):
    return [file for file in MADE if (copy / file).read_text() != (ROOT / file).read_text()]


def test_the_page_and_the_chart_are_up_to_date(update, tmp_path):
    assert update({}).returncode == 0
    assert changed_files(tmp_path) == []


def test_a_loss_to_the_best_peer_is_shown(update, tmp_path):
    times = {"kiln": 100, "eager": 300, "cudnn": 61, "flash2": 70}
    neighbour = {"us": {"kiln": 50, "eager": 20}, "of_base": 0.25}
    assert update({"attn_full": {"us": times}, "attn_full/odd": neighbour}).returncode == 0
    page = (tmp_path / "docs/performance.md").read_text()
    assert "| attn_full | 100.0 | 300.0 |  |  | cuDNN: 61.0 | 0.61 | **0.90, missed** |" in page
    assert "| 0.25 (0.40) |" in page
    assert ">0.61<" in (tmp_path / "docs/performance.svg").read_text()


def test_a_case_that_failed_is_refused(update, tmp_path):
    assert "no time for gemv" in update({"gemv": {"us": {"eager": 40}}}).stderr
    assert changed_files(tmp_path) == []
