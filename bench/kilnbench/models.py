"""Times the examples' GPT-2 small and ResNet-18 in bf16, with seeded weights, beside PyTorch.

Each of Kiln's cases runs in a new process, from an empty cache. Exits with 1 if one failed, or if
its error against f32 is over 1.5 times PyTorch's. Being slow is only reported. The row `padded` is
torch.compile with GPT-2's vocabulary padded as Kiln's example pads it.
"""

import argparse
import json
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from kilnbench import BUILD

CASES = ("gpt2/1x128", "gpt2/8x1024", "decode/128x128", "resnet18/1x224", "resnet18/64x224")
TINY_CASES = ("gpt2/2x16", "decode/8x8", "resnet18/2x32")


@dataclass(frozen=True)
class Timing:
    us: float  # Of one call, or of one token.
    first_s: float
    peak_bytes: int | None

    def __str__(self) -> str:
        peak = "" if self.peak_bytes is None else f", peak {self.peak_bytes / 2**20:.0f} MiB"
        return f"{self.us:9.1f} us, first result after {self.first_s:.2f} s{peak}"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench/models", description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help=f"by default {' '.join(CASES)}")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--quick", action="store_true", help="time Kiln alone")
    mode("--errors", action="store_true", help="compare with PyTorch's results, but not its times")
    mode("--eager", action="store_true", help="leave torch.compile out, which saves minutes")
    add("--tiny", action="store_true", help="small models and cases, to try it on a CPU")
    add("--device", default="cuda:0", help="cuda:N (default: cuda:0) or cpu")
    add("--cache", type=Path, metavar="FOLDER", help="Kiln's cache, in place of an empty one")
    add("--runner", type=Path, default=BUILD / "bin" / "kiln_models", metavar="FILE")
    return parser


def _time_kiln(case: str, options: argparse.Namespace, folder: Path) -> Timing:
    """The first result's time includes converting the weights, and the compiles for that."""
    command = [options.runner, case, *["--tiny"] * options.tiny]
    if not options.quick:
        command += ["--save", folder]
    cache = options.cache or folder / "cache"
    environment = os.environ | {"KILN_DEVICE": options.device, "KILN_CACHE_DIR": str(cache)}
    report = json.loads(subprocess.check_output(command, env=environment))
    timing = Timing(report["us"], report["first_s"] + report["converting_s"], report["peak_bytes"])
    counts = f"{report['kernels']} kernels, {report['compiled']} compiled"
    print(f"{case:16} {'kiln':8}{timing}; {counts}", flush=True)
    return timing


def _compare(case: str, kiln: Timing, options: argparse.Namespace, folder: Path) -> bool:
    # PyTorch takes seconds to import.
    from kilnbench.model_peers import PaddedScoring, load_peer, time_peer

    peer = load_peer(case, folder, options.device)
    is_right, verdict = peer.judge()
    print(f"{case:16} {verdict}{'' if is_right else ': WRONG'}", flush=True)
    if options.errors:
        return is_right
    rivals = {"eager": peer} if options.eager else {"eager": peer, "compile": peer}
    if case.startswith("gpt2/") and not options.eager:
        rivals["padded"] = PaddedScoring(folder, options.device)
    for name, rival in rivals.items():
        timing = time_peer(rival, compiles=name != "eager")
        print(f"{case:16} {name:8}{timing}; Kiln is {timing.us / kiln.us:.2f}x", flush=True)
    return is_right


def main() -> int:
    parser = _parser()
    options = parser.parse_intermixed_args()
    if not options.runner.is_file():
        parser.error(f"{options.runner} does not exist; build kiln_models, or give --runner")
    is_right = True
    for case in options.cases or (TINY_CASES if options.tiny else CASES):
        with tempfile.TemporaryDirectory() as folder:
            try:
                kiln = _time_kiln(case, options, Path(folder))
            except subprocess.CalledProcessError:
                print(f"{case:16} failed", flush=True)
                is_right = False
                continue
            is_right &= options.quick or _compare(case, kiln, options, Path(folder))
    return int(not is_right)
