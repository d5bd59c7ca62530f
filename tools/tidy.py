"""Runs clang-tidy on the named files, cheaply: `tidy.py BUILD_FOLDER FILE...`.

clang-tidy spends most of its time in library headers, so sources with the same flags are checked
as one translation unit. A source that passed is remembered by its contents and its headers', in
the user's cache folder, and is not checked again.
"""

import contextlib
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
CLANG_TIDY = "clang-tidy-19"
MOST_IN_A_BATCH = 48
INCLUDE = re.compile(r'^\s*#\s*include\s+["<]([^">]+)[">]', re.MULTILINE)
DIAGNOSTIC = re.compile(r"^(/[^:\n]+):\d+:\d+: (?:fatal )?(error|note): ", re.MULTILINE)


@dataclass(frozen=True)
class Batch:
    flags: tuple[str, ...]
    sources: tuple[Path, ...]


def read_flags(build: Path) -> dict[Path, tuple[str, ...]]:
    """The flags of each source that change what it means."""
    flags: dict[Path, tuple[str, ...]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        kept = tuple(
            word
            for before, word in zip(["", *words], words, strict=False)
            if word.startswith(("-D", "-I", "-isystem", "-std=", "-fopenmp"))
            or before == "-isystem"
        )
        file = Path(entry["file"]).resolve()
        is_unity = file.parent.name == "Unity"
        flags |= dict.fromkeys(direct_includes(file) if is_unity else [file], kept)
    return flags


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    names = INCLUDE.findall(file.read_text())
    folders = (file.parent, ROOT, ROOT / "include")
    paths = (folder / name for name in names for folder in folders)
    return [path.resolve() for path in paths if path.is_file()]


def closure(source: Path) -> set[Path]:
    """The source and every file of the project that it includes."""
    found = {source}
    waiting = [source]
    while waiting:
        new = set(direct_includes(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def sources_covering(files: set[Path], known: list[Path]) -> list[Path]:
    """The sources among `files`, and enough others to reach each of its headers."""
    sources = [source for source in known if source in files]
    unreached = files.difference(*map(closure, sources))
    for source in known:
        if unreached & closure(source):
            sources.append(source)
            unreached -= closure(source)
    return sources


class PassedSources:
    """Remembers the sources that passed, wherever the checkout was."""

    def __init__(self, files: set[Path], flags: dict[Path, tuple[str, ...]]) -> None:
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        version = subprocess.check_output([CLANG_TIDY, "--version"])
        self._folder = Path(cache) / "kiln-lint"
        self._common = version + CONFIG.read_bytes() + Path(__file__).read_bytes()
        self._files = files
        self._flags = flags

    def __contains__(self, source: Path) -> bool:
        return self._marker(source).exists()

    def add(self, source: Path) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            self._marker(source).touch()

    @functools.cache  # noqa: B019 - one instance lives for the whole run
    def _marker(self, source: Path) -> Path:
        parts = [self._flags[source]]
        for file in sorted(closure(source)):
            parts.append((str(file), str(file in self._files), file.read_text()))
        text = json.dumps(parts).replace(str(ROOT), "")
        return self._folder / hashlib.sha256(self._common + text.encode()).hexdigest()


def run_tidy(batch: Batch, *options: str) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile("w", suffix=batch.sources[0].suffix) as unit:
        unit.writelines(f'#include "{source}"  // NOLINT\n' for source in batch.sources)
        unit.flush()
        command = [CLANG_TIDY, "--quiet", f"--config-file={CONFIG}", *options, unit.name]
        flags = [*batch.flags, "-w", "-ferror-limit=0"]
        return subprocess.run([*command, "--", *flags], capture_output=True, text=True, check=False)


def split_clashes(batch: Batch) -> list[Batch]:
    """Batches that each compile, for sources may use one private name for different things."""
    if len(batch.sources) == 1:
        return [batch]
    probe = run_tidy(batch, "--checks=-*,misc-static-assert", "--warnings-as-errors=-*")
    if probe.returncode == 0:
        return [batch]
    blamed = {Path(file) for file, kind in DIAGNOSTIC.findall(probe.stdout) if kind == "error"}
    moved = tuple(source for source in batch.sources[1:] if source in blamed)
    moved = moved or batch.sources[len(batch.sources) // 2 :]
    kept = tuple(source for source in batch.sources if source not in moved)
    return split_clashes(Batch(batch.flags, kept)) + split_clashes(Batch(batch.flags, moved))


def make_batches(sources: list[Path], flags: dict[Path, tuple[str, ...]]) -> list[Batch]:
    groups = defaultdict(list)
    for source in sources:
        groups[flags[source]].append(source)
    batches = []
    for shared, group in groups.items():
        count = -(-len(group) // MOST_IN_A_BATCH)
        # Dealing them out parts neighbours, which are the likeliest to clash.
        batches += [Batch(shared, tuple(group[start::count])) for start in range(count)]
    return sorted(batches, key=lambda batch: -len(batch.sources))


def check(batch: Batch, files: set[Path], passed: PassedSources) -> bool:
    """Prints the findings in `files`, and says whether there were none."""
    reached = files & set().union(*map(closure, batch.sources))
    pattern = "|".join(re.escape(str(file.relative_to(ROOT))) for file in sorted(reached))
    result = run_tidy(batch, f"--header-filter=^{re.escape(str(ROOT))}/({pattern})$")
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    blamed = {Path(file) for file, _ in DIAGNOSTIC.findall(result.stdout)}
    for source in batch.sources:
        if result.returncode == 0 or (blamed & reached and not blamed & closure(source)):
            passed.add(source)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    files = {Path(name).resolve() for name in sys.argv[2:]}
    flags = read_flags(build)
    known = sorted(source for source in flags if not source.is_relative_to(build))
    sources = sources_covering(files, known)
    passed = PassedSources(files, flags)
    waiting = [source for source in sources if source not in passed]
    print(f"{len(waiting)} of {len(sources)} sources have changed since they passed", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        parts = pool.map(split_clashes, make_batches(waiting, flags))
        batches = [batch for part in parts for batch in part]
        results = list(pool.map(lambda batch: check(batch, files, passed), batches))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
