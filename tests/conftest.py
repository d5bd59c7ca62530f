"""What the tests in Python share: the built command, run as a user would in an empty folder."""

import json
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("KILN_TEST_BUILD", ROOT / "build"))
SANITIZERS = os.environ.get("KILN_TEST_SANITIZE", "")


class Kiln:
    binary = BUILD / "bin/kiln"

    def __call__(self, *words, status=0, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        result = subprocess.run([self.binary, *words], errors="replace", timeout=300, **options)
        assert status is None or result.returncode == status, result.stderr
        return result

    def json(self, *words):
        report = json.loads(self(*words, "--json").stdout)
        assert isinstance(report, dict)
        return report

    def error(self, *words, status=1):
        """The message of a command that must fail, and print nothing on standard output."""
        result = self(*words, status=status)
        assert result.stdout == ""
        assert result.stderr.strip()
        return result.stderr


@pytest.fixture
def kiln(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("KILN_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("KILN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
    return Kiln()


@pytest.fixture
def program(tmp_path):
    """Saves program text in the test's folder, and gives the file's name."""

    def save(text, name="p.kiln"):
        (tmp_path / name).write_text(text)
        return name

    return save


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def build():
    return BUILD


@pytest.fixture(scope="session")
def unsanitized():
    """For a test of how much memory is used, or of what is shipped."""
    if SANITIZERS:
        pytest.skip("skipped: sanitizers change the use of memory, and what the library needs")


@pytest.fixture(scope="session")
def cxx():
    return os.environ.get("KILN_TEST_CXX", "c++")
