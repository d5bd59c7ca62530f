"""Lists what a build offers its users, a line for each thing that one of them can depend on.

Run at a release, it adds those lines to released/. Nothing is ever taken out of there.
"""

import inspect
import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from http.client import HTTPConnection
from itertools import product
from pathlib import Path
from typing import get_args, is_typeddict

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KILN_TEST_BUILD", ROOT / "build")).resolve()
RELEASED = Path(__file__).with_name("released")
COMMAND = BUILD / "bin/kiln"

STANDARD_TYPES = {
    r"\[abi:cxx11\]|__cxx11::": "",
    r"std::basic_string<char, std::char_traits<char>, std::allocator<char> >": "std::string",
    r"std::basic_string_view<char, std::char_traits<char> >": "std::string_view",
    r", std::(allocator|char_traits)<[\w:]+> |, 18446744073709551615ul|kiln::| (?=>)": "",
}
REPORTS = [
    "run p.kiln --random --dim N=2 --check -o y.npy",
    "emit p.kiln --stage plan",
    "emit p.kiln --stage source",
    "compile p.kiln --target cpu --dim N=2 -o p.kpack",
    "inspect p.kpack",
    "tune p.kiln --dim N=2 --candidates 2",
    "bench p.kiln --dim N=2",
    "profile p.kiln --dim N=2",
    "devices",
    "cache stats",
    "cache verify",
    "cache prune",
    "cache clear",
]
PATHS = "/health /metrics /v1/compile /v1/kernels /v1/run /v1/tensors /v1/tensors/w"


def output(*command: object, folder: str | None = None) -> str:
    return subprocess.check_output([*map(str, command)], text=True, cwd=folder)


def c() -> Iterator[str]:
    """Functions with their types, constants with their values, and fields with their places."""
    header = (ROOT / "include/kiln/kiln.h").read_text()
    header = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    yield from re.findall(r"^#define (KILN_\w+ \S+)$", header, re.MULTILINE)
    header = " ".join(header.split())
    for declaration in re.findall(r"KILN_API (.*?);", header):
        yield re.sub(r" \w+(?=[,)])", "", declaration)
    yield from re.findall(r"KILN_\w+ = \w+|typedef [\w ]+;", header)
    for name, fields in re.findall(r"struct (\w+) \{(.*?); \}", header):
        for place, field in enumerate(fields.split(";")):
            yield f"{name} field {place}:{field}"


def cpp() -> Iterator[str]:
    """The exported functions. released/names.cpp holds what has no symbol."""
    table = output("nm", "--dynamic", "--demangle", BUILD / "lib/libkiln.so")
    for symbol in re.findall(r" T (kiln::[^@\n]+)", table):
        if not re.search("detail::|TextSession|::State::|::literal", symbol):
            for long, short in STANDARD_TYPES.items():
                symbol = re.sub(long, short, symbol)
            yield symbol


def parameters(function: object) -> Iterator[str]:
    # The extension's functions describe themselves only as text, with "arg" for what has no name.
    for signature, *_ in getattr(function, "__nb_signature__", ()):
        yield from (f"{name}=" for name in re.findall(r"(?:\(|, )(?!arg\d*:)(\w+):", signature))
    if not inspect.isfunction(function):
        return
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind == parameter.KEYWORD_ONLY:
            yield f"{parameter.name}="
        elif parameter.kind == parameter.POSITIONAL_OR_KEYWORD and parameter.name != "self":
            yield f"{place}: {parameter.name}"
        for options in filter(is_typeddict, get_args(parameter.annotation)):
            yield from (f"{name}=" for name in options.__annotations__)


def python() -> Iterator[str]:
    """The package's names and parameters."""
    sys.path.insert(0, str(BUILD / "python"))
    import kiln

    found = {name: getattr(kiln, name) for name in kiln.__all__}
    for name, owner in [*found.items()]:
        if inspect.isclass(owner) or owner is kiln.ops:
            inherited = dir(BaseException) if owner is kiln.Error else []
            members = [each for each in dir(owner) if each[0] != "_" and each not in inherited]
            found |= {f"{name}.{each}": getattr(owner, each) for each in members}
    for name, value in found.items():
        yield name
        yield from (f"{name}({parameter})" for parameter in parameters(value))


def text() -> Iterator[str]:
    """Operations, with each parameter's names and place, and whether it may be left out.

    The primitives are among them, since a record of usage holds its programs in those.
    """
    for name, *listed in map(str.split, output(BUILD / "bin/operation_table").splitlines()):
        yield name
        for place, parameter in enumerate(listed):
            names = parameter.rstrip("?.")
            yield from (f"{name}({place}: {each})" for each in names.split("|"))
            if "?" in parameter:
                yield f"{name}({place}) may be left out"
            if "..." in parameter:
                yield f"{name}({place}) takes several"


def options() -> Iterator[str]:
    """Those of `set_option`, each of which is an environment variable too."""
    script = (
        f"import sys; sys.path.insert(0, '{BUILD}/python'); import kiln; kiln.set_option('', '')"
    )
    refusal = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    yield from refusal.stderr.partition("the options are ")[2].strip().split(", ")


def keys(value: object, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(item, f"{path}.{key}")


def command() -> Iterator[str]:
    """Each subcommand's flags, and the keys of its JSON."""
    for name in sorted({"serve", *(report.split()[0] for report in REPORTS)}):
        for flags in re.findall(
            r"^ +((?:-\w, *)?-[-\w]+)", output(COMMAND, name, "--help"), re.MULTILINE
        ):
            yield from (f"{name} {flag.strip()}" for flag in flags.split(","))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "p.kiln").write_text("def f(x: f32[N, 64], w: f32[64, 64]): return x @ w")
        for words in map(str.split, REPORTS):
            settings = ["KILN_DEVICE=cpu", f"KILN_CACHE_DIR={folder}/cache"]
            report = json.loads(output("env", *settings, COMMAND, *words, "--json", folder=folder))
            report.pop("unavailable", None)  # It is empty on a machine that has everything.
            yield from keys(report, " ".join(words[: 2 if words[0] == "cache" else 1]) + " JSON")


def service() -> Iterator[str]:
    """The routes that answer, and the metrics' names."""
    serve = [str(COMMAND), "serve", "--port", "0", "--device", "cpu", "--json"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE) as server:
        try:
            port = int(json.loads(server.stdout.readline())["url"].rpartition(":")[2])
            for method, path in product(["GET", "PUT", "POST", "DELETE"], PATHS.split()):
                link = HTTPConnection("127.0.0.1", port, timeout=60)
                link.request(method, path)
                reply = link.getresponse()
                body = reply.read().decode(errors="replace")
                link.close()
                if reply.status != 405 and "there is no route" not in body:
                    yield f"{method} {path}"
                yield from re.findall(r"^# TYPE (.+)$", body, re.MULTILINE)
        finally:
            server.terminate()


SURFACES = {lister.__name__: lister for lister in (c, cpp, python, text, options, command, service)}


def released(name: str) -> set[str]:
    return set((RELEASED / f"{name}.txt").read_text().splitlines())


if __name__ == "__main__":
    for name, lister in SURFACES.items():
        file = RELEASED / f"{name}.txt"
        file.touch()
        file.write_text("".join(f"{line}\n" for line in sorted({*released(name), *lister()})))
