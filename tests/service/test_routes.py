"""What each route of `kiln serve` does, and what it says to bad input."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from harness import X, form, scaling
from safetensors.numpy import load_file, save

AFFINE = "def affine(x: f32[N, 8], w: f32[8], k: f32):\n    return x * w + k, max(x, axis=1)\n"
W = np.random.default_rng(2).standard_normal(8, np.float32)


def test_run_takes_inputs_numbers_and_resident_tensors(serve):
    server = serve()
    results = server.run(AFFINE, {"x": X, "w": W}, {"arg.k": "0.5"}).tensors()
    np.testing.assert_array_equal(results["out0"], X * W + np.float32(0.5))
    np.testing.assert_array_equal(results["out1"], X.max(axis=1))

    server.ask("PUT", "/v1/tensors", save({"w": W, "layer.1.w": -W})).ok()
    for query, weight in [({}, W), ({"use.w": "layer.1.w"}, -W)]:
        results = server.run(AFFINE, {"x": X[:2]}, {"arg.k": "1", **query}).tensors()
        np.testing.assert_array_equal(results["out0"], X[:2] * weight + 1)
    assert server.run(AFFINE, {"x": X[:0]}, {"arg.k": "1"}).tensors()["out0"].shape == (0, 8)

    assert b'"w":{"dtype":"f32","shape":[8]}' in server.ask("GET", "/v1/tensors").ok()
    assert server.metric("kiln_resident_bytes") == 64
    server.ask("DELETE", "/v1/tensors/w").ok()
    assert "'w'" in server.ask("DELETE", "/v1/tensors/w").refusal(404)
    assert "'w'" in server.run(AFFINE, {"x": X}, {"arg.k": "1"}).refusal(400)


def test_kept_results_are_updated_one_run_at_a_time(serve, pool):
    server = serve()
    server.ask("PUT", "/v1/tensors/total", save({"any": np.zeros(4, np.int64)})).ok()
    step = "def step(total: i64[4], k: i64):\n    return total + k\n"

    def add(k):
        return server.ask("POST", f"/v1/run?arg.k={k}&keep.out0=total", step).tensors()

    assert list(pool.map(add, range(100))) == [{}] * 100
    assert server.ask("GET", "/v1/tensors/total").tensors()["total"].tolist() == [4950] * 4


def test_a_fault_fails_its_own_run_and_keeps_nothing(serve):
    server = serve()
    pick = "def pick(w: f32[8], i: i64[1]):\n    return take(w, i, axis=0)\n"
    outside = server.run(pick, {"w": W, "i": np.array([9])}, {"keep.out0": "picked"})
    assert "range" in outside.refusal(422)
    server.ask("GET", "/v1/tensors/picked").refusal(404)
    assert server.run(pick, {"w": W, "i": np.array([3])}).tensors()["out0"] == W[3]


def test_bad_requests_are_told_what_is_wrong(serve):
    server = serve()
    given = {"x": X, "w": W}
    for inputs, query, words in [
        (given, {}, "no arg.k"),
        (given, {"arg.k": "lots"}, "to be a number"),
        (given, {"arg.k": 1, "arg.z": 1}, "no 'z' among the parameters of affine("),
        (given, {"arg.k": 1, "use.w": "w"}, "more than one way"),
        (given, {"arg.k": 1, "keep.out2": "y"}, "no 'out2' among the 2 results"),
        (given, {"arg.k": 1, "keep.out0": "a/b"}, "can't name"),
        (given, {"arg.k": 1, "keep.out0": "y", "keep.out1": "y"}, "two results"),
        (given, {"arg.k": 1, "funtion": "f"}, "no field 'funtion'"),
        (given, {"k": 1}, "no field 'k'; it has fast_math, arg.NAME, use.NAME"),
        (given, {"arg.k": 1, "function": "other"}, "other"),
        ({"x": X, "w": W[:4]}, {"arg.k": 1}, "should be f32[8]"),
        ({"x": X.astype(np.float64), "w": W}, {"arg.k": 1}, "f64"),
    ]:
        assert words in server.run(AFFINE, inputs, query).refusal(400)
    broken = form([("program", "def f(x: f32[4]):\n    return x +\n", "dir/mine.kiln")])
    assert server.ask("POST", "/v1/run", *broken).refusal(400).startswith("mine.kiln:2:")
    server.ask("POST", "/v1/run", b"\xff\xfe").refusal(400)
    assert "'program' is missing" in server.ask("POST", "/v1/run").refusal(400)
    cut = form([("program", AFFINE), ("inputs", save(given)[:-1])])
    assert "inputs: the file is cut short" in server.ask("POST", "/v1/run", *cut).refusal(400)
    assert "one tensor" in server.ask("PUT", "/v1/tensors/w", save(given)).refusal(400)
    server.ask("PUT", "/v1/tensors", save({"fine": W, "not fine": W})).refusal(400)
    assert server.metric("kiln_resident_tensors") == 0
    for rubbish in [b"\x81" * 100_000, b"\xa1\x67version\x02", b"\x9b" + b"\x7f" * 8]:
        server.ask("POST", "/v1/kernels", rubbish).refusal(400)
    assert "/v1/run" in server.ask("GET", "/v2").refusal(404)
    assert "POST" in server.ask("GET", "/v1/run").refusal(405)
    assert server.metric("kiln_workers_lost_total") == 0
    server.check_scaling(2)


def test_a_compiled_bundle_is_the_commands_own_and_runs(kiln, serve, program):
    server = serve()
    file = program(scaling(2))
    path = "/v1/compile?target=cpu&dim.N=1..64"
    bundle = server.ask("POST", path, *form([("program", scaling(2), file)])).ok()
    kiln("compile", file, "--target", "cpu", "--dim", "N=1..64", "-o", "own.kpack")
    assert bundle == Path("own.kpack").read_bytes()
    Path("served.kpack").write_bytes(server.ask("POST", path, scaling(2)).ok())
    words = ["--random", "--dim", "N=33", "--check", "--device", "cpu", "--bundle", "served.kpack"]
    assert kiln.json("run", file, *words)["compiled"] == 0

    assert "sm_1" in server.ask("POST", "/v1/compile?target=sm_1", scaling(2)).refusal(422)
    assert "dim.N" in server.ask("POST", "/v1/compile?dim.N=9..1", scaling(2)).refusal(400)


def test_a_bundle_is_for_the_services_device_by_default(kiln, serve):
    bundle = serve(device="emu:sm_80").ask(
        "POST", "/v1/compile", "def f():\n    return arange(4)\n"
    )
    Path("served.kpack").write_bytes(bundle.ok())
    assert kiln.json("inspect", "served.kpack")["targets"] == ["emu:sm_80"]


def test_kernel_source_needs_the_flag(serve):
    source = 'extern "C" __global__ void fill(float* x) { x[threadIdx.x] = 1; }'
    server = serve()
    for name in ["k.cu", "k.hip", "used.kuse"]:
        for reply in [
            server.ask("POST", "/v1/compile?target=sm_80", *form([("program", source, name)])),
            server.ask("POST", f"/v1/compile?target=sm_80&file={name}", source),
        ]:
            assert "--allow-kernel-source" in reply.refusal(403)
    assert server.metric("kiln_workers_started_total") == 0
    assert "k.CU.kiln:1:" in server.ask("POST", "/v1/compile?file=k.CU", source).refusal(400)


def test_health_and_metrics(serve):
    server = serve()
    assert b'"status":"ok"' in server.ask("GET", "/health").ok()
    assert server.ask("HEAD", "/health").ok() == b""
    server.check_scaling(2)
    server.ask("GET", '/odd"name').refusal(404)
    text = server.ask("GET", "/metrics", headers={"Range": "bytes=0-1,0-1"}).ok().decode()
    typed = set(re.findall(r"^# TYPE (\w+) (?:counter|gauge|histogram)$", text, re.MULTILINE))
    for line in text.splitlines():
        if not line.startswith("#"):
            name = re.fullmatch(r'(\w+)(\{\w+="[\w.+]+"(,\w+="[\w.+]+")*\})? [\d.e+-]+', line)[1]
            assert {name, name.rpartition("_")[0]} & typed
    assert server.metric('kiln_requests_total{route="run",status="200"}') == 1
    assert server.metric('kiln_request_seconds_bucket{route="other",le="+Inf"}') == 1
    assert server.metric("kiln_launches_total") == 1


def test_the_examples_in_the_docs(kiln, serve, program, root, monkeypatch):
    page = (root / "docs/service.md").read_text()
    program(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], "norm.kiln")
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    for folder in (kiln.binary.parent, Path(sys.executable).parent):
        monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("KILN_DEVICE", "cpu")
    subprocess.run(["bash", "-ec", script.replace("localhost:8470", serve().url)], check=True)
    (weights,) = load_file("w.safetensors").values()
    np.testing.assert_allclose(load_file("out.safetensors")["out0"], [weights] * 4, rtol=1e-5)
    assert "norm" in kiln("inspect", "norm.kpack").stdout
