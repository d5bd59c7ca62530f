"""tools/sanitize_gpu.py, over a stand-in for compute-sanitizer that prints a given summary."""

import os
import re
import subprocess
import sys

import pytest

NO_ERRORS = "========= ERROR SUMMARY: 0 errors"
HAZARDS = "========= RACECHECK SUMMARY: {0} hazards displayed (0 errors, {0} warnings)"
STAND_IN = """#!/bin/sh
while [ "${1#--}" != "$1" ]; do shift 2; done
"$@"
status=$?
echo "$SUMMARY"
exit $status
"""


@pytest.fixture
def run(root, build, tmp_path):
    (tmp_path / "compute-sanitizer").write_text(STAND_IN)
    (tmp_path / "compute-sanitizer").chmod(0o755)

    def run(*words, tool="memcheck", summary=NO_ERRORS, **variables):
        script = root / "tools/sanitize_gpu.py"
        sample = build / "bin/test_sanitize_gpu_sample"
        result = subprocess.run(
            [sys.executable, script, sample, "--tool", tool, *words],
            env={**os.environ, "PATH": str(tmp_path), "SUMMARY": summary, **variables},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        return result.returncode, result.stdout + result.stderr

    return run


def test_each_case_has_its_own_outcome(run):
    status, output = run("--exclude", "hangs")
    assert status == 1
    assert sorted(re.findall(r"^(\w+) .*_sample: (.*)", output, re.MULTILINE)) == [
        ("failed", "exits early"),
        ("failed", "fails"),
        ("passed", "is sanitized"),
        ("passed", "passes, with a comma & a *"),
        ("skipped", "skips"),
    ]
    assert "skipped: on purpose" in output


@pytest.mark.parametrize(
    ("tool", "summary", "status"),
    [
        ("memcheck", NO_ERRORS, 0),
        ("memcheck", "========= ERROR SUMMARY: 10 errors", 1),
        ("memcheck", "", 1),
        ("racecheck", HAZARDS.format(0), 0),
        ("racecheck", HAZARDS.format(2), 1),
        ("racecheck", HAZARDS.format(0) + "\n========= ERROR SUMMARY: 1 error", 1),
        ("none", "", 0),
    ],
)
def test_only_a_clean_summary_passes(run, tool, summary, status):
    assert run("--only", "passes*", tool=tool, summary=summary)[0] == status


def test_a_case_that_never_calls_the_driver_is_skipped_unless_it_fails(run):
    summary = "========= Target application terminated before first instrumented API call"
    assert run("--only", "passes*,fails", summary=summary)[1].endswith("1 failed, 1 skipped\n")


def test_a_case_is_told_of_the_sanitizer(run):
    assert run("--only", "is sanitized")[0] == 0
    assert run("--only", "is sanitized", tool="none")[0] == 1


def test_only_a_pass_with_the_same_tool_and_settings_is_remembered(run):
    only = ("--only", "passes*,fails")
    assert run(*only)[1].endswith("1 failed, 1 passed\n")
    assert run(*only)[1].endswith("1 failed, 1 passed before\n")
    assert run(*only, tool="none")[1].endswith("1 failed, 1 passed\n")
    assert run(*only, KILN_FUZZ_SEED="2")[1].endswith("1 failed, 1 passed\n")


def test_running_out_of_time_is_no_pass(run):
    status, output = run("--only", "hangs", "--timeout", "0.5")
    assert status == 1
    assert output.endswith("1 unfinished\n")
    assert run("--only", "passes*", "--seconds", "0") == (1, "1 not run\n")


def test_nothing_to_run_is_an_error(run, tmp_path):
    assert run("--only", "no such case") == (1, "No test case matches.\n")
    assert run("--only", "skips")[0] == 1
    assert run("--only", "skips,passes*")[0] == 0
    (tmp_path / "compute-sanitizer").unlink()
    status, output = run()
    assert status == 2
    assert "compute-sanitizer is not on the PATH" in output
