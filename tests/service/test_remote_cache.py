"""The tier that a fleet shares. Each run is another machine, with an empty cache on disk."""

import itertools
import json
import signal
import socketserver
import threading
import time

import pytest
from harness import unused_port


@pytest.fixture
def machine(run):
    numbers = itertools.count()
    return lambda *words, **env: run(*words, KILN_CACHE_DIR=f"machine{next(numbers)}", **env)


def the_warning(run):
    (line,) = run.log.splitlines()
    assert line.startswith("kiln: warning: ")
    return line


def test_a_fleet_compiles_each_kernel_once(start_redis, machine, run):
    redis = start_redis()
    fleet = [machine(2, **redis.env) for _ in range(8)]
    assert sum(member.finish() for member in fleet) == 1
    assert [member.log for member in fleet] == [""] * 8
    (name,) = redis("KEYS", "*")
    assert int(redis("TTL", name)) > 86400
    assert machine(2, KILN_NO_COMPILE="1", **redis.env).finish() == 0
    assert "KILN_NO_COMPILE" in machine(3, KILN_NO_COMPILE="1", **redis.env).error()
    assert redis("KEYS", "*") == [name]
    assert run(2, KILN_CACHE_DIR="machine8", KILN_NO_COMPILE="1").finish() == 0


def test_a_slow_compile_keeps_its_claim_and_a_stopped_one_loses_it(start_redis, machine, held):
    env = {**start_redis().env, **held.env}
    first = machine(2, "emu:sm_80", **env)
    held.wait_for(1)
    waiting = [machine(2, "emu:sm_80", **env) for _ in range(2)]
    time.sleep(2.5)
    assert len(held.callers()) == 1
    first.process.send_signal(signal.SIGSTOP)
    held.release()
    assert sorted(member.finish() for member in waiting) == [0, 1]


def test_only_what_was_signed_for_this_kernel_is_run(start_redis, machine):
    redis = start_redis()
    machine(3, **redis.env).finish()
    (other,) = redis("KEYS", "*")
    machine(2, **redis.env).finish()
    (name,) = set(redis("KEYS", "*")) - {other}
    entry = redis("GET", name)
    flipped = entry[:-9] + bytes([entry[-9] ^ 1]) + entry[-8:]
    for wrong in [flipped, entry[: len(entry) // 2], b"x", redis("GET", other)]:
        redis("SET", name, wrong)
        victim = machine(2, **redis.env)
        assert victim.finish() == 1
        assert "signed" in the_warning(victim)
        assert redis("GET", name) == entry

    stranger = machine(2, **{**redis.env, "KILN_REMOTE_CACHE_KEY": "another fleet's secret"})
    assert stranger.finish() == 1
    keyless = machine(3, **{**redis.env, "KILN_REMOTE_CACHE_KEY": ""})
    assert keyless.finish() == 1
    assert "KILN_REMOTE_CACHE_KEY" in the_warning(keyless)


def test_a_password_and_a_database(start_redis, machine):
    redis = start_redis("--requirepass", "p@ss")

    def with_url(login, database):
        url = f"redis://{login}@127.0.0.1:{redis.port}/{database}"
        return machine(2, **{**redis.env, "KILN_REMOTE_CACHE": url})

    logins = [(":p%40ss", 1), ("default:p%40ss", 1), (":p%40ss", 2)]
    assert [with_url(*login).finish() for login in logins] == [1, 0, 1]
    refused = with_url(":hunter2", 1)
    assert refused.finish() == 1
    assert "WRONGPASS" in the_warning(refused)
    assert "hunter2" not in refused.log


def test_a_full_server_is_still_read(start_redis, machine):
    redis = start_redis()
    machine(2, **redis.env).finish()
    redis("CONFIG", "SET", "maxmemory", "1")
    assert machine(2, **redis.env).finish() == 0
    writer = machine(3, **redis.env)
    assert writer.finish() == 1
    assert "OOM" in the_warning(writer)


@pytest.fixture
def sluggard():
    """The port of a server that holds nothing, and answers each command within its timeout."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            while command := self.request.recv(1 << 20):
                time.sleep(0.5)
                self.request.sendall(b"$0\r\n\r\n" if b"GETRANGE" in command else b"+OK\r\n")

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server.server_address[1]
        server.shutdown()


@pytest.mark.parametrize("trouble", ["down", "stopped", "slow"])
def test_a_server_in_trouble_costs_one_warning(
    kiln, program, start_redis, sluggard, monkeypatch, trouble
):
    redis = start_redis()
    for name, value in redis.env.items():
        monkeypatch.setenv(name, value)
    redis.process.send_signal(signal.SIGSTOP)
    port = {"down": unused_port(), "stopped": redis.port, "slow": sluggard}[trouble]
    monkeypatch.setenv("KILN_REMOTE_CACHE", f"redis://127.0.0.1:{port}")
    parameters = ", ".join(f"x{size}: f32[{size}]" for size in range(2, 8))
    results = ", ".join(f"x{size} * {size}" for size in range(2, 8))
    file = program(f"def f({parameters}):\n    return {results}\n")
    done = kiln("run", file, "--random", "--check", "--device", "cpu", "--json")
    assert json.loads(done.stdout)["compiled"] == 6
    assert len(done.stderr.splitlines()) == 1
    assert "going on without the remote cache" in done.stderr


def test_replicas_share_their_work(start_redis, serve, pool):
    redis = start_redis()
    replicas = [serve(**redis.env) for _ in range(3)]
    list(pool.map(lambda replica: replica.check_scaling(2), replicas))
    assert sum(replica.metric("kiln_compiled_total") for replica in replicas) == 1

    redis.process.kill()
    for factor in (3, 4, 5):
        replicas[0].check_scaling(factor)
    assert replicas[0].log.read_text().count("warning") == 1
