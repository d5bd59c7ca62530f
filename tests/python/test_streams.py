import subprocess
import sys
from pathlib import Path


def test_the_order_of_streams_over_the_drivers_double(build, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(build / "tests/cuda/double"), prepend=":")
    script = Path(__file__).with_name("streams_over_double.py")
    subprocess.run([sys.executable, "-B", script], check=True, timeout=120)
