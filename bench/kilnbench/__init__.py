"""Kiln's benchmarks against PyTorch, which drive libkiln.so from inside PyTorch's process."""

from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
BUILD = BENCH.parent / "build"
