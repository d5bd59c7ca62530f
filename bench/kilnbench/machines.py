"""How work is recorded and timed on a GPU, and on the CPU."""

import platform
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


class Cpu:
    """Calls are simply made again."""

    def __init__(self, library: Path) -> None:
        self.device = torch.device("cpu")
        self.card = f"{platform.machine()} CPU, {torch.get_num_threads()} threads"
        self.kiln = Kiln(library, "cpu")

    def synchronize(self) -> None:
        self.kiln.synchronize()

    def record(self, calls: Sequence[Call]) -> Replay:
        for _ in range(WARM_UP_CALLS):
            calls[0]()

        def replay() -> float:
            calls[-1]()  # Wakes the threads.
            self.synchronize()
            start = time.perf_counter()
            for call in calls:
                call()
            self.synchronize()
            return (time.perf_counter() - start) * 1e6 / len(calls)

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
