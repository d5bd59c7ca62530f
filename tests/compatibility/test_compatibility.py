"""Whatever a release has offered is still there; see docs/compatibility.md.

tests/bundle/fixture_test.cpp and tests/tuning open the stored files of version 1.
"""

import re
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file
from surface import BUILD, RELEASED, SURFACES, released

SYNTAX = RELEASED / "syntax.kiln"


@pytest.mark.parametrize("name", SURFACES)
def test_nothing_that_was_released_has_gone(kiln, name):
    if name == "service" and not (BUILD / "lib/libkiln_http.so").exists():
        pytest.skip("skipped: Kiln was built without cpp-httplib")
    promised = released(name)
    assert promised
    assert sorted(promised - set(SURFACES[name]())) == []


def test_the_released_cpp_names_compile(root, cxx):
    flags = ["-std=c++20", "-fsyntax-only", f"-I{root}/include"]
    subprocess.run([cxx, *flags, RELEASED / "names.cpp"], check=True)


def test_the_released_names_of_the_prelude_compile(kiln):
    assert kiln.json("emit", RELEASED / "prelude.cu", "--target", "cpu")["signatures"]


@pytest.mark.parametrize("function", re.findall(r"^def (\w+)\(\)", SYNTAX.read_text(), re.M))
def test_the_released_syntax_keeps_its_meaning(kiln, function):
    kiln("run", f"{SYNTAX}:{function}", "--device=cpu", "-o", "pairs.safetensors")
    results = load_file("pairs.safetensors")
    assert results
    for first in range(0, len(results), 2):
        assert results[f"out{first}"].tolist() == results[f"out{first + 1}"].tolist(), first // 2


def test_a_record_of_version_1_gives_a_bundle_that_serves_its_calls(kiln, root, monkeypatch):
    folder = root / "tests/fixtures/bundles"
    kiln("compile", folder / "version1.kuse", "--target", "cpu", "-o", "used.kpack")
    monkeypatch.setenv("KILN_NO_COMPILE", "1")
    np.save("rows.npy", np.array([3, 0, 15, 3, 9]))
    calls = {"scaled_softmax": "--dim=N=8", "layer": "--dim=M=3", "centred_rows": "rows=rows.npy"}
    for name, given in calls.items():
        words = [given, "--random", "--device=cpu", "-o"]
        kiln("run", f"used.kpack:{name}", *words, "new.safetensors")
        kiln("run", f"{folder}/version1.kpack:{name}", *words, "old.safetensors")
        new = load_file("new.safetensors")
        for result, old in load_file("old.safetensors").items():
            np.testing.assert_allclose(new[result], old, rtol=1e-4, atol=1e-4)
