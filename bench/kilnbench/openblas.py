"""Times Kiln's f32 matmul on the CPU beside NumPy's OpenBLAS, with the same number of threads.

Exits with 1 if a result of Kiln's is wrong. Being slow is only reported.
"""

import argparse
import ctypes
import math
import re
import sys
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch

from kilnbench import BUILD
from kilnbench.binding import Function
from kilnbench.checking import WrongResultError, check_product, poison
from kilnbench.machines import Call, Cpu, race

# Idle threads of OpenBLAS and of OpenMP spin for a while. After this many seconds all are asleep.
PAUSE = 0.25
# A turn makes about this many multiplications, within the limits on its calls.
TERMS_IN_TURN = 1 << 32
MOST_CALLS = 50


def _use_threads(threads: int) -> None:
    """Has NumPy's OpenBLAS use that many."""
    maps = Path("/proc/self/maps").read_text(encoding="utf-8")
    for path in set(re.findall(r"/\S*openblas\S*\.so\S*", maps)):
        library = ctypes.CDLL(path)
        for name in ("scipy_openblas_set_num_threads64_", "openblas_set_num_threads"):
            if hasattr(library, name):
                library[name](threads)
                return
    sys.exit("this NumPy does not use OpenBLAS")


def _shape(text: str) -> tuple[str, list[int]]:
    if not re.fullmatch(r"[1-9]\d*(x[1-9]\d*){2,3}(:[nt][nt])?", text):
        raise argparse.ArgumentTypeError(f"{text} is not like 64x32x16 or 8x64x32x16:nt")
    return text, [int(size) for size in text.partition(":")[0].split("x")]


def _operand(batch: list[int], rows: int, columns: int, layout: str) -> torch.Tensor:
    if layout == "t":
        return torch.randn(*batch, columns, rows).mT
    return torch.randn(*batch, rows, columns)


def _race(machine: Cpu, sizes: list[int], layouts: str, rounds: int) -> dict[str, float]:
    *batch, m, n, k = sizes
    a, b = inputs = [_operand(batch, m, k, layouts[0]), _operand(batch, k, n, layouts[1])]
    text = f"def product(a: f32{list(a.shape)}, b: f32{list(b.shape)}):\n    return a @ b\n"
    with ExitStack() as owner:
        function = Function(machine.kiln, text, owner)
        results = function.empty_results(inputs)
        theirs = torch.empty_like(results[0])
        calls: dict[str, Call] = {
            "kiln": function.bind(inputs, results),
            "openblas": partial(np.matmul, a.numpy(), b.numpy(), out=theirs.numpy()),
        }
        poison(results)
        count = max(1, min(MOST_CALLS, TERMS_IN_TURN // math.prod(sizes)))
        replays = {name: machine.record([call] * count) for name, call in calls.items()}
        check_product(results[0], a.double() @ b.double(), theirs)
        return race(replays, rounds, PAUSE)


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/openblas", description=__doc__)
    parser.add_argument(
        "shapes",
        nargs="*",
        type=_shape,
        default=[_shape("1024x1024x1024"), _shape("2048x2048x2048")],
        metavar="[Bx]MxNxK[:nt]",
        help="the letters say whether each operand is normal or transposed",
    )
    parser.add_argument("--library", type=Path, default=BUILD / "lib" / "libkiln.so")
    parser.add_argument("--rounds", type=int, default=9, help="the turns that each one takes")
    options = parser.parse_args()
    if not options.library.is_file():
        parser.error(f"{options.library} does not exist; build the target kiln, or give --library")
    if options.rounds < 1:
        parser.error("--rounds must be positive")

    torch.manual_seed(0)
    machine = Cpu(options.library)
    _use_threads(torch.get_num_threads())
    print(f"{machine.card}, NumPy {np.__version__}\n")
    print("| Shape | Kiln, GFLOP/s | OpenBLAS, GFLOP/s | Ratio |\n|---|---|---|---|")
    for name, sizes in options.shapes:
        try:
            us = _race(machine, sizes, name.partition(":")[2] or "nn", options.rounds)
        except WrongResultError as error:
            print(f"{name}: {error}", file=sys.stderr)
            return 1
        ours, theirs = (2e-3 * math.prod(sizes) / us[each] for each in ("kiln", "openblas"))
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |", flush=True)
    return 0
