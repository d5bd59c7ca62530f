"""Runs one trial: checks Kiln's results, then races it against its rivals."""

import math
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor

from kilnbench.binding import Function
from kilnbench.cases import Case, Peer
from kilnbench.checking import WrongResultError, as_bytes, as_list, check, poison
from kilnbench.compilers import compiled_peer, compiled_peer_names
from kilnbench.dtypes import DTYPES
from kilnbench.machines import Call, Machine, Replay, race
from kilnbench.programs import Parameter
from kilnbench.trials import CHECKED, Trial, View

# The input sets together move at least this much, so none is still cached when its turn returns.
ROTATED_BYTES = 400 << 20
MIN_SETS, MAX_SETS = 4, 64

# An H100's best rates in a µs: bytes, and operations by the size of an element.
PEAK_BYTES = 3.11e6
PEAK_OPERATIONS = {1: 1608e6, 2: 804e6, 4: 67e6, 8: 67e6}

InputSets = Sequence[Sequence[Tensor]]


@dataclass
class Outcome:
    us: dict[str, float] = field(default_factory=dict)
    bytes: int = 0  # Read and written by one call.
    floor_us: float = 0  # What its bytes or its operations take at the peak rate, if longer.
    seconds: float = 0  # That the whole trial took.
    launches: dict[str, int] = field(default_factory=dict)
    plans: dict[str, str] = field(default_factory=dict)
    tuning: list[str] = field(default_factory=list)  # What the tuner said.
    errors: dict[str, str] = field(default_factory=dict)  # By contender.
    wrong_us: dict[str, float] = field(default_factory=dict)  # Of those whose results were wrong.


def random_input(parameter: Parameter, view: View, device: torch.device) -> Tensor:
    def draw(*shape: int) -> Tensor:
        dtype = DTYPES[parameter.dtype]
        if dtype.is_floating_point:
            return torch.randn(shape, device=device).to(dtype)
        row_bytes = shape[-1] // 2 if parameter.dtype == "i4" else shape[-1] * dtype.itemsize
        size = (*shape[:-1], row_bytes)
        return torch.randint(-128, 128, size, device=device, dtype=torch.int8).view(dtype)

    shape = parameter.shape
    if view == "offset":
        return draw(math.prod(shape) + 1)[1:].view(shape)
    if view == "sliced":
        return draw(*shape[:-1], shape[-1] + 1)[..., 1:]
    return draw(*shape)


