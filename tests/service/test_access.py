"""Who `kiln serve` answers."""

from pathlib import Path

from harness import scaling, unused_port

TOKEN = "a-long-enough-token"


def test_a_token_guards_all_but_health(serve):
    Path("token").write_text(TOKEN + "\n")
    server = serve("--token-file", "token")
    server.ask("GET", "/health").ok()
    for method, path in [
        ("GET", "/metrics"),
        ("POST", "/v1/run"),
        ("POST", "/v1/compile"),
        ("POST", "/v1/kernels"),
        ("GET", "/v1/tensors"),
        ("PUT", "/v1/tensors/w"),
        ("DELETE", "/v1/tensors/w"),
    ]:
        assert "missing" in server.ask(method, path).refusal(401)
        for wrong in ["Bearer", f"Bearer {TOKEN[:-1]}", TOKEN, f"Kiln {'0' * 64}.{'0' * 64}"]:
            server.ask(method, path, headers={"Authorization": wrong}).refusal(401)
    server.headers = {"Authorization": f"Bearer {TOKEN}", "Host": "behind-a-proxy.invalid"}
    server.check_scaling(2)
    assert TOKEN not in server.log.read_text()


def test_it_does_not_start_in_a_bad_place(kiln, serve):
    port = str(unused_port())
    assert "needs a token" in kiln.error("serve", "--host", "0.0.0.0", "--port", port)
    Path("empty").write_text("\n")
    assert "empty" in kiln.error("serve", "--token-file", "empty", "--port", port)
    assert "in use" in kiln.error("serve", "--port", str(serve().port))
    assert "nowhere" in kiln.error("serve", "--device", "nowhere", "--port", port)
    for flag in ["--port=65536", "--workers=0", "--queue=-1", "--max-request=lots"]:
        assert flag.split("=")[0] in kiln.error("serve", flag, status=2)


def test_web_pages_are_refused(serve):
    server = serve()
    for headers in [
        {"Origin": "http://page.invalid"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": f"rebound.invalid:{server.port}"},
    ]:
        server.ask("POST", "/v1/run", scaling(2), headers).refusal(403)
        server.ask("GET", "/v1/tensors", headers=headers).refusal(403)
    server.ask("GET", "/health", headers={"Host": "localhost:1", "Sec-Fetch-Site": "none"}).ok()


def test_a_refused_body_is_not_taken_for_a_request(serve):
    server = serve()
    inner = b"GET /health HTTP/1.1\r\nConnection: close\r\n\r\n"
    length = b"Content-Length: %d\r\n" % len(inner)
    for start in [
        b"POST /v1/run HTTP/1.1\r\nOrigin: null\r\n" + length,
        b"POST /nowhere HTTP/1.1\r\n" + length,
        b"POST /v1/run HTTP/1.1\r\nRange: nonsense\r\n" + length,
        b"POST /v1/run HTTP/1.1\r\nContent-Length: 0\r\n" + length,
        b"POST /v1/run HTTP/1.1\r\nContent-Encoding: gzip\r\n" + length,
        b"POST /v1/%0a HTTP/1.1\r\n" + length,
        b"DELETE /v1/tensors/w HTTP/1.1\r\n" + length,
    ]:
        reply = server.raw(start + b"\r\n" + inner)
        assert reply.startswith(b"HTTP/1.1 4"), start
        assert reply.count(b"HTTP/1.1 ") == 1
        assert b'{"error":' in reply
    assert server.raw(b"GET /health HTTP/1.1\r\n\r\n" + inner).count(b"HTTP/1.1 200") == 2
