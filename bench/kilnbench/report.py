"""The table and the JSON file."""

import json
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import torch

from kilnbench.measuring import Outcome
from kilnbench.trials import UNTUNED, Trial

JSON_VERSION = 1
COLUMNS = (
    "case",
    "kiln_us",
    "untuned_us",
    "TB/s",
    "kernels",
    "against",
    "its_us",
    "ratio",
    "of_base",
    "must_reach",
    "floor_us",
    "of_floor",
)

Results = Sequence[tuple[Trial, Outcome]]


def write_json(file: Path, card: str, results: Results) -> None:
    """Replaces the file whole, so that a run that is cut short leaves a valid one."""
    cases = {trial.name: asdict(outcome) for trial, outcome in results}
    for name, rate in rates_against_base(results).items():
        cases[name]["of_base"] = round(rate, 3)
    for case in cases.values():
        if "kiln" in case["us"] and UNTUNED not in case["plans"]:  # It was not tuned.
            case["us"][UNTUNED] = case["us"]["kiln"]
    report = {"version": JSON_VERSION, "card": card, "torch": torch.__version__, "cases": cases}
    partial = file.with_name(f"{file.name}.partial")
    partial.write_text(json.dumps(report, indent=1) + "\n", encoding="utf-8")
    partial.replace(file)


def _subjects(trial: Trial) -> list[str]:
    """Where Kiln races itself, the first form is the rival."""
    return list(trial.forms)[1:] or list(trial.forms)


def _best_rival(trial: Trial, outcome: Outcome) -> tuple[str, float] | None:
    rivals = {
        name: us for name, us in outcome.us.items() if name not in (UNTUNED, *_subjects(trial))
    }
    if rivals:
        return min(rivals.items(), key=lambda rival: rival[1])
    if trial.goal and trial.rivals == "none":
        return f"{trial.goal.best_peer} (recorded)", trial.goal.peer_us
    return None


def rates_against_base(results: Results) -> dict[str, float]:
    """For each neighbour: how near it comes to its floor, over how near its case comes."""
    rates = {
        trial.name: outcome.floor_us / outcome.us["kiln"]
        for trial, outcome in results
        if "kiln" in outcome.us
    }
    return {
        trial.name: rates[trial.name] / rates[trial.base]
        for trial, _ in results
        if trial.name in rates and trial.base in rates and rates[trial.base]
    }


def _rows(trial: Trial, outcome: Outcome, of_base: float | None) -> Iterator[dict[str, str]]:
    for subject in _subjects(trial):
        row = {"case": trial.name if subject == "kiln" else f"{trial.name} {subject}"}
        us = outcome.us.get(subject)
        if us is None:
            yield row | {"kiln_us": "WRONG" if subject in outcome.wrong_us else "FAILED"}
            continue
        row["kiln_us"] = f"{us:.1f}"
        if UNTUNED in trial.forms:
            row["untuned_us"] = f"{outcome.us[UNTUNED]:.1f}" if UNTUNED in outcome.us else "WRONG"
        row["TB/s"] = f"{outcome.bytes / us / 1e6:.3f}"
        row["kernels"] = str(outcome.launches[subject])
        if rival := _best_rival(trial, outcome):
            ratio = rival[1] / us
            row |= {"against": rival[0], "its_us": f"{rival[1]:.1f}", "ratio": f"{ratio:.3f}"}
            if trial.must_reach:
                verdict = "ok" if ratio >= trial.must_reach else "SHORT"
                row["must_reach"] = f"{trial.must_reach:.2f} {verdict}"
        if of_base is not None:
            row["of_base"] = f"{of_base:.2f}"
        if trial.goal:
            row["floor_us"] = f"{trial.goal.floor_us:.1f}"
            row["of_floor"] = f"{trial.goal.floor_us / us:.0%}"
        yield row


def progress(trial: Trial, outcome: Outcome) -> str:
    times = [f"{name} {us:.1f} us" for name, us in (outcome.us | outcome.wrong_us).items()]
    errors = [f"\n  {name} failed: {error[:500]}" for name, error in outcome.errors.items()]
    return f"{trial.name}: {', '.join(times)}{''.join(errors)}"


def table(results: Results) -> str:
    """`ratio` is the rival's time over Kiln's, so more is better."""
    rates = rates_against_base(results)
    rows = [row for trial, each in results for row in _rows(trial, each, rates.get(trial.name))]
    columns = [name for name in COLUMNS if any(name in row for row in rows)]
    lines = [columns] + [[row.get(name, "") for name in columns] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]).rstrip()
        for line in lines
    )


def against_each_peer(results: Results) -> str:
    """For each rival of the form "kiln", and for the best: the ratios' geomean, and the lowest."""
    ratios: dict[str, dict[str, float]] = {}
    for trial, outcome in results:
        best = _best_rival(trial, outcome)
        for rival, us in (outcome.us | ({"the best": best[1]} if best else {})).items():
            if "kiln" in outcome.us and rival != "kiln":
                ratios.setdefault(rival, {})[trial.name] = us / outcome.us["kiln"]
    return "\n".join(
        f"against {rival}: geomean {statistics.geometric_mean(each.values()):.2f} over {len(each)} "
        f"cases, lowest {min(each.values()):.2f} ({min(each, key=each.__getitem__)})"
        for rival, each in sorted(ratios.items(), key=lambda item: item[0] == "the best")
    )
