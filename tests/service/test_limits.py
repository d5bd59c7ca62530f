"""`kiln serve` under load, past its limits, and at its end."""

import os
import signal
import socket
from pathlib import Path

import numpy as np
from harness import X, form, is_running, scaling, wait_until
from safetensors.numpy import save

EMULATOR = "emu:sm_80"


def test_64_clients_cause_one_compile(serve, pool):
    server = serve()
    list(pool.map(server.check_scaling, [2] * 64))
    assert server.metric("kiln_compiled_total") == 1
    # One tried the program, and one compiled it.
    assert server.metric("kiln_workers_started_total") == 2

    path = "/v1/compile?dim.N=5"
    assert len(set(pool.map(lambda _: server.ask("POST", path, scaling(3)).ok(), range(64)))) == 1
    assert server.metric("kiln_workers_started_total") == 3


def test_a_killed_worker_fails_only_its_own_request(serve, held, pool):
    server = serve("--workers", "2", device=EMULATOR, **held.env)
    doomed = pool.submit(server.run, scaling(2), {"x": X})
    ((worker, compiler),) = held.wait_for(1)
    others = [pool.submit(server.check_scaling, factor) for factor in (2, 3)]
    held.wait_for(2)
    os.kill(worker, signal.SIGKILL)
    assert "signal 9" in doomed.result().refusal(500)
    wait_until(lambda: not is_running(compiler))
    held.release()
    for other in others:
        other.result()
    assert server.metric("kiln_workers_lost_total") == 1
    assert list(Path().glob("kiln-*")) == []


def test_a_compile_has_a_time_limit(serve, held):
    server = serve("--compile-seconds", "1", device=EMULATOR, **held.env)
    assert "--compile-seconds" in server.run(scaling(2), {"x": X}).refusal(422)
    wait_until(lambda: not any(is_running(pid) for pair in held.callers() for pid in pair))
    server.ask("GET", "/health").ok()


def doubling(times):
    """A short text that expands to 2 ** times sines."""
    text = "def f0(x):\n    return sin(x)\n"
    text += "".join(f"def f{i + 1}(x):\n    return f{i}(f{i}(x))\n" for i in range(times))
    return text + f"def f(x: f32[N, 8]):\n    return f{times}(x)\n"


def test_a_program_that_is_too_costly_never_reaches_the_server_itself(serve, unsanitized):
    server = serve("--compile-memory", "16M")
    before = server.metric("process_resident_memory_bytes")
    reply = server.run(doubling(18), {"x": X})
    assert b"--compile-memory" in reply.body
    assert reply.status in (422, 500)
    assert server.metric("process_resident_memory_bytes") - before < 8 << 20
    assert "50000" in serve().run(doubling(16), {"x": X}).refusal(413)


def test_a_full_queue_refuses_at_once_and_draining_finishes_what_has_begun(serve, held, pool):
    server = serve("--queue", "2", "--workers", "1", device=EMULATOR, **held.env)
    begun = [pool.submit(server.check_scaling, 2) for _ in range(2)]
    held.wait_for(1)
    wait_until(lambda: server.metric("kiln_requests_in_progress") == 2)
    surplus = server.run(scaling(3), {"x": X})
    assert "--queue" in surplus.refusal(503)
    assert surplus.headers["Retry-After"] == "1"
    idle = server.connect()
    server.ask("GET", "/health", link=idle).ok()

    server.process.send_signal(signal.SIGTERM)
    assert idle.sock.recv(1) == b""
    idle.close()
    assert server.process.poll() is None
    held.release()
    for request in begun:
        request.result()
    assert server.process.wait(60) == 0
    assert server.process.stdout.read() == ""


def test_draining_has_a_time_limit_and_leaves_no_worker(serve, held, pool):
    server = serve("--drain-seconds", "0", device=EMULATOR, **held.env)
    pool.submit(server.run, scaling(2), {"x": X})
    (pids,) = held.wait_for(1)
    assert server.terminate() == 1
    wait_until(lambda: not any(map(is_running, pids)))


def test_requests_have_a_size_limit(serve):
    server = serve("--max-request", "64K")
    large = save({"w": np.zeros(1 << 20, np.float32)})
    assert "--max-request" in server.ask("PUT", "/v1/tensors", large).refusal(413)
    assert "--max-request" in server.ask("PUT", "/v1/tensors", iter([large])).refusal(413)
    server.ask("PUT", "/v1/tensors", iter([save({"w": X})])).ok()
    head = (
        b"PUT /v1/tensors HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 99999999999\r\n\r\n"
    )
    assert server.raw(head).startswith(b"HTTP/1.1 413")
    assert server.raw(b"GET /health HTTP/1.1\r\n" + b"A: b\r\n" * 10_000).startswith(
        b"HTTP/1.1 400"
    )
    wide = "def f(x: f32[N, 8]):\n    return broadcast_to(x, (100000, N, 8))\n"
    assert "the reply would be" in server.run(wide, {"x": X}).refusal(413)
    body, headers = form([("program", scaling(2))])
    assert "malformed" in server.ask("POST", "/v1/run", body[:-25], headers).refusal(400)


def test_device_memory_has_a_limit(serve):
    server = serve("--device-memory", "1M")
    half = np.ones(150_000, np.float32)
    server.ask("PUT", "/v1/tensors", save({"a": half})).ok()
    assert "limit" in server.ask("PUT", "/v1/tensors", save({"b": X, "c": half})).refusal(507)
    double = "def f(a: f32[N]):\n    return a * 2\n"
    server.run(double, query={"keep.out0": "a"}).refusal(507)
    assert server.metric("kiln_resident_tensors") == 1
    np.testing.assert_array_equal(server.ask("GET", "/v1/tensors/a").tensors()["a"], half)
    server.ask("DELETE", "/v1/tensors/a").ok()
    server.ask("PUT", "/v1/tensors", save({"c": half})).ok()


def test_connections_have_a_limit(serve):
    server = serve()
    links = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(256)]
    for link in links:
        link.sendall(b"GET /hea")
    assert "connections" in server.ask("GET", "/health").refusal(503)
    for link in links:
        link.close()
    wait_until(lambda: server.ask("GET", "/health").status == 200)


def test_memory_is_level_over_10000_requests(serve, unsanitized):
    server = serve()
    link = server.connect()
    stored = save({"w": X})

    def figures_after(rounds):
        for number in range(rounds):
            server.check_scaling(2, link)
            server.ask("PUT", "/v1/tensors/w", stored, link=link).ok()
            server.ask("GET", "/v1/tensors/w", link=link).ok()
            server.ask("GET", f"/nowhere/{number}", link=link).refusal(404)
            server.run(scaling(2), {"y": X}, link=link if number % 4 else None).refusal(400)
        return server.metric("process_resident_memory_bytes"), server.metric(
            "kiln_device_memory_bytes"
        )

    host_before, device_before = figures_after(200)
    host_after, device_after = figures_after(2000)
    link.close()
    assert host_after - host_before < 1 << 20
    assert device_after == device_before
    wait_until(lambda: len(list(Path(f"/proc/{server.process.pid}/fd").iterdir())) < 12)
    assert server.terminate() == 0
