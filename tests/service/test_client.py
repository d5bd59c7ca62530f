"""A process with KILN_SERVER set."""

import http.server
import os
import re
import signal
import subprocess
import threading

import pytest
from harness import Reply, unused_port

EMULATOR = "emu:sm_80"
NO_COMPILER = {"KILN_CXX": "/nowhere/c++"}
TOKEN = "a-long-enough-token"
MIXED = """def f(x: f32[N, 32], w: f32[16, 32], i: i64[5], k: f32):
    h = softmax(linear(x, w) * k, axis=-1)
    return take(h, i % N, axis=0), cumsum(x[::-1].T, axis=1)
"""
LAYERS = """def near(batch, head, query, key):
    return query - key < 4


def f(x: f32[1, 2, S, 8], w: f32[2, 2, 3, 3]):
    return conv2d(x, w, padding=1), attention(x, x, x, causal=True, mask_fn=near)
"""


def test_a_client_with_no_compiler_gets_its_kernels_there(serve, run):
    assert "needs a C++ compiler" in run(2, EMULATOR, **NO_COMPILER).error()
    server = serve()
    env = {"KILN_SERVER": server.url, **NO_COMPILER}
    clients = [run(2, EMULATOR, KILN_CACHE_DIR=f"client{number}", **env) for number in range(8)]
    assert [client.finish() for client in clients] == [0] * 8
    assert server.metric("kiln_compiled_total") == 1
    assert server.terminate() == 0
    assert run(2, EMULATOR, KILN_CACHE_DIR="client0", **env).finish() == 0
    message = run(3, EMULATOR, **env).error()
    assert "no compiler" in message
    assert f"127.0.0.1:{server.port}: can't connect" in message


def test_a_whole_program_takes_one_request(kiln, serve, program, monkeypatch):
    server = serve()
    monkeypatch.setenv("KILN_SERVER", server.url)
    monkeypatch.setenv("KILN_NO_COMPILE", "1")
    report = kiln.json("run", program(MIXED), "--random", "--dim=N=7", "--check", "--device=cpu")
    assert (report["compiled"], report["check"]) == (0, "passed")
    assert server.metric("kiln_compiled_total") == report["cache_hits"] > 1
    assert server.metric('kiln_request_seconds_count{route="kernels"}') == 1


def test_tuning_and_the_checked_mode_need_no_compiler(kiln, serve, program, monkeypatch):
    file = program("def f(x: f32[64, 32], w: f32[48, 32]):\n    return linear(x, w)\n")
    monkeypatch.setenv("KILN_SERVER", serve().url)
    monkeypatch.setenv("KILN_CXX", NO_COMPILER["KILN_CXX"])
    assert kiln.json("tune", file, "--device", EMULATOR, "--candidates", "1")["file"]
    monkeypatch.setenv("KILN_NO_COMPILE", "1")
    file = program("def f(i: i32[4]):\n    return i * 2\n")
    assert kiln.json("run", file, "--random", "--checked", "--device", "cpu")["cache_hits"] == 1


def test_a_custom_kernel_needs_the_flag(kiln, serve, program, monkeypatch):
    program("constexpr float kOne = 1;", "one.cuh")
    file = program('#include "one.cuh"\n__global__ void fill(float* x) { *x = kOne; }', "k.cu")
    words = ["compile", file, "--target", EMULATOR, "-o", "k.kpack"]
    strict, trusting = serve(), serve("--allow-kernel-source")
    monkeypatch.setenv("KILN_CXX", NO_COMPILER["KILN_CXX"])
    monkeypatch.setenv("KILN_SERVER", strict.url)
    assert "--allow-kernel-source" in kiln.error(*words)
    assert strict.metric("kiln_compiled_total") == 0
    monkeypatch.setenv("KILN_SERVER", trusting.url)
    kiln(*words)
    assert "fill" in kiln("inspect", "k.kpack").stdout
    program("constexpr float kOne = two;", "one.cuh")
    assert re.match(r"\S*one.cuh:1:\d+: ", kiln.error(*words))


def test_attention_and_convolution_need_no_flag(kiln, serve, program, monkeypatch):
    file = program(LAYERS)
    monkeypatch.setenv("KILN_SERVER", serve().url)
    monkeypatch.setenv("KILN_NO_COMPILE", "1")
    words = ["--random", "--dim=S=9", "--check", "--device=cpu"]
    for mode in [[], ["--checked"]]:
        assert kiln.json("run", file, *words, *mode)["check"] == "passed"
    kiln("compile", file, "--target=cpu", "-o", "p.kpack")
    monkeypatch.delenv("KILN_SERVER")
    assert kiln.json("run", file, *words, "--bundle=p.kpack")["check"] == "passed"


def test_a_cpus_program_with_users_code_needs_no_compiler(serve, build):
    server = serve("--allow-kernel-source")
    case = "--test-case=a program with a user's kernel and function runs from a bundle*"
    env = {**os.environ, "KILN_DEVICE": "cpu", "KILN_SERVER": server.url, **NO_COMPILER}
    report = subprocess.check_output([build / "bin/test_conformance", case], env=env, text=True)
    assert re.search(r"test cases: +1 \| +1 passed", report)
    assert server.metric("kiln_compiled_total") > 1


@pytest.mark.parametrize("trouble", ["down", "stopped"])
def test_a_client_with_a_compiler_does_without_the_server(serve, run, trouble):
    server = serve()
    server.process.send_signal(signal.SIGSTOP)
    url = server.url if trouble == "stopped" else f"http://127.0.0.1:{unused_port()}"
    client = run(2, KILN_SERVER=url)
    assert client.finish() == 1
    assert re.fullmatch("kiln: warning: compiling here instead: .*\n", client.log)


@pytest.fixture
def relay():
    """Stands between a client and the test's server, and passes each body through `alter`."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            request = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            between.seen.append(str(self.headers))
            link = between.behind.connect()
            link.request(self.command, self.path, between.alter(request), dict(self.headers))
            reply = Reply(link.getresponse())
            link.close()
            self.send_response_only(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(between.alter(reply.body))

        do_POST = do_GET  # noqa: N815

    between = http.server.HTTPServer(("127.0.0.1", 0), Handler)
    between.seen = []
    threading.Thread(target=between.serve_forever, args=(0.01,)).start()
    yield between
    between.shutdown()
    between.server_close()


def test_the_token_stays_secret_and_an_altered_reply_is_not_run(serve, run, relay):
    relay.behind = serve(KILN_SERVER_TOKEN=TOKEN)
    env = {
        "KILN_SERVER": f"http://127.0.0.1:{relay.server_port}",
        "KILN_SERVER_TOKEN": TOKEN,
        "KILN_NO_COMPILE": "1",
    }
    relay.alter = lambda body: body
    assert run(2, **env).finish() == 0
    assert "401" in run(3, **{**env, "KILN_SERVER_TOKEN": "another"}).error()
    relay.alter = lambda body: body.replace(b"\x7fELF", b"\x7fELG")
    assert "not signed" in run(3, **env).error()
    relay.alter = lambda body: body.replace(b"prim_", b"prin_")
    assert "another request" in run(3, **env).error()
    assert not any(TOKEN in headers for headers in relay.seen)
    assert "not signed" in run(3, **{**env, "KILN_SERVER": serve().url}).error()


@pytest.mark.parametrize("file", ["bin/kiln", "lib/libkiln.so"])
def test_kiln_starts_without_the_network_libraries(build, file):
    needed = subprocess.check_output(["ldd", build / file], text=True)
    assert "libc.so" in needed
    assert not re.search("hiredis|httplib|libssl|libcrypto|brotli", needed)
