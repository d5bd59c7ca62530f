"""Runs the two example programs on the CPU in f32, and compares them with transformers and timm.

Exits with 1 unless every logit is within 1e-3, and GPT-2's 50 greedy tokens are the same.
"""

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoTokenizer, GPT2LMHeadModel

from kilnbench import BUILD

TOLERANCE = 1e-3
NEW_TOKENS = 50
PROMPTS = (
    "The kiln was fired for three days, and when",
    "Naïve  café owners don't pay ¥1200 for 陶器 🙂\n\n\tDo they? ",
)
SIDE = 224


def _run(program: str, *arguments: str | Path) -> str:
    command = [BUILD / "bin" / program, *arguments]
    output = subprocess.check_output(command, env=os.environ | {"KILN_DEVICE": "cpu"})
    return output.decode(errors="replace")


def _agrees(name: str, file: Path, expected: torch.Tensor) -> bool:
    logits = np.load(file)
    is_alike = logits.shape == expected.shape
    difference = float(np.abs(logits - expected.numpy()).max()) if is_alike else np.inf
    print(f"{name}: the largest difference among {logits.size} logits is {difference:.2g}")
    return difference <= TOLERANCE


def _check_gpt2(folder: Path, scratch: Path) -> bool:
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = GPT2LMHeadModel.from_pretrained(folder).float().eval()
    is_right = True
    for prompt in PROMPTS:
        text = _run("example_gpt2", folder, prompt, str(NEW_TOKENS), scratch / "logits.npy")
        tokens = torch.tensor([tokenizer.encode(prompt)])
        is_right &= _agrees("GPT-2", scratch / "logits.npy", model(tokens).logits)
        for _ in range(NEW_TOKENS):
            logits = model(tokens, logits_to_keep=1).logits
            tokens = torch.cat([tokens, logits.argmax(-1)], -1)
        is_same = text == tokenizer.decode(tokens[0], clean_up_tokenization_spaces=False) + "\n"
        print(f"GPT-2: {NEW_TOKENS} greedy tokens {'are the same' if is_same else 'DIFFER'}")
        is_right &= is_same
    return is_right


def _check_resnet(folder: Path, scratch: Path) -> bool:
    """On an image of the model's own size, so that no scaling is compared."""
    model = timm.create_model("resnet18").eval()
    model.load_state_dict(load_file(folder / "model.safetensors"))
    coarse = np.random.default_rng(0).integers(0, 256, (14, 14, 3), np.uint8)
    image = Image.fromarray(coarse).resize((SIDE, SIDE))
    image.save(scratch / "image.png")
    _run("example_resnet", folder, scratch / "image.png", scratch / "logits.npy")
    mean, deviation = (torch.tensor(model.default_cfg[key]) for key in ("mean", "std"))
    pixels = (torch.tensor(np.array(image)) / 255 - mean) / deviation
    return _agrees("ResNet-18", scratch / "logits.npy", model(pixels.permute(2, 0, 1)[None]))


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/check_models", description=__doc__)
    parser.add_argument("--gpt2", type=Path, metavar="FOLDER", help="of openai-community/gpt2")
    parser.add_argument("--resnet", type=Path, metavar="FOLDER", help="of timm/resnet18.a1_in1k")
    options = parser.parse_args()
    if not options.gpt2 and not options.resnet:
        parser.error("give --gpt2, --resnet or both")
    torch.set_grad_enabled(False)
    checks = [(_check_gpt2, options.gpt2), (_check_resnet, options.resnet)]
    with tempfile.TemporaryDirectory() as scratch:
        verdicts = [check(folder, Path(scratch)) for check, folder in checks if folder]
    return int(not all(verdicts))
