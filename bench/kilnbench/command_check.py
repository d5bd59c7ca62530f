"""Runs `kiln run` on add_rms_norm from real files, in two processes that share an empty cache.

Each must launch one kernel and agree with PyTorch, and the second must compile nothing.
"""

import argparse
import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file, save_file

from kilnbench import BUILD
from kilnbench.cases import CASES
from kilnbench.checking import WrongResultError, check
from kilnbench.measuring import random_input

ROWS, WIDTH = 512, 4096
CASE = CASES["add_rms_norm"]


def _run(options: argparse.Namespace, folder: Path, arguments: list[str], compiled: int) -> None:
    command = [str(options.kiln.resolve()), "run", "program.kiln", "--json", *arguments]
    command += ["--device", options.device]
    environment = os.environ | {"KILN_CACHE_DIR": str(folder / "cache")}
    done = subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.PIPE, check=True)
    summary = json.loads(done.stdout)
    expected = {
        "device": options.device,
        "kernels": 1,
        "compiled": compiled,
        "cache_hits": 1 - compiled,
    }
    reported = {key: summary[key] for key in expected}
    print(f"kiln run {' '.join(arguments)}: {reported}", flush=True)
    if reported != expected:
        raise WrongResultError(f"the command should have reported {expected}")


def _check(options: argparse.Namespace, folder: Path) -> None:
    program = CASE.program.with_shapes([(ROWS, WIDTH), (ROWS, WIDTH), (WIDTH,)])
    (folder / "program.kiln").write_text(program.text(named_axis=-2), encoding="utf-8")
    torch.manual_seed(0)
    x, res, w = (random_input(p, "dense", torch.device("cpu")) for p in program.parameters)

    save_file({"x": x, "res": res, "w": w}, folder / "in.safetensors")
    _run(options, folder, ["--inputs", "in.safetensors", "-o", "out.safetensors"], compiled=1)
    results = [tensor for _, tensor in sorted(load_file(folder / "out.safetensors").items())]
    check(CASE, [x, res, w], results)

    # NumPy has no bf16, so these files hold the same values as f32.
    for name, tensor in {"x": x, "res": res, "w": w}.items():
        np.save(folder / f"{name}.npy", tensor.float().numpy())
    arguments = ["x=x.npy", "res=res.npy", "w=w.npy", "-o", "h.npy", "-o", "y.npy"]
    _run(options, folder, arguments, compiled=0)
    for name, first in zip(("h.npy", "y.npy"), results, strict=True):
        if not np.array_equal(np.load(folder / name), first.float().numpy()):
            raise WrongResultError(f"{name} differs from the first run's result")


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/check_command", description=__doc__)
    parser.add_argument("--device", default="cuda:0", help="default: cuda:0")
    parser.add_argument("--kiln", type=Path, default=BUILD / "bin" / "kiln", metavar="COMMAND")
    options = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as folder:
            _check(options, Path(folder))
    except (WrongResultError, subprocess.CalledProcessError, OSError) as error:
        print(f"FAILED: {error}")
        return 1
    print("ok: both runs agree with PyTorch, and the second compiled nothing")
    return 0
