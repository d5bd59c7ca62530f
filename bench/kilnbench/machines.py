"""How work is recorded and timed on a GPU, and on the CPU."""

import ctypes
import platform
import re
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import torch

from kilnbench.binding import Kiln

Call = Callable[[], object]
Replay = Callable[[], float]  # Makes the recorded calls, and returns their mean time in µs.

WARM_UP_CALLS = 3

# From glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4


class Machine(Protocol):
    card: str
    device: torch.device
    kiln: Kiln

    def synchronize(self) -> None:
        """Waits for Kiln's work and PyTorch's."""

    def record(self, calls: Sequence[Call]) -> Replay:
        """Warms up, and prepares to repeat `calls`."""


class Gpu:
    """Every contender's calls are captured, on one stream, as a CUDA graph."""

    def __init__(self, library: Path, device: str) -> None:
        self.device = torch.device(device)
        torch.cuda.set_device(self.device)
        self.card = torch.cuda.get_device_name()
        self._stream = torch.cuda.Stream()  # type: ignore[no-untyped-call, unused-ignore]
        self.kiln = Kiln(library, device, self._stream.cuda_stream)

    def synchronize(self) -> None:
        self.kiln.synchronize()
        torch.cuda.synchronize()

    def record(self, calls: Sequence[Call]) -> Replay:
        self.synchronize()
        with torch.cuda.stream(self._stream):
            for _ in range(WARM_UP_CALLS):
                calls[0]()
        self.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self._stream):
            # Keeping the results gives each call memory of its own.
            results = [call() for call in calls]

        def replay() -> float:
            start = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call, unused-ignore]
            end = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call, unused-ignore]
            graph.replay()  # Keeps the GPU busy while the timed replay is submitted.
            start.record()
            graph.replay()
            end.record()
            end.synchronize()
            return float(start.elapsed_time(end)) * 1e3 / len(results)

        return replay


def _processor_name() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    return found[1] if found else platform.machine()


def _keep_freed_memory() -> None:
    """Kiln is given its results' memory, so PyTorch should not pay for page faults in its own."""
    libc = ctypes.CDLL(None)
    if not (libc.mallopt(M_MMAP_MAX, 0) and libc.mallopt(M_TRIM_THRESHOLD, -1)):
        raise RuntimeError("the C library's allocator can't be told to keep freed memory")


class Cpu:
    """Calls are simply made again. Every contender has OpenMP's default number of threads."""

    def __init__(self, library: Path) -> None:
        _keep_freed_memory()
        self.device = torch.device("cpu")
        self.kiln = Kiln(library, "cpu")
        threads = ctypes.CDLL(str(library.resolve())).omp_get_max_threads()
        torch.set_num_threads(threads)
        self.card = f"{_processor_name()}, {threads} threads"

    def synchronize(self) -> None:
        self.kiln.synchronize()

    def record(self, calls: Sequence[Call]) -> Replay:
        for _ in range(WARM_UP_CALLS):
            calls[0]()

        def replay() -> float:
            calls[-1]()  # Wakes the threads.
            self.synchronize()
            start = time.perf_counter()
            # Keeping the results gives each call memory of its own.
            results = [call() for call in calls]
            self.synchronize()
            return (time.perf_counter() - start) * 1e6 / len(results)

        replay()  # Touches that memory for the first time.
        return replay


def open_machine(library: Path, device: str) -> Machine:
    torch.set_grad_enabled(False)
    return Cpu(library) if device == "cpu" else Gpu(library, device)


def race(replays: Mapping[str, Replay], rounds: int, pause: float) -> dict[str, float]:
    """Each contender's median in µs. They take turns, after a pause that lets the chip recover."""
    times: dict[str, list[float]] = {name: [] for name in replays}
    for _ in range(rounds):
        for name, replay in replays.items():
            time.sleep(pause)
            times[name].append(replay())
    return {name: round(statistics.median(each), 2) for name, each in times.items()}
