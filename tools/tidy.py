"""Runs clang-tidy on the named files, cheaply: `tidy.py BUILD_FOLDER FILE...`.

clang-tidy spends most of its time in library headers, so as many folders as will compile together
are checked as one translation unit. A source that passed is remembered by its contents and its
headers', in the user's cache folder, and is not checked again.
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
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / ".clang-tidy"
CLANG_TIDY = "clang-tidy-19"
MOST_IN_A_BATCH = 64
MEANINGFUL_FLAGS = ("-D", "-I", "-isystem", "-std=", "-fopenmp")
INCLUDE = re.compile(r'^\s*#\s*include\s+["<]([^">]+)[">]', re.MULTILINE)
DIAGNOSTIC = re.compile(r"^(/[^:\n]+):\d+:\d+: (?:fatal )?(?:error|note): ", re.MULTILINE)
# Namespaces are not indented, so their declarations are the lines that start with a word.
DECLARATION = re.compile(
    r"^(?!namespace|template|using namespace)(?=\w)"
    r"(?:[^(={;\n]*?[ *&])??(\w+)(?:\(|\[|;| ?[={]| :| final)",
    re.MULTILINE,
)

Flags = dict[Path, tuple[str, ...]]


def read_flags(build: Path) -> Flags:
    """The flags of each source that change what it means."""
    flags: Flags = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"].replace(" -isystem ", " -isystem"))
        kept = tuple(word for word in words if word.startswith(MEANINGFUL_FLAGS))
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

    def __init__(self, files: set[Path], flags: Flags) -> None:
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


@functools.cache
def openmp_flags() -> list[str]:
    """Lets clang read GCC's omp.h. Debian's package of clang's own removes every other version."""
    folder = subprocess.check_output(["g++", "-print-file-name=include"], text=True).strip()
    return [f"-idirafter{folder}", "-D__malloc__(deallocator)=__malloc__"]


def run_tidy(
    sources: list[Path], flags: Flags, reported: set[Path]
) -> subprocess.CompletedProcess[str]:
    pattern = "|".join(re.escape(str(file.relative_to(ROOT))) for file in sorted(reported))
    options = [f"--config-file={CONFIG}", f"--header-filter=^{re.escape(str(ROOT))}/({pattern})$"]
    merged = dict.fromkeys(flag for source in sources for flag in flags[source])
    with tempfile.NamedTemporaryFile("w", suffix=sources[0].suffix) as unit:
        unit.writelines(f'#include "{source}"  // NOLINT\n' for source in sources)
        unit.flush()
        command = [CLANG_TIDY, "--quiet", *options, unit.name, "--", *merged, *openmp_flags(), "-w"]
        return subprocess.run(command, capture_output=True, text=True, check=False)


@functools.cache
def declared_names(file: Path) -> set[str]:
    return set(DECLARATION.findall(file.read_text())) - {"TEST_CASE", "TEST_SUITE", "static_assert"}


@dataclass
class Names:
    """Roughly, what some sources declare outside functions and classes."""

    private: set[str]
    in_headers: set[str]

    @classmethod
    def of(cls, sources: list[Path]) -> "Names":
        headers = set().union(*map(closure, sources)).difference(sources)
        in_headers = set().union(*map(declared_names, headers))
        return cls(set().union(*map(declared_names, sources)) - in_headers, in_headers)

    def clash(self, other: "Names") -> bool:
        return bool(
            self.private & (other.private | other.in_headers) or other.private & self.in_headers
        )


def by_folder(sources: Iterable[Path]) -> list[list[Path]]:
    """The sources of a folder compile together, as in the Release build, but each program apart."""
    folders = defaultdict(list)
    for source in sources:
        unit = source if "main" in declared_names(source) else source.parent
        folders[unit, source.suffix].append(source)
    return list(folders.values())


def pack(sources: list[Path]) -> list[list[Path]]:
    """Few batches of whole folders, keeping apart those that give one name to different things."""
    batches: list[list[Path]] = []
    for folder in by_folder(sources):
        names = Names.of(folder)
        for batch in batches:
            if (
                len(batch) + len(folder) <= MOST_IN_A_BATCH
                and kind(batch[0]) == kind(folder[0])
                and not names.clash(Names.of(batch))
            ):
                batch.extend(folder)
                break
        else:
            batches.append(folder)
    return sorted(batches, key=len, reverse=True)


def kind(source: Path) -> tuple[str, bool]:
    """Tests are kept apart, for their using-directives would reach the files after them."""
    return source.suffix, source.is_relative_to(ROOT / "tests")


def check(sources: list[Path], files: set[Path], flags: Flags, passed: PassedSources) -> bool:
    """Prints the findings in `files`, and says whether there were none."""
    reached = files & set().union(*map(closure, sources))
    result = run_tidy(sources, flags, reached)
    folders = by_folder(sources)
    if "[clang-diagnostic-error]" in result.stdout and len(folders) > 1:
        # A clash that `pack` did not foresee, or a real error.
        middle = len(folders) // 2
        halves = [list(chain(*folders[:middle])), list(chain(*folders[middle:]))]
        results = [check(half, files, flags, passed) for half in halves]
        return all(results)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
    blamed = {Path(file) for file in DIAGNOSTIC.findall(result.stdout)}
    for source in sources:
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
        results = list(pool.map(lambda batch: check(batch, files, flags, passed), pack(waiting)))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
