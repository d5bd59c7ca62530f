#!/usr/bin/env python3
"""Runs test programs on an NVIDIA GPU under compute-sanitizer, one case to a process.

The cases spend most of their time compiling and in the interpreter, so they run side by side and
share a cache of kernels. A case that has passed is not run again until its program changes.
"""

import argparse
import contextlib
import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

SANITIZER = "compute-sanitizer"
# Tests make calls fail on purpose, and some make none.
SANITIZER_OPTIONS = ("--report-api-errors", "no", "--require-cuda-init", "no")
# Racecheck loses track of launches that threads make at once. It looks only within a block, so
# waiting for each launch hides nothing from it. Two cases need more: see docs/contributing.md.
TOOL_OPTIONS = {"memcheck": (), "racecheck": ("--force-synchronization-limit", "1")}
# The exit status would miss racecheck's warnings.
CLEAN_SUMMARIES = {
    "memcheck": "========= ERROR SUMMARY: 0 errors",
    "racecheck": "========= RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)",
}
# What it prints in place of a summary if the case never calls the driver.
NOTHING_WATCHED = "========= Target application terminated before first instrumented API call"
SKIP = re.compile(f"^skipped: .*|^{NOTHING_WATCHED}", re.MULTILINE)


@dataclass(frozen=True)
class Job:
    tool: str
    program: Path
    case: str
    selection: tuple[str, ...]
    log: Path

    def command(self) -> list[str]:
        test = [str(self.program), *self.selection]
        if self.tool == "none":
            return test
        return [SANITIZER, "--tool", self.tool, *SANITIZER_OPTIONS, *TOOL_OPTIONS[self.tool], *test]

    def environment(self) -> dict[str, str]:
        marker = {} if self.tool == "none" else {"KILN_TEST_GPU_SANITIZER": self.tool}
        return {**os.environ, **marker}

    def log_for(self, outcome: str) -> Path:
        return self.log.with_suffix(f".{outcome}")


def list_cases(program: Path, filters: list[str]) -> list[str]:
    listing = subprocess.check_output([program, *filters, "--list-test-cases", "--reporters=xml"])
    return [case.attrib["name"] for case in ElementTree.fromstring(listing).iter("TestCase")]


def jobs_of(program: Path, tool: str, filters: list[str], folder: Path) -> list[Job]:
    settings = sorted(
        (name, value)
        for name, value in os.environ.items()
        if name.startswith("KILN_") and not name.endswith("CACHE_DIR")
    )
    version = hashlib.sha256(program.read_bytes() + repr(settings).encode()).hexdigest()
    jobs = []
    for number, case in enumerate(list_cases(program, filters), start=1):
        # By number, since a filter would read the commas and stars in a name.
        selection = (*filters, f"--first={number}", f"--last={number}")
        digest = hashlib.sha256((version + case).encode()).hexdigest()[:16]
        jobs.append(Job(tool, program, case, selection, folder / f"{tool}-{digest}.log"))
    return jobs


def judge(tool: str, status: int, output: str) -> str:
    summaries = {line for line in output.splitlines() if re.match(r"=+ \w+ SUMMARY", line)}
    is_unwatched = tool == "none" or (not summaries and NOTHING_WATCHED in output)
    is_clean = is_unwatched or summaries == {CLEAN_SUMMARIES[tool]}
    if status != 0 or not is_clean or "[doctest] Status: SUCCESS!" not in output:
        return "failed"
    return "skipped" if SKIP.search(output) else "passed"


class Runner:
    """Gives each job `timeout` seconds, and all of them `seconds`."""

    def __init__(self, timeout: float, seconds: float) -> None:
        self._timeout = timeout
        self._deadline = time.monotonic() + seconds
        self._printing = threading.Lock()

    def stop(self) -> None:
        self._deadline = 0

    def run(self, job: Job) -> str:
        if job.log_for("passed").exists():
            return "passed before"
        start = time.monotonic()
        if start >= self._deadline:
            return "not run"
        status = self._status_of(job, start + self._timeout)
        output = job.log.read_text(errors="replace")
        outcome = "unfinished" if status is None else judge(job.tool, status, output)
        log = job.log.replace(job.log_for(outcome))
        notes = sorted(set(SKIP.findall(output)))
        if outcome in {"failed", "unfinished"}:
            notes.append(str(log))
        seconds = time.monotonic() - start
        line = f"{outcome:10} {seconds:4.0f} s  {job.tool}  {job.program.name}: {job.case}"
        with self._printing:
            print(line, *notes, sep="\n    ", flush=True)
        return outcome

    def _status_of(self, job: Job, deadline: float) -> int | None:
        with job.log.open("wb") as log:
            process = subprocess.Popen(
                job.command(), env=job.environment(), stdout=log, stderr=log, process_group=0
            )
        while time.monotonic() < min(deadline, self._deadline):
            with contextlib.suppress(subprocess.TimeoutExpired):
                return process.wait(timeout=0.2)
        # The test is a child of the sanitizer, and would outlive it.
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        return None


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("programs", nargs="+", type=Path, metavar="PROGRAM", help="as build/bin/test_conformance")
    add("--tool", action="append", choices=["none", *CLEAN_SUMMARIES], help="default: both checks")
    add("--only", default="*", metavar="PATTERNS", help="cases to run, as '*matmul*,sort*'")
    add("--exclude", default="", metavar="PATTERNS", help="cases to leave out")
    add("--jobs", type=int, default=len(os.sched_getaffinity(0)), help="default: one a core")
    add("--timeout", type=float, default=3600, help="seconds for a case; default: %(default)s")
    add("--seconds", type=float, default=float("inf"), help="for the whole run")
    add("--logs", type=Path, default=Path("build/sanitize_gpu"), help="default: %(default)s")
    options = parser.parse_args()
    options.tool = list(dict.fromkeys(options.tool or CLEAN_SUMMARIES))
    options.programs = list(dict.fromkeys(program.absolute() for program in options.programs))
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    for program in options.programs:
        if not shutil.which(program):
            parser.error(f"{program} is not a program")
    if options.tool != ["none"] and not shutil.which(SANITIZER):
        parser.error(f"{SANITIZER} is not on the PATH; it comes with the CUDA toolkit")
    return options


def main() -> int:
    options = parse_options()
    runner = Runner(options.timeout, options.seconds)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: runner.stop())
    os.environ.setdefault("KILN_DEVICE", "cuda:0")
    filters = ["--test-suite-exclude=no device", f"--test-case={options.only}"]
    if options.exclude:
        filters.append(f"--test-case-exclude={options.exclude}")
    jobs = [
        job
        for tool in options.tool
        for program in options.programs
        for job in jobs_of(program, tool, filters, options.logs)
    ]
    if not jobs:
        sys.exit("No test case matches.")
    options.logs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor(options.jobs) as pool:
        os.environ.setdefault("KILN_TEST_CACHE_DIR", cache)
        outcomes = Counter(pool.map(runner.run, jobs))
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(outcomes.items())))
    ran = set(outcomes) - {"skipped"}
    return 0 if ran and ran <= {"passed", "passed before"} else 1


if __name__ == "__main__":
    sys.exit(main())
