"""PyTorch's side of bench/models, on the weights and inputs that Kiln's side saved."""

import gc
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import torch
from safetensors.torch import load_file
from torch import Tensor
from torch._inductor.utils import fresh_cache
from torch.nn import functional
from transformers import GPT2Config, GPT2LMHeadModel

from kilnbench.models import Timing

WARM_UP_CALLS = 20
TIMED_CALLS = 50
LARGEST_ERROR_RATIO = 1.5
# How far below the best a chosen token's f32 logit may be, in deviations of the logits.
LARGEST_SHORTFALL = 0.1
HEAD_SIZE = 64
VOCABULARY_MULTIPLE = 64  # As in examples/gpt2/model.hpp.

Compiler = Callable[[Callable[..., Tensor]], Callable[..., Tensor]]


class Peer(Protocol):
    device: str
    calls: int

    def judge(self) -> tuple[bool, str]:
        """Whether Kiln's result is good enough, and the figures."""

    def caller(self, compiled: Compiler) -> Callable[[], object]:
        """What is timed, in bf16."""


def _judge_error(kiln: Tensor, of: Callable[[torch.dtype], Tensor]) -> tuple[bool, str]:
    truth = of(torch.float32).cpu()
    ours, theirs = (
        float((result.float().cpu() - truth).norm() / truth.norm())
        for result in (kiln, of(torch.bfloat16))
    )
    verdict = f"bf16 error against f32: Kiln {ours:.3g}, PyTorch {theirs:.3g}"
    return ours <= LARGEST_ERROR_RATIO * theirs, verdict


class Saved:
    def __init__(self, folder: Path, device: str) -> None:
        self.device = device
        self.calls = TIMED_CALLS
        self.weights = load_file(folder / "model.safetensors")
        values = load_file(folder / "values.safetensors")
        self.input = values["input"].to(device)
        self.result = values["result"]


class Scoring(Saved):
    def model(self, dtype: torch.dtype) -> Any:
        vocabulary, width = self.weights["wte.weight"].shape
        config = GPT2Config(
            vocab_size=vocabulary,
            n_positions=len(self.weights["wpe.weight"]),
            n_embd=width,
            n_head=width // HEAD_SIZE,
            n_layer=sum(name.endswith("ln_1.weight") for name in self.weights),
            bos_token_id=0,
            eos_token_id=0,
        )
        with torch.device(self.device):
            model = GPT2LMHeadModel(config)
        model.transformer.load_state_dict(self.weights)
        return model.to(dtype).eval()

    def judge(self) -> tuple[bool, str]:
        rows = len(self.result)
        return _judge_error(
            self.result, lambda dtype: self.model(dtype)(self.input[-1:]).logits[0, -rows:]
        )

    def caller(self, compiled: Compiler) -> Callable[[], object]:
        model = self.model(torch.bfloat16)
        run = compiled(lambda tokens: model(tokens, use_cache=False).logits)
        return lambda: run(self.input)


class PaddedScoring(Scoring):
    """Like Kiln's example, it gives a view of logits whose rows are aligned."""

    def caller(self, compiled: Compiler) -> Callable[[], object]:
        body = self.model(torch.bfloat16).transformer
        vocabulary = len(body.wte.weight)
        body.wte.weight.data = functional.pad(
            body.wte.weight, (0, 0, 0, -vocabulary % VOCABULARY_MULTIPLE)
        )

        def logits(tokens: Tensor) -> Tensor:
            states = body(tokens, use_cache=False).last_hidden_state
            return functional.linear(states, body.wte.weight)

        run = compiled(logits)
        return lambda: run(self.input)[..., :vocabulary]


