"""Includes run one way, and the public headers stand alone."""

import re
import subprocess

import pytest

MAY_INCLUDE = {
    "base": set(),
    "ir": {"base"},
    "ops": {"base", "ir"},
    "codegen": {"base", "ir"},
    "cache": {"base"},
    "runtime": {"base"},
    "jit": {"base", "ir", "ops", "codegen", "cache", "runtime"},
    "tools": {"base", "ir", "ops", "codegen", "cache", "runtime", "jit"},
    "examples": set(),
}
FOLDERS = {*MAY_INCLUDE, "tests", "bench"}
C_HEADERS = {"stdbool.h", "stddef.h", "stdint.h"}


def includes(folder):
    found = [
        (file, name)
        for file in sorted(folder.rglob("*"))
        if file.suffix in {".c", ".h", ".cpp", ".hpp"}
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE)
    ]
    assert found
    return found


@pytest.mark.parametrize("component", MAY_INCLUDE)
def test_includes_run_one_way(root, component):
    forbidden = FOLDERS - MAY_INCLUDE[component] - {component}
    for file, name in includes(root / component):
        assert ".." not in name, f"{file} should name {name} from the root"
        assert name.split("/")[0] not in forbidden, f"{file} includes {name}"


def test_the_python_extension_builds_against_the_public_headers(root):
    self_contained = {"ops/text_session.hpp", "runtime/dlpack_abi.hpp"}
    for file, name in includes(root / "python"):
        assert name.split("/")[0] not in FOLDERS or name in self_contained, file


def test_the_code_generator_touches_no_disk_or_driver(root):
    impure = {"base/files.hpp", "base/library.hpp", "filesystem", "fstream", "dlfcn.h", "unistd.h"}
    assert [(file, name) for file, name in includes(root / "codegen") if name in impure] == []


def test_public_headers_include_only_each_other_and_the_standard_library(root):
    for file, name in includes(root / "include"):
        standard = re.fullmatch(r"[a-z_]+", name) or name in C_HEADERS
        assert standard or (root / "include" / name).is_file(), f"{file} includes {name}"


@pytest.mark.parametrize(
    ("pattern", "language"), [("*.h*", ["-xc++", "-std=c++20"]), ("*.h", ["-xc", "-std=c99"])]
)
def test_each_public_header_compiles_alone(root, cxx, pattern, language):
    headers = sorted((root / "include").rglob(pattern))
    assert headers
    for header in headers:
        flags = [*language, "-fsyntax-only", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
        source = f'#include "{header}"\nint main(void) {{ return 0; }}\n'
        subprocess.run([cxx, *flags, f"-I{root}/include", "-"], input=source, text=True, check=True)
