"""Runs trials in a child process, so that a crash, a hang or a lost GPU context costs only one."""

import gc
import multiprocessing
import traceback
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

import torch

from kilnbench.machines import open_machine
from kilnbench.measuring import Outcome, compile_ahead, measure
from kilnbench.trials import Trial


@dataclass(frozen=True)
class Settings:
    library: Path
    device: str
    rounds: int
    pause: float  # In seconds, as is the timeout.
    timeout: float
    compiles_ahead: bool = True


@dataclass(frozen=True)
class _Failure:
    reason: str


class NoMachineError(Exception):
    """The device or the library could not be opened."""


def _work(trials: Sequence[Trial], settings: Settings, parent: Connection) -> None:
    try:
        machine = open_machine(settings.library, settings.device)
        parent.send(machine.card)
        gc.freeze()  # Or each collection walks all of PyTorch's objects.
        if settings.compiles_ahead:
            compile_ahead(trials, machine)
        for trial in trials:
            parent.send(measure(trial, machine, settings.rounds, settings.pause))
            gc.collect()
            torch.cuda.empty_cache()
    except Exception as error:  # Whatever it is, the parent reports it.
        traceback.print_exc()
        parent.send(_Failure(f"{type(error).__name__}: {error}"))


def _receive(child: Connection, timeout: float) -> object:
    try:
        return child.recv() if child.poll(timeout) else _Failure(f"no answer in {timeout:g} s")
    except EOFError:
        return _Failure("the process crashed")


def run_trials(trials: Iterable[Trial], settings: Settings) -> Iterator[tuple[str, Trial, Outcome]]:
    """The card's name and each trial's outcome. The caller must not have used the GPU."""
    context = multiprocessing.get_context("fork")
    waiting = deque(trials)
    while waiting:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=_work, args=(list(waiting), settings, sender))
        child.start()
        sender.close()
        settings = replace(settings, compiles_ahead=False)  # The next child finds the cache full.
        try:
            card = answer = _receive(receiver, settings.timeout)
            if isinstance(card, _Failure):
                raise NoMachineError(card.reason)
            while waiting and not isinstance(answer, _Failure):
                trial = waiting.popleft()
                answer = _receive(receiver, settings.timeout)
                if isinstance(answer, Outcome):
                    yield str(card), trial, answer
                elif isinstance(answer, _Failure):
                    yield (
                        str(card),
                        trial,
                        Outcome(errors=dict.fromkeys(trial.forms, answer.reason)),
                    )
        finally:
            child.kill()
            child.join()
