"""Times Kiln beside PyTorch eager and torch.compile, after checking its results against f64.

Exits with 1 if one of Kiln's cases failed or was wrong. Being slow is only reported.
"""

import argparse
import sys
from fnmatch import fnmatchcase
from pathlib import Path

import torch

from kilnbench import BUILD, report, trials
from kilnbench.measuring import Outcome
from kilnbench.neighbours import neighbours
from kilnbench.trials import Trial
from kilnbench.warming import warm_compilers
from kilnbench.worker import NoMachineError, Settings, run_trials

# The rounds and the pause in seconds: the yardstick's, and a brisker pace for the long sweeps.
YARDSTICK_PACE = (9, 0.05)
SWEEP_PACE = (3, 0.01)


def _positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not positive")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench/yardstick", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="names, or patterns such as 'softmax*'")
    add("--json", type=Path, metavar="FILE", help="write the times here, after each case")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--quick", action="store_true", help="time Kiln alone, against cases.tsv")
    mode("--named", action="store_true", help="named dimensions against fixed ones")
    mode("--checked", action="store_true", help="bounds checks against none")
    mode("--neighbours", action="store_true", help="each case at other sizes and dtypes")
    mode("--shapes", action="store_true", help="matmuls of random sizes against cuBLAS")
    add("--eager", action="store_true", help="leave torch.compile out, which saves minutes")
    add("--tune", action="store_true", help="tune each matmul, and time it untuned as well")
    add("--candidates", type=_positive, default=16, metavar="N", help="for --tune (default: 16)")
    add("--list", action="store_true", help="only list the cases")
    add("--library", type=Path, default=BUILD / "lib" / "libkiln.so", metavar="FILE")
    add("--device", default="cuda:0", help="cuda:N (default: cuda:0), or cpu for smaller cases")
    add("--shrink", type=_positive, metavar="N", help="make each case smaller by a factor")
    add("--rounds", type=_positive, metavar="N", help="the turns that each contender takes")
    add("--timeout", type=_positive, default=240, metavar="SECONDS", help="for one case")
    return parser


def _choose_trials(parser: argparse.ArgumentParser, options: argparse.Namespace) -> list[Trial]:
    if options.named:
        known = list(trials.named_dimensions())
    elif options.checked:
        known = list(trials.bounds_checks())
    elif options.neighbours:
        known = list(neighbours())
    elif options.shapes:
        known = list(trials.random_shapes())
    else:
        known = list(trials.yardstick(quick=options.quick))

    def matches(trial: Trial, pattern: str) -> bool:
        return fnmatchcase(trial.name, pattern) or trial.name.startswith(f"{pattern}/")

    patterns = options.cases or ["*"]
    for pattern in patterns:
        if not any(matches(trial, pattern) for trial in known):
            parser.error(f"no case is called '{pattern}'; --list shows them")
    chosen = [trial for trial in known if any(matches(trial, pattern) for pattern in patterns)]
    needed = {name for trial in chosen for name in (trial.name, trial.base)}
    chosen = [trial for trial in known if trial.name in needed]
    if options.tune:
        chosen = [trial.tuned(options.candidates) for trial in chosen]
    if options.eager:
        chosen = [trial.without_compilers() for trial in chosen]
    if options.device == "cpu":
        chosen = [trial.for_cpu(in_f32=not options.neighbours) for trial in chosen]
    return [trial.shrunk(options.shrink) for trial in chosen] if options.shrink else chosen


def run(chosen: list[Trial], settings: Settings, json_file: Path | None) -> report.Results:
    """Measures, printing each outcome as it comes and a table at the end."""
    results: list[tuple[Trial, Outcome]] = []
    card = ""
    for card, trial, outcome in run_trials(chosen, settings):
        results.append((trial, outcome))
        print(report.progress(trial, outcome), flush=True)
        if json_file:
            report.write_json(json_file, card, results)
    print(f"\n{card}\n{report.table(results)}\n{report.against_each_peer(results)}")
    return results


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    chosen = _choose_trials(parser, options)
    if options.list:
        print("\n".join(trial.name for trial in chosen))
        return 0
    if not options.library.is_file():
        parser.error(f"{options.library} does not exist; build the target kiln, or give --library")
    if options.json and not options.json.parent.is_dir():
        parser.error(f"the folder {options.json.parent} does not exist")
    is_sweep = options.named or options.neighbours or options.shapes
    rounds, pause = SWEEP_PACE if is_sweep else YARDSTICK_PACE
    settings = Settings(
        options.library, options.device, options.rounds or rounds, pause, options.timeout
    )
    torch.backends.cudnn.benchmark = not is_sweep  # Whether cuDNN times its kernels, or guesses.
    warm_compilers(chosen, options.library, options.device, options.timeout)
    try:
        results = run(chosen, settings, options.json)
    except NoMachineError as error:
        print(f"can't use {options.device}: {error}", file=sys.stderr)
        return 1
    return int(any(name in outcome.errors for trial, outcome in results for name in trial.forms))
