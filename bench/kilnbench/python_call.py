"""The host's time for a warm call of the Python package, beside PyTorch's eager `a + a`.

The arrays are small, so that the device keeps up. Each call but `run` allocates its result.
The package `kiln` must be importable, as it is with PYTHONPATH=build/python.
"""

import argparse
import importlib
import importlib.util
import statistics
import timeit
from typing import Any

import torch

import kiln

ELEMENTS = 1024
# Fewer than the driver queues, so that no call waits for the device.
CALLS = 200
BASELINE = "torch: a + a"


def _cases(device: str) -> tuple[dict[str, str], dict[str, Any]]:
    """The statement of each case, and the names that they use."""
    a, b = torch.randn(2, ELEMENTS, device=device)
    names = {
        "a": a,
        "b": b,
        "out": torch.empty_like(a),
        "double": kiln.jit(lambda a: a + a),
        "add": kiln.jit(lambda a, b: a + b),
    }
    cases = {
        BASELINE: "a + a",
        "kiln on torch: double(a)": "double(a)",
        "kiln on torch: add(a, b)": "add(a, b)",
        "kiln on torch: add.run([a, b], [out])": "add.run([a, b], [out])",
    }
    other = "numpy" if device == "cpu" else "cupy"
    if importlib.util.find_spec(other):
        names["c"] = importlib.import_module(other).from_dlpack(a)
        cases |= {f"{other}: c + c": "c + c", f"kiln on {other}: double(c)": "double(c)"}
    if not (names["double"](a).equal(a + a) and names["add"](a, b).equal(a + b)):
        raise SystemExit("Kiln's result is wrong")
    return cases, names


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/python_call", description=__doc__)
    default = "cuda" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "cuda"], default=default)
    parser.add_argument("--rounds", type=int, default=51)
    options = parser.parse_args()

    cases, names = _cases(options.device)
    timers = {case: timeit.Timer(statement, globals=names) for case, statement in cases.items()}
    samples: dict[str, list[float]] = {case: [] for case in cases}
    # The cases take turns, so that a slow spell of the machine falls on all of them.
    for _ in range(options.rounds):
        for case, timer in timers.items():
            timer.timeit(10)
            samples[case].append(timer.timeit(CALLS) / CALLS * 1e6)
            if options.device == "cuda":
                torch.cuda.synchronize()

    print(f"{options.device}: microseconds a call, the median of {options.rounds} rounds")
    baseline = statistics.median(samples[BASELINE])
    for case, times in samples.items():
        median = statistics.median(times)
        print(f"{case:40} {median:6.2f}  {median / baseline:5.2f}x")
    return 0