def _input_sets(trial: Trial, device: torch.device) -> tuple[InputSets, Outcome]:
    """Also an outcome that says how much work a call is."""

    def draw() -> list[Tensor]:
        return [random_input(p, trial.view, device) for p in trial.case.program.parameters]

    torch.manual_seed(0)
    first = draw()
    results = as_list(trial.case.eager(*trial.case.for_peers(*first)))
    moved = sum(tensor.nbytes for tensor in first + results)
    count = max(MIN_SETS, min(MAX_SETS, ROTATED_BYTES // moved))
    operations = trial.case.operations(*first) * results[0].numel()
    floor_us = max(moved / PEAK_BYTES, operations / PEAK_OPERATIONS[first[0].itemsize])
    work = Outcome(bytes=moved, floor_us=round(floor_us, 3))
    return [first] + [draw() for _ in range(count - 1)], work


def _peer_calls(case: Case, sets: InputSets) -> dict[str, list[Call]]:
    peers: dict[str, Peer] = {"eager": case.eager, **case.other_peers}
    if names := compiled_peer_names(case, on_gpu=sets[0][0].is_cuda):
        torch.compiler.reset()
        peers |= {name: compiled_peer(case, name) for name in names}
    theirs = [case.for_peers(*inputs) for inputs in sets]
    return {name: [partial(peer, *inputs) for inputs in theirs] for name, peer in peers.items()}


def _copy_calls(moved: int, count: int, device: torch.device) -> dict[str, list[Call]]:
    """Reads half of `moved` bytes and writes the other half: by the driver, and by a kernel."""
    pairs = [[torch.randn(moved // 8, device=device) for _ in range(2)] for _ in range(count)]
    return {
        "memcpy": [partial(target.copy_, source) for source, target in pairs],
        "negate": [partial(torch.neg, source, out=target) for source, target in pairs],
    }


class _Race:
    def __init__(self, trial: Trial, machine: Machine, owner: ExitStack) -> None:
        self._trial = trial
        self._machine = machine
        self._owner = owner
        self._sets, self._outcome = _input_sets(trial, machine.device)
        self._replays: dict[str, Replay] = {}
        self._kept: list[object] = []  # A graph does not keep the tensors that it uses alive.

    def enter_kiln(self, name: str, text: str) -> None:
        machine, inputs = self._machine, self._sets[0]
        function = Function(machine.kiln, text, self._owner, checks_bounds=name == CHECKED)
        if name == "kiln" and self._trial.candidates:
            self._outcome.tuning = function.tune(inputs, self._trial.candidates)
        results = [function.empty_results(each) for each in self._sets]
        self._kept.append(results)
        calls = [function.bind(*pair) for pair in zip(self._sets, results, strict=True)]
        self._outcome.plans[name] = function.explain(inputs)
        before = machine.kiln.statistics()
        first = self._run_poisoned(calls[0], results[0])
        after = machine.kiln.statistics()
        self._outcome.launches[name] = after.launches - before.launches
        self._replays[name] = machine.record(calls)
        replayed = self._run_poisoned(self._replays[name], results[0])
        try:
            check(self._trial.case, inputs, first)
            if not all(map(torch.equal, map(as_bytes, first), map(as_bytes, replayed))):
                self._outcome.errors[name] = "a replay gave other bits than the first call"
        except WrongResultError as error:
            self._outcome.errors[name] = str(error)

    def enter_rivals(self) -> None:
        rivals: dict[str, list[Call]] = {}
        if self._trial.rivals == "peers":
            rivals = _peer_calls(self._trial.case, self._sets)
        elif self._trial.rivals == "copy":
            rivals = _copy_calls(self._outcome.bytes, len(self._sets), self._machine.device)
        self._kept.append(rivals)
        for name, calls in rivals.items():
            try:
                self._replays[name] = self._machine.record(calls)
            except RuntimeError as error:
                self._outcome.errors[name] = str(error)

    def run(self, rounds: int, pause: float) -> Outcome:
        outcome = self._outcome
        for name, us in race(self._replays, rounds, pause).items():
            (outcome.wrong_us if name in outcome.errors else outcome.us)[name] = us
        self._machine.synchronize()
        return outcome

    def _run_poisoned(self, call: Call, results: Sequence[Tensor]) -> list[Tensor]:
        poison(results)
        self._machine.synchronize()
        call()
        self._machine.synchronize()
        return [result.clone() for result in results]


def compile_ahead(trials: Sequence[Trial], machine: Machine) -> None:
    """Fills the kernel cache on every core. A failure is left for its own trial to report."""

    def prepare(trial: Trial) -> None:
        program = trial.case.program
        with ExitStack() as owner, suppress(RuntimeError):
            inputs = [random_input(p, trial.view, machine.device) for p in program.parameters]
            for name, named_axis in trial.forms.items():
                text = program.text(named_axis)
                Function(machine.kiln, text, owner, checks_bounds=name == CHECKED).prepare(inputs)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(prepare, trials))


def measure(trial: Trial, machine: Machine, rounds: int, pause: float) -> Outcome:
    start = time.perf_counter()
    with ExitStack() as owner:
        # What was tuned before must not count as untuned, and the user's results are left alone.
        os.environ["KILN_TUNING_DIR"] = owner.enter_context(tempfile.TemporaryDirectory())
        contest = _Race(trial, machine, owner)
        for name, named_axis in trial.forms.items():
            contest.enter_kiln(name, trial.case.program.text(named_axis))
        contest.enter_rivals()
        outcome = contest.run(rounds, pause)
    outcome.seconds = round(time.perf_counter() - start, 2)
    return outcome
