"""Fills torch.compile's caches from a process on each core, before anything is timed.

One after another, its compiles would take most of a run.
"""

import fcntl
import multiprocessing
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch

from kilnbench.compilers import compiled_peer, compiled_peer_names
from kilnbench.machines import Machine, open_machine
from kilnbench.measuring import random_input
from kilnbench.trials import Trial

# Trials hold lambdas, which can't be sent to a process, so the processes inherit this.
_jobs: list[tuple[Trial, str]] = []


@contextmanager
def _card_to_itself(lock: Path) -> Iterator[None]:
    """A file's lock ends with its process, so a crash stalls no other."""
    with lock.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@cache
def _start(library: Path, device: str, lock: Path) -> Machine:
    # These may start CUDA, which a process that is yet to fork must not.
    from torch._inductor import config
    from torch._inductor.runtime.benchmarking import benchmarker

    # Otherwise each process would start one more for each core.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    config.compile_threads = 1
    # The autotuner would choose badly if another were timing its candidates too.
    unlocked = benchmarker.benchmark_gpu
    vars(benchmarker)["benchmark_gpu"] = _card_to_itself(lock)(unlocked)
    return open_machine(library, device)


def _warm(number: int, library: Path, device: str, lock: Path) -> float:
    start = time.perf_counter()
    trial, name = _jobs[number]
    machine = _start(library, device, lock)
    with _card_to_itself(lock):
        inputs = [
            random_input(p, trial.view, machine.device) for p in trial.case.program.parameters
        ]
        machine.synchronize()
    torch.compiler.reset()
    compiled_peer(trial.case, name)(*trial.case.for_peers(*inputs))
    machine.synchronize()
    torch.cuda.empty_cache()
    return time.perf_counter() - start


def warm_compilers(trials: Sequence[Trial], library: Path, device: str, timeout: float) -> None:
    """What fails or is late here is compiled again by its trial. The GPU must not be in use yet."""
    _jobs[:] = [
        (trial, name)
        for trial in trials
        if trial.rivals == "peers"
        for name in compiled_peer_names(trial.case, on_gpu=device != "cpu")
    ]
    if not _jobs:
        return
    # The longest go first: those that are autotuned, and of those the products.
    _jobs.sort(key=lambda job: (job[1] == "compile", not job[0].case.is_product))
    count = min(len(_jobs), len(os.sched_getaffinity(0)))
    start = time.perf_counter()
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(count, multiprocessing.get_context("fork")) as pool,
    ):
        lock = Path(folder) / "card"
        futures = [pool.submit(_warm, job, library, device, lock) for job in range(len(_jobs))]
        if wait(futures, timeout).not_done:
            for process in multiprocessing.active_children():
                process.kill()
    for (trial, name), future in zip(_jobs, futures, strict=True):
        error = future.exception()
        state = f"not compiled ahead: {error!r:.300}" if error else f"{future.result():.0f} s"
        print(f"{trial.name}, {name}: {state}", file=sys.stderr)
    print(f"compiled the peers in {time.perf_counter() - start:.0f} s", flush=True)
