"""Writes the tables and the chart of docs/performance.md from the times in bench/results.json.

Given files that `bench/yardstick --json` wrote, it first takes their times into that one.
"""

import argparse
import json
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kilnbench import BENCH
from kilnbench.chart import Bar, draw_chart
from kilnbench.goals import read_goals

RESULTS = BENCH / "results.json"
PAGE = BENCH.parent / "docs" / "performance.md"
CHART = PAGE.with_name("performance.svg")

PEER_NAMES = {
    "eager": "eager",
    "compile": "`torch.compile`",
    "tuned": "`max-autotune`",
    "cublaslt": "cuBLASLt",
    "cudnn": "cuDNN",
    "cudnn_fused": "cuDNN, fused",
    "flash2": "FlashAttention-2",
    "flex": "FlexAttention",
}
MAIN_PEERS = ("eager", "compile", "tuned")

Figures = Mapping[str, float]


def _best_rival(us: Figures) -> str | None:
    return min(sorted(us.keys() - {"kiln"}), key=us.__getitem__, default=None)


def _ratio(us: Figures) -> float:
    return min(time for name, time in us.items() if name != "kiln") / us["kiln"]


def _take(file: Path, results: dict[str, Any]) -> None:
    """A run of some cases replaces only those. One that failed loses its old time."""
    run = json.loads(file.read_text(encoding="utf-8"))
    results |= {"card": run["card"], "torch": run["torch"]}
    for name, case in run["cases"].items():
        us = {who: time for who, time in case["us"].items() if who != "kiln_untuned"}
        if "/" in name:
            figures = {"of_base": case["of_base"]} if "of_base" in case else {}
            if figures and _best_rival(us):
                figures["ratio"] = round(_ratio(us), 3)
            results["neighbours"][name] = figures
        elif "kiln" not in us or _best_rival(us):
            results["cases"][name] = us


def _as_json(results: Mapping[str, Any]) -> str:
    """With a line for each case."""
    text = json.dumps(results, indent=1)
    return re.sub(r"\n {3}|\n {2}(?=})", " ", text) + "\n"


def _table(heads: Sequence[str], alignments: str, rows: Iterable[Sequence[str]]) -> str:
    rule = "".join({"l": "|---", "r": "|--:"}[letter] for letter in alignments) + "|"
    first, *rest = (f"| {' | '.join(row)} |" for row in [heads, *rows])
    return "\n".join([first, rule, *rest])


def _summary(cases: Mapping[str, Figures]) -> str:
    def row(label: str, ratios: Figures) -> list[str]:
        lowest = min(ratios, key=ratios.__getitem__)
        geomean = statistics.geometric_mean(ratios.values())
        return [label, str(len(ratios)), f"{geomean:.2f}", f"{ratios[lowest]:.2f} ({lowest})"]

    rows = [row("The best peer of each case", {name: _ratio(us) for name, us in cases.items()})]
    for peer in MAIN_PEERS:
        if ratios := {name: us[peer] / us["kiln"] for name, us in cases.items() if peer in us}:
            rows.append(row(f"PyTorch, {PEER_NAMES[peer]}", ratios))
    return _table(["Kiln's speed against", "Cases", "Geomean", "Lowest"], "lrrl", rows)


def _times(cases: Mapping[str, Figures], bars: Sequence[Bar]) -> str:
    def row(bar: Bar) -> list[str]:
        us = cases[bar.name]
        times = [f"{us[who]:.1f}" if who in us else "" for who in ("kiln", *MAIN_PEERS)]
        other = _best_rival({who: time for who, time in us.items() if who not in MAIN_PEERS})
        return [
            bar.name,
            *times,
            f"{PEER_NAMES[other]}: {us[other]:.1f}" if other else "",
            f"{bar.ratio:.2f}",
            f"{bar.target:.2f}" if bar.ratio >= bar.target else f"**{bar.target:.2f}, missed**",
        ]

    heads = ["Case", "Kiln", "Eager", "`torch.compile`", "`max-autotune`", "Best other"]
    return _table([*heads, "Best peer over Kiln", "Target"], "lrrrrrrr", map(row, bars))


def _neighbours(neighbours: Mapping[str, Figures]) -> str:
    rows: dict[str, list[str]] = {}
    for name, figures in neighbours.items():
        case, label = name.split("/")
        text = f"{figures['of_base']:.2f}" if figures else "failed"
        text += f" ({figures['ratio']:.2f})" if "ratio" in figures else ""
        rows.setdefault(case, []).append(text if label in ("size", "odd") else f"{label}: {text}")
    cells = ([case, *texts[:3], "; ".join(texts[3:])] for case, texts in rows.items())
    return _table(["Case", "Another size", "An odd size", "Another dtype", "More"], "lrrrl", cells)


def render(results: Mapping[str, Any], page: str) -> dict[Path, str]:
    """The text of each file. In `page`, each table is between <!-- NAME --> and <!-- end -->."""
    cases = results["cases"]
    if failed := [name for name, us in cases.items() if "kiln" not in us]:
        raise ValueError(f"Kiln has no time for {', '.join(failed)}; add a run in which it has")
    goals = read_goals().items()
    bars = [Bar(name, _ratio(cases[name]), goal.must_reach) for name, goal in goals]
    tables = {
        "summary": _summary(cases),
        "cases": _times(cases, bars),
        "neighbours": _neighbours(results["neighbours"]),
    }
    for name, table in tables.items():
        before, start, rest = page.partition(f"<!-- {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            raise ValueError(f"{PAGE} has no place for the table '{name}'")
        page = f"{before}{start}\n{table}\n\n{end}{after}"
    caption = f"{results['card']}, PyTorch {results['torch']}"
    return {RESULTS: _as_json(results), PAGE: page, CHART: draw_chart(bars, caption)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/update_page", description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, metavar="FILE")
    options = parser.parse_args()
    try:
        results = json.loads(RESULTS.read_text(encoding="utf-8"))
        for file in options.runs:
            _take(file, results)
        files = render(results, PAGE.read_text(encoding="utf-8"))
    except (OSError, ValueError) as error:
        parser.error(str(error))
    for file, text in files.items():
        file.write_text(text, encoding="utf-8")
    return 0
