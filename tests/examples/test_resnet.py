"""The ResNet example on a tiny seeded model, against NumPy."""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

CLASSES = 10
# Each convolution's norm and the shape of its filters.
LAYERS = {
    "conv1": ("bn1", (8, 3, 7, 7)),
    "layer1.0.conv1": ("layer1.0.bn1", (8, 8, 3, 3)),
    "layer1.0.conv2": ("layer1.0.bn2", (8, 8, 3, 3)),
    "layer2.0.conv1": ("layer2.0.bn1", (16, 8, 3, 3)),
    "layer2.0.conv2": ("layer2.0.bn2", (16, 16, 3, 3)),
    "layer2.0.downsample.0": ("layer2.0.downsample.1", (16, 8, 1, 1)),
}
NORM = ["running_mean", "running_var", "weight", "bias"]


def windows(x, side, stride, fill=0):
    padded = np.pad(x, [(side // 2,) * 2] * 2 + [(0, 0)], constant_values=fill)
    return sliding_window_view(padded, (side, side), (0, 1))[::stride, ::stride]


def reference(weights, pixels):
    def layer(x, name, stride=1):
        norm, shape = LAYERS[name]
        y = np.tensordot(
            windows(x, shape[-1], stride), weights[f"{name}.weight"], [[2, 3, 4], [1, 2, 3]]
        )
        mean, variance, scale, shift = (weights[f"{norm}.{part}"] for part in NORM)
        return (y - mean) / np.sqrt(variance + 1e-5) * scale + shift

    x = (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = windows(layer(x, "conv1", 2).clip(0), 3, 2, -np.inf).max((-2, -1))
    x = (x + layer(layer(x, "layer1.0.conv1").clip(0), "layer1.0.conv2")).clip(0)
    inner = layer(layer(x, "layer2.0.conv1", 2).clip(0), "layer2.0.conv2")
    x = (inner + layer(x, "layer2.0.downsample.0", 2)).clip(0)
    return weights["fc.weight"] @ x.mean((0, 1)) + weights["fc.bias"]


def test_it_classifies_the_middle_of_an_image(example):
    random = np.random.default_rng(0)
    weights = {"fc.weight": random.normal(0, 0.3, (CLASSES, 16)), "fc.bias": random.random(CLASSES)}
    for name, (norm, shape) in LAYERS.items():
        weights[f"{name}.weight"] = random.normal(0, 0.15, shape)
        weights |= {f"{norm}.{part}": random.uniform(0.5, 1.5, shape[0]) for part in NORM}
    save_file({name: x.astype(np.float32) for name, x in weights.items()}, "model.safetensors")
    Path("labels.txt").write_text("".join(f"kind {number}\n" for number in range(CLASSES)))
    # 95% of the shorter side is twice what the model takes.
    pixels = random.integers(0, 256, (472, 500, 3), np.uint8)
    Path("image.ppm").write_bytes(b"P6 500 472 255\n" + pixels.tobytes())

    text, _ = example("example_resnet", ".", "image.ppm", "logits.npy")
    logits = reference(weights, pixels[12:460, 26:474].reshape(224, 2, 224, 2, 3).mean((1, 3)))
    np.testing.assert_allclose(np.load("logits.npy"), logits[None], atol=1e-4)
    shares = 100 * np.exp(logits) / np.exp(logits).sum()
    expected = [f"{shares[n]:5.1f}%  class {n}  kind {n}" for n in np.argsort(-logits)[:5]]
    assert text.decode().splitlines() == expected


def test_mistakes_are_named(example):
    Path("text.png").write_text("not an image")
    Path("image.ppm").write_bytes(b"P6 1 1 255\nabc")
    assert "usage:" in example("example_resnet", ".", status=2)[1]
    assert "text.png: can't be read" in example("example_resnet", ".", "text.png", status=1)[1]
    assert "model.safetensors" in example("example_resnet", ".", "image.ppm", status=1)[1]