class Decoding(Scoring):
    """With a cache of a fixed size, so that a step can be one graph."""

    def __init__(self, folder: Path, device: str) -> None:
        super().__init__(folder, device)
        self.calls = len(self.result) - WARM_UP_CALLS - 2

    def judge(self) -> tuple[bool, str]:
        chosen = self.result.to(self.device)
        tokens = torch.cat([self.input[0], chosen[:-1]])
        logits = self.model(torch.float32)(tokens[None]).logits[0, -len(chosen) :]
        below = logits.amax(-1) - logits.gather(-1, chosen[:, None])[:, 0]
        worst = float(below.max() / logits.std())
        same = int((below == 0).sum())
        verdict = f"{same} of {len(chosen)} tokens are f32's; none is {worst:.3g} deviations worse"
        return worst <= LARGEST_SHORTFALL, verdict

    def caller(self, compiled: Compiler) -> Callable[[], object]:
        model = self.model(torch.bfloat16)
        body, config = model.transformer, model.config
        shape = (1, config.n_head, config.n_positions, HEAD_SIZE)
        cache = [[body.wte.weight.new_zeros(shape) for _ in "kv"] for _ in body.h]
        token = self.input[:, -1:].clone()
        position = token.new_full((1,), self.input.shape[1])
        for tensor in [token, position, *(half for layer in cache for half in layer)]:
            torch._dynamo.mark_static_address(tensor)

        def step() -> Tensor:
            x = body.wte(token) + body.wpe(position)
            mask = (torch.arange(config.n_positions, device=x.device) <= position)[None]
            for block, (keys, values) in zip(body.h, cache, strict=True):
                q, k, v = block.attn.c_attn(block.ln_1(x)).view(3, 1, -1, 1, HEAD_SIZE)
                keys.index_copy_(2, position, k)
                values.index_copy_(2, position, v)
                mixed = functional.scaled_dot_product_attention(q, keys, values, mask)
                x = x + block.attn.c_proj(mixed.reshape(x.shape))
                x = x + block.mlp(block.ln_2(x))
            position.add_(1)
            return token.copy_(model.lm_head(body.ln_f(x)).argmax(-1))

        return compiled(step)


class Classifying(Saved):
    def network(self, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        weights = {name: tensor.to(self.device, dtype) for name, tensor in self.weights.items()}
        for name, tensor in weights.items():
            if tensor.dim() == 4:
                weights[name] = tensor.contiguous(memory_format=torch.channels_last)
        blocks = sorted(name[: -len("bn2.bias")] for name in weights if name.endswith("bn2.bias"))

        def normed(x: Tensor, conv: str, norm: str, stride: int) -> Tensor:
            filters = weights[f"{conv}.weight"]
            y = functional.conv2d(x, filters, None, stride, filters.shape[-1] // 2)
            parts = ("running_mean", "running_var", "weight", "bias")
            return functional.batch_norm(y, *[weights[f"{norm}.{part}"] for part in parts])

        def logits(images: Tensor) -> Tensor:
            x = normed(images.to(dtype).permute(0, 3, 1, 2), "conv1", "bn1", 2)
            x = functional.max_pool2d(x.relu(), 3, 2, 1)
            for name in blocks:
                stride = 2 if f"{name}downsample.0.weight" in weights else 1
                inner = normed(x, f"{name}conv1", f"{name}bn1", stride).relu()
                if stride == 2:
                    x = normed(x, f"{name}downsample.0", f"{name}downsample.1", stride)
                x = (x + normed(inner, f"{name}conv2", f"{name}bn2", 1)).relu()
            return functional.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])

        return logits

    def judge(self) -> tuple[bool, str]:
        return _judge_error(self.result, lambda dtype: self.network(dtype)(self.input))

    def caller(self, compiled: Compiler) -> Callable[[], object]:
        torch.backends.cudnn.benchmark = True
        run = compiled(self.network(torch.bfloat16))
        return lambda: run(self.input)


def load_peer(case: str, folder: Path, device: str) -> Peer:
    torch.set_grad_enabled(False)
    torch.backends.cudnn.allow_tf32 = False
    torch.backends.cudnn.benchmark = False
    kinds: dict[str, Callable[[Path, str], Peer]] = {
        "gpt2": Scoring,
        "decode": Decoding,
        "resnet18": Classifying,
    }
    return kinds[case.split("/")[0]](folder, device)


def time_peer(peer: Peer, *, compiles: bool) -> Timing:
    """From an empty cache and by the host's clock, as Kiln's side is."""
    with fresh_cache():
        return _time_calls(peer, compiles=compiles)


def _time_calls(peer: Peer, *, compiles: bool) -> Timing:
    is_gpu = peer.device != "cpu"
    torch._dynamo.reset()
    gc.collect()

    def compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        result: Callable[..., Tensor] = torch.compile(
            function, mode="reduce-overhead", dynamic=False, disable=not compiles
        )
        return result

    call = peer.caller(compiled)

    def seconds(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if is_gpu:
            torch.cuda.synchronize(peer.device)
        return time.perf_counter() - start

    seconds(0)
    if is_gpu:
        torch.cuda.reset_peak_memory_stats(peer.device)
    first = seconds(1)
    seconds(WARM_UP_CALLS)
    us = seconds(peer.calls) / peer.calls * 1e6
    return Timing(us, first, torch.cuda.max_memory_allocated(peer.device) if is_gpu else None)
