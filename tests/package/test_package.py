"""What is installed and packaged from this build, used from outside the checkout.

tools/check_packages has the routes that build the library again.
"""

import os
import re
import shlex
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.usefixtures("unsanitized")

ALL_RIGHT = "480 of 480 are right\n"
LIBRARIES = ["libkiln.so", "libkiln_llvm.so"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def files_under(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if not path.is_dir()}


def symbols(library, which):
    return run("nm", "--dynamic", "--format=just-symbols", which, library).split()


def exports(library):
    """Each symbol's name, and its version. GNU ld also lists the versions themselves."""
    found = [symbol.partition("@@") for symbol in symbols(library, "--defined-only")]
    return {name: version for name, _, version in found if not name.startswith("KILN_")}


@pytest.fixture(scope="module")
def prefix(build, tmp_path_factory):
    """An installation that has since been moved."""
    first = tmp_path_factory.mktemp("installed") / "first"
    run("cmake", "--install", build, "--prefix", first)
    return first.rename(first.with_name("moved here"))


@pytest.fixture(scope="module")
def lib(prefix):
    return next(prefix.rglob("libkiln.so")).parent


@pytest.fixture(scope="module")
def packages(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", build / "CPackConfig.cmake", "-B", folder)
    return folder


@pytest.fixture(scope="module")
def unpacked(packages):
    [tarball] = packages.glob("kiln-*.tar.gz")
    with tarfile.open(tarball) as archive:
        [top] = {Path(name).parts[0] for name in archive.getnames()}
    run("tar", "-xf", tarball, "-C", packages)
    return packages / top


@pytest.fixture
def consumers(kiln, root):
    return Path(shutil.copytree(root / "tests/package/consumers", "consumers"))


def check_command(binary, root):
    program = root / "examples/add_rms_norm.kiln"
    run(binary, "run", program, "--random", "--dim", "N=2", "eps=1e-6", "--check", "--device=cpu")


@pytest.mark.parametrize("language", ["c", "cpp"])
def test_find_package(prefix, consumers, cxx, language):
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={cxx}"]
    run("cmake", "-S", consumers / language, "-B", "out", *options)
    run("cmake", "--build", "out")
    assert run("out/consumer") == ALL_RIGHT


@pytest.mark.parametrize(
    ("source", "dialect"),
    [("c/main.c", ["-xc", "-std=c99"]), ("cpp/main.cpp", ["-std=c++20"])],
    ids=["c", "cpp"],
)
def test_pkg_config_from_the_tarball(unpacked, consumers, cxx, source, dialect):
    [description] = unpacked.rglob("kiln.pc")
    environment = os.environ | {"PKG_CONFIG_PATH": str(description.parent)}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "kiln", env=environment))
    folder = run("pkg-config", "--variable=libdir", "kiln", env=environment).strip()
    run(cxx, *dialect, "-Wall", "-Wpedantic", consumers / source, *flags, f"-Wl,-rpath,{folder}")
    assert run("./a.out") == ALL_RIGHT


def test_the_installed_command_finds_the_cpu_back_end(kiln, prefix, root):
    check_command(prefix / "bin/kiln", root)


def test_nothing_installed_names_the_checkout_or_the_first_prefix(prefix, lib, root, build):
    texts = [file.read_text() for file in lib.rglob("*") if file.suffix in {".cmake", ".pc"}]
    assert len(texts) >= 4
    binaries = [prefix / "bin/kiln", *(lib / name for name in LIBRARIES)]
    for text in texts + [run("readelf", "--dynamic", binary) for binary in binaries]:
        for place in (root, build, prefix.with_name("first")):
            assert str(place) not in text


def test_every_public_header_is_installed(prefix, root):
    assert files_under(prefix / "include") == files_under(root / "include")


def test_the_packages_hold_what_is_installed(kiln, prefix, packages, unpacked, root):
    assert files_under(unpacked) == files_under(prefix)
    if not shutil.which("dpkg-shlibdeps"):
        pytest.skip("skipped: a .deb needs dpkg-dev")
    [deb] = packages.glob("kiln_*.deb")
    run("dpkg-deb", "--extract", deb, "root")
    assert files_under(Path("root/usr")) == files_under(prefix)
    depends = run("dpkg-deb", "--field", deb, "Depends")
    assert "libsodium" in depends
    assert not re.search("fmt|spdlog|llvm|boost|cuda|hip", depends)
    check_command("root/usr/bin/kiln", root)


def test_the_library_is_under_6_mb_without_the_cpu_back_end(build, unpacked):
    if "CMAKE_BUILD_TYPE:STRING=Release" not in (build / "CMakeCache.txt").read_text():
        pytest.skip("skipped: the limit is for a Release build")
    assert next(unpacked.rglob("libkiln.so")).stat().st_size < 6_000_000


@pytest.mark.parametrize("name", LIBRARIES)
def test_only_its_own_symbols_are_exported(lib, name):
    exported = run("c++filt", "--no-params", *exports(lib / name)).splitlines()
    own = re.compile(r"kiln_\w+$|((typeinfo|typeinfo name|vtable) for )?kiln::")
    assert exported
    assert [symbol for symbol in exported if not own.match(symbol)] == []
    assert [symbol for symbol in exported if re.match("kiln::(ir|codegen|runtime)::", symbol)] == []


@pytest.mark.parametrize("name", LIBRARIES)
def test_a_hosts_own_libraries_can_answer_none_of_its_calls(lib, name):
    """Of C++, it takes only the standard library from the process, by versioned names."""
    wanted = symbols(lib / name, "--undefined-only")
    assert [
        s for s in wanted if re.match("_Z|LLVM", s) and not re.search("@(GLIBCXX|CXXABI)", s)
    ] == []
    assert not re.search("fmt|spdlog|LLVM|boost", run("readelf", "--dynamic", lib / name))


def test_each_function_of_the_c_api_is_exported(lib, root):
    header = (root / "include/kiln/kiln.h").read_text()
    declared = set(re.findall(r"^KILN_API [^(]*?(\w+)\(", header, re.MULTILINE))
    exported = exports(lib / "libkiln.so")
    assert declared == {name for name, version in exported.items() if version == "KILN_0"}


def test_only_a_cpp_program_is_tied_to_the_minor_release(kiln, lib):
    major, minor, _ = kiln("--version").stdout.split()[1].split(".")
    for name, version in exports(lib / "libkiln.so").items():
        assert version == (f"KILN_CXX_{major}.{minor}" if name.startswith("_Z") else "KILN_0")
