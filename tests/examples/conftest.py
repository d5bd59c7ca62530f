import subprocess

import pytest


@pytest.fixture
def example(kiln, build, monkeypatch):
    """Runs an example program on the CPU, in the test's folder."""
    monkeypatch.setenv("KILN_DEVICE", "cpu")

    def run(name, *words, status=0):
        result = subprocess.run([build / "bin" / name, *words], capture_output=True, timeout=300)
        assert result.returncode == status, result.stderr
        return result.stdout, result.stderr.decode()

    return run
