"""The targets in bench/cases.tsv."""

import csv
from dataclasses import dataclass

from kilnbench import BENCH


@dataclass(frozen=True)
class Goal:
    """A row of cases.tsv, which holds for an H100 80GB HBM3."""

    best_peer: str
    peer_us: float
    floor_us: float
    must_reach: float


def read_goals() -> dict[str, Goal]:
    with (BENCH / "cases.tsv").open(encoding="utf-8") as file:
        return {
            row["case"]: Goal(
                row["best_peer"],
                float(row["peer_us"]),
                float(row["floor_us"]),
                float(row["must_reach"]),
            )
            for row in csv.DictReader(file, delimiter="\t")
        }
