"""The cache on disk as users meet it: through the command, and from many processes."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import scaling


def entries(folder=None):
    return sorted(Path(folder or os.environ["KILN_CACHE_DIR"]).glob("v1/[0-9a-f]*"))


def test_stats_verify_prune_and_clear(kiln, run):
    cache = Path(os.environ["KILN_CACHE_DIR"])
    assert kiln.json("cache", "stats")["entries"] == 0
    assert kiln.json("cache", "clear")["removed"]["entries"] == 0
    assert not any(cache.iterdir())
    assert [run(factor).finish() for factor in (2, 3, 4, 5, 2)] == [1, 1, 1, 1, 0]
    (cache / "tuning").mkdir()
    (cache / "tuning/a.json").write_text("{}")
    stats = kiln.json("cache", "stats")
    assert (stats["entries"], stats["limit"], stats["tuning"]["results"]) == (4, 4 << 30, 1)
    assert stats["bytes"] == sum(-(-file.stat().st_size // 4096) * 4096 for file in entries())
    assert kiln.json("cache", "verify")["sound"] == 4

    oldest = min(entries(), key=lambda file: file.stat().st_mtime_ns)
    oldest.write_bytes(b"rubbish")
    assert f"{oldest}: the entry is damaged" in kiln("cache", "verify", status=1).stdout
    assert kiln.json("cache", "prune")["removed"]["entries"] == 1
    kiln("cache", "verify")

    assert kiln.json("cache", "prune", "--size", str(stats["bytes"] // 4))["entries"] == 1
    assert run(2).finish() == 0
    assert "1 kept in" in kiln("cache", "clear").stdout
    assert [file for file in cache.rglob("*") if file.is_file()] == [cache / "tuning/a.json"]


def test_a_bad_size_deletes_nothing(kiln, run, monkeypatch):
    run(2).finish()
    assert "--size" in kiln.error("cache", "prune", "--size", "lots", status=2)
    kiln.error("cache", "clear", "--size", "1M", status=2)
    assert "stats" in kiln.error("cache", "tidy", status=2)
    assert "stats, verify, prune or clear" in kiln.error("cache", status=2)
    monkeypatch.setenv("KILN_CACHE_SIZE", "lots")
    assert "KILN_CACHE_SIZE" in kiln.error("cache", "prune")
    assert len(entries()) == 1


def test_a_seed_serves_a_process_that_may_not_compile(kiln, run, monkeypatch):
    run(2, KILN_CACHE_DIR="seed").finish()
    monkeypatch.setenv("KILN_CACHE_SEEDS", "seed")
    assert run(2, KILN_NO_COMPILE="1").finish() == 0
    assert kiln.json("cache", "clear")["seeds"][0]["entries"] == 1
    assert len(entries("seed")) == 1


def test_16_processes_finish_though_one_is_killed_and_one_stopped_mid_compile(kiln, run, held):
    killed, stopped = (run(2, "emu:sm_80", **held.env) for _ in range(2))
    held.wait_for(2)
    killed.process.kill()
    stopped.process.send_signal(signal.SIGSTOP)
    held.release()
    # Most are on the CPU, whose compiles are cheap.
    others = [run(2, "emu:sm_80" if number < 3 else "cpu", **held.env) for number in range(14)]
    assert sum(other.finish() for other in others) >= 2
    stopped.process.send_signal(signal.SIGCONT)
    assert stopped.finish() == 1
    assert kiln.json("cache", "verify")["sound"] == 2
    assert sorted(Path(os.environ["KILN_CACHE_DIR"]).glob("v1/*")) == entries()


@pytest.fixture
def small_disk(processes):
    """A file system of 64 KiB, in a namespace that ends with the test."""
    Path("disk").mkdir()
    script = "unshare -rm sh -c 'mount -t tmpfs -o size=64k tmpfs disk && echo $$ && read -r _'"
    holder = processes.start(["sh", "-c", f"exec {script}"], stdin=subprocess.PIPE)
    with holder.stdin:
        if not (pid := holder.stdout.readline().strip()):
            pytest.skip("skipped: this user may not mount a tmpfs in a namespace")
        yield Path(f"/proc/{pid}/cwd/disk")


def test_a_full_disk_needs_no_clean_up(kiln, run, program, small_disk, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_DIR", str(small_disk / "cache"))
    assert [run(factor).finish() for factor in range(2, 8)] == [1] * 6
    words = ["compile", program(scaling(2)), "--target", "cpu", "-o", small_disk / "p.kpack"]
    kiln(*words)
    bundle = (small_disk / "p.kpack").read_bytes()
    filler = small_disk / "filler"
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(64 << 10))
    files = sorted(small_disk.rglob("*"))

    crowded = run(8)
    assert crowded.finish() == 1
    assert crowded.log.count("\n") == crowded.log.count("No space left") == 1
    assert "No space left" in kiln.error(*words)
    assert (small_disk / "p.kpack").read_bytes() == bundle
    assert sorted(small_disk.rglob("*")) == files

    # Entries that have gone unused make way, those used longest ago first.
    for entry in entries():
        os.utime(entry, (0, entry.stat().st_mtime - 7200))
    assert [run(factor).finish() for factor in (2, 8, 8, 2, 7)] == [0, 1, 0, 0, 0]
    assert filler in small_disk.iterdir()
    kiln("cache", "verify")


def test_200_kills_at_random_moments(kiln, run, monkeypatch):
    monkeypatch.setenv("KILN_CACHE_SIZE", "32K")
    draw = random.Random(1)
    durations = []
    for factor in range(100, 103):
        start = time.monotonic()
        run(factor).finish()
        durations.append(time.monotonic() - start)
    for _ in range(200):
        victim = run(draw.randrange(2, 20))
        time.sleep(draw.uniform(0, 1.1 * min(durations)))
        victim.process.kill()
        victim.process.communicate()
        if victim.output.exists():
            victim.check_output()
    kiln("cache", "verify")
    for factor in range(2, 20):
        survivor = run(factor)
        survivor.finish()
        assert survivor.log == ""
    assert kiln.json("cache", "stats")["bytes"] <= 32 << 10
