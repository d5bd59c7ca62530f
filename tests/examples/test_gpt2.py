"""The GPT-2 example on a tiny seeded model, against NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

WIDTH = 128
HEADS = 2
POSITIONS = 32
MERGES = [b"t h", b"h e", b"th e", b"_ the", b"' s", b"\xc3 \xa9", b"e _", b"1 a"]
PROMPT = "then the  é's 1a"
# Words end before a space, and between a digit and a letter, so the last two merges never apply.
PIECES = [b"the", b"n", b" the", b" ", b" ", "é".encode(), b"'s", b" ", b"1", b"a"]
PAIRS = [[half.replace(b"_", b" ") for half in merge.split(b" ")] for merge in MERGES]
TOKENS = [bytes([byte]) for byte in range(256)] + [first + second for first, second in PAIRS]


def symbols(text):
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    others = [byte for byte in range(256) if byte not in printable]
    return "".join(chr(byte if byte in printable else 256 + others.index(byte)) for byte in text)


@pytest.fixture
def weights(kiln):
    random = np.random.default_rng(0)
    shapes = {"wte.weight": (len(TOKENS), WIDTH), "wpe.weight": (POSITIONS, WIDTH)}
    layers = {"ln_f": (WIDTH,)}
    for name in ["h.0.", "h.1."]:
        layers |= {f"{name}ln_1": (WIDTH,), f"{name}ln_2": (WIDTH,)}
        layers |= {f"{name}attn.c_attn": (WIDTH, 3 * WIDTH), f"{name}attn.c_proj": (WIDTH, WIDTH)}
        layers |= {f"{name}mlp.c_fc": (WIDTH, 3 * WIDTH), f"{name}mlp.c_proj": (3 * WIDTH, WIDTH)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    drawn = {name: random.normal(0, 0.2, shape) for name, shape in shapes.items()}
    drawn |= {f"{name}.weight": drawn[f"{name}.weight"] + 1 for name in layers if "ln_" in name}
    drawn["wpe.weight"] *= 20  # Or it would soon repeat one token.
    drawn = {name: values.astype(np.float32) for name, values in drawn.items()}
    save_file(drawn, "model.safetensors")
    Path("vocab.json").write_text(json.dumps({symbols(text): n for n, text in enumerate(TOKENS)}))
    lines = ["#version: 0.2", *(" ".join(map(symbols, pair)) for pair in PAIRS)]
    Path("merges.txt").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return {name: values.astype(np.float64) for name, values in drawn.items()}


def reference(weights, tokens):
    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        unit = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
        return unit * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    for name in ["h.0.", "h.1."]:
        qkv = dense(norm(x, f"{name}ln_1"), f"{name}attn.c_attn")
        q, k, v = qkv.reshape(len(x), 3, HEADS, -1).transpose(1, 2, 0, 3)
        shares = np.tril(np.exp(q @ k.swapaxes(1, 2) / 8))
        mixed = shares / shares.sum(-1, keepdims=True) @ v
        x = x + dense(mixed.swapaxes(0, 1).reshape(x.shape), f"{name}attn.c_proj")
        h = dense(norm(x, f"{name}ln_2"), f"{name}mlp.c_fc")
        h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
        x = x + dense(h, f"{name}mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].T


def test_it_decodes_greedily_without_compiling(example, weights):
    tokens = [TOKENS.index(piece) for piece in PIECES]
    count = POSITIONS - len(tokens)
    text, report = example("example_gpt2", ".", PROMPT, str(count), "logits.npy")
    np.testing.assert_allclose(np.load("logits.npy"), reference(weights, tokens)[None], atol=1e-3)
    for _ in range(count):
        tokens.append(int(reference(weights, tokens)[-1].argmax()))
    assert len(set(tokens[-count:])) > count / 2
    assert text == b"".join(TOKENS[token] for token in tokens) + b"\n"
    assert "with 0 compiles after the warm-up" in report
    assert "room for 32 tokens" in example("example_gpt2", ".", PROMPT, "23", status=1)[1]


def test_mistakes_are_named(example, weights):
    for words in [["."], [".", ""], [".", "a", "0"], [".", "a", "5x"]]:
        assert "usage:" in example("example_gpt2", *words, status=2)[1]
    assert "not UTF-8" in example("example_gpt2", ".", b"\xff", status=1)[1]
    assert "vocab.json: can't open" in example("example_gpt2", "missing", "a", status=1)[1]
    save_file({"other": np.zeros(1)}, "model.safetensors")
    assert "wte.weight" in example("example_gpt2", ".", "a", status=1)[1]
    Path("vocab.json").write_text("{")
    assert "not a JSON object" in example("example_gpt2", ".", "a", status=1)[1]
