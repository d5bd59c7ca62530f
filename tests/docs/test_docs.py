"""Runs the examples in README.md, docs/ and examples/.

- A ```python block is a whole program. It runs on drawn inputs, and is checked. If it starts with
  a comment such as `# norm.kiln`, the page's commands can use it by that name.
- In a ```sh block, or after `$ ` in a ```console block, each `kiln` command runs. One that is
  followed by `file:line:column: message` must fail with that line.
- A ```cpp or ```c block that has a `main` is compiled against libkiln.so, and runs. If a ```text
  block comes straight after it, that is what it must print.
- So does a ```py block, which is real Python that uses the package.
"""

import os
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = re.compile(r"(\w+=\S* +)*(build/bin/)?kiln ")
SOURCE = re.compile(
    r"^```(cpp|c|py)\n(.*?)^```\n(?:\n```text\n(.*?)^```$)?", re.MULTILINE | re.DOTALL
)
SIZE = 16


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)
    return [text for language, text in found if language in languages]


def each_block(language):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, language))
    ]


def each_main():
    return [
        pytest.param(*found, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, found in enumerate(SOURCE.findall(page.read_text()))
        if "int main(" in found[1]
    ]


def each_script():
    return [
        pytest.param(text, printed, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (language, text, printed) in enumerate(SOURCE.findall(page.read_text()))
        if language == "py"
    ]


def commands(page):
    """Each kiln command, with the line that follows it."""
    for text in blocks(page, "sh", "console"):
        lines = text.replace("\\\n", "").splitlines()
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            if COMMAND.match(command := line.removeprefix("$ ")):
                yield command, following


def check_program(kiln, file):
    names = kiln.json("emit", file, "--stage", "ir")["dimensions"]
    sizes = [f"--dim={name}={SIZE}" for name in names]
    assert kiln.json("run", file, "--random", "--check", *sizes)["check"] == "passed"


@pytest.mark.parametrize("file", sorted(ROOT.glob("examples/*.kiln")), ids=lambda file: file.stem)
def test_example_program(kiln, file):
    check_program(kiln, file)


@pytest.mark.parametrize("text", each_block("python"))
def test_program(kiln, program, text):
    check_program(kiln, program(text))


@pytest.mark.parametrize(("language", "text", "printed"), each_main())
def test_main(kiln, build, cxx, language, text, printed):
    dialect = ["-xc++", "-std=c++20"] if language == "cpp" else ["-xc", "-std=c99"]
    link = [f"-L{build}/lib", f"-Wl,-rpath,{build}/lib", "-lkiln"]
    command = [cxx, *dialect, f"-I{ROOT}/include", "-", *link]
    subprocess.run(command, input=text, text=True, check=True)
    output = subprocess.check_output(["./a.out"], text=True)
    assert not printed or output == printed


@pytest.mark.parametrize(("text", "printed"), each_script())
def test_script(kiln, build, monkeypatch, text, printed):
    if "import torch" in text and not (find_spec("torch") and Path("/dev/nvidiactl").exists()):
        pytest.skip("skipped: needs a GPU, and PyTorch")
    monkeypatch.setenv("PYTHONPATH", str(build / "python"))
    output = subprocess.check_output([sys.executable, "-B", "-c", text], text=True)
    assert not printed or output == printed


@pytest.mark.parametrize("page", [p for p in PAGES if any(commands(p))], ids=lambda p: p.stem)
def test_commands(kiln, program, build, monkeypatch, page):
    Path("examples").symlink_to(ROOT / "examples")
    Path("build").symlink_to(build)
    monkeypatch.setenv("PATH", str(build / "bin"), prepend=os.pathsep)
    for text in blocks(page, "python"):
        if name := re.match(r"# (\w+\.kiln)\b", text):
            program(text, name[1])

    present = {device["name"] for device in kiln.json("devices")["devices"]}
    left_out = []
    for command, following in commands(page):
        if not set(re.findall(r"\b(?:cuda|hip):\d+", command)) <= present:
            left_out.append(f"{command} needs a GPU")
            continue
        shell = ["bash", "-o", "pipefail", "-c", command]
        result = subprocess.run(shell, capture_output=True, text=True)
        if re.match(r"\S+:\d+:\d+: ", following):
            assert (result.returncode, result.stderr.split("\n")[0]) == (1, following)
        elif re.search("(NVRTC|hipRTC).* was not found", result.stderr):
            left_out.append(result.stderr.splitlines()[0])
        else:
            assert result.returncode == 0, f"{command}\n{result.stderr}"
    if left_out:
        pytest.skip("\nskipped: ".join(left_out))


def without_listings(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """The file and the anchor of each link within the project."""
    prose = re.sub(r"`.*?`", "", without_listings(page), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        yield (page.parent / file).resolve() if file else page, anchor


def anchors(page):
    headings = re.findall(r"^#+ (.*)", without_listings(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in links(page):
        assert file.exists()
        assert not anchor or anchor in anchors(file), file


def test_the_readme_lists_every_page():
    readme, *pages = PAGES
    assert set(pages) - {file for file, _ in links(readme)} == set()


def test_every_option_is_described():
    header = (ROOT / "include/kiln/options.hpp").read_text()
    options = re.findall(r"std::optional<.*> (\w+);", header)
    page = (ROOT / "docs/options.md").read_text()
    assert options
    assert [name for name in options if f"| `{name}` | `KILN_{name.upper()}` |" not in page] == []
