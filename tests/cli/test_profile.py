import json
import re
from itertools import pairwise
from pathlib import Path
from xml.etree import ElementTree

import pytest

BLOCK = """def block(x: f32[N, 32], w: f32[32, 32]):
    return softmax(x @ w)
"""


def test_the_table_the_trace_and_the_report(kiln, program):
    call = ["profile", program(BLOCK), "--dim=N=40", "--device=cpu", "--calls=3"]
    report = kiln.json(*call, "--trace=t.json", "--html=r.html")
    kernels = report["kernels"]
    (product,) = [kernel for kernel in kernels if "matmul" in kernel["computes"]]
    assert product["launches"] == 3
    assert product["operations"] == 2 * 40 * 32 * 32
    assert product["bytes"] >= 4 * (2 * 40 * 32 + 32 * 32)
    assert product["ceiling"]["measured"]
    assert product["share_of_ceiling"] > 0

    events = json.loads(Path("t.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert len(slices) == 3 * len(kernels)
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(slices))
    assert {"cpu", "stream 0"} == {event["args"]["name"] for event in events if event["ph"] == "M"}

    page = Path("r.html").read_text()
    assert not re.search(r"<script|<link|src=|href=|https?:|\{\{|nan|inf\b", page)
    figures = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page, re.DOTALL)]
    by_class = {figure.get("class"): figure for figure in figures}
    assert len(by_class["graph"].findall("g/rect[@rx='6']")) == len(kernels)
    assert len(by_class["timeline"].findall("rect")) == len(slices)
    assert len(by_class["roofline"].findall("g/circle")) == len(kernels)


def test_nvtx_ranges_reach_a_tool(kiln, program, build, monkeypatch):
    tool = build / "lib/libnvtx_listener.so"
    if not tool.exists():
        pytest.skip("NVTX's header was not found")
    monkeypatch.setenv("NVTX_INJECTION64_PATH", str(tool))
    done = kiln("run", program("def f(x: f32[4]):\n    return -x\n"), "--random", "--device=cpu")
    assert done.stderr.splitlines() == [
        "nvtx domain Kiln",
        "nvtx push f",
        "nvtx push negative -> f32[4]",
        "nvtx pop",
        "nvtx pop",
    ]


def test_bad_options(kiln, program):
    call = ["profile", program(BLOCK), "--dim=N=4", "--device=emu:sm_80"]
    assert "--calls" in kiln.error(*call, "--calls=0", status=2)
    assert "no folder/r.html" in kiln.error(*call, "--html=no folder/r.html")
