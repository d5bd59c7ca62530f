"""The cases of attention."""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

from kilnbench.cases import Case, Peer
from kilnbench.programs import Program

WINDOW = 1024
CAP = 50

Keeps = Callable[[Tensor, Tensor], Tensor]


def _is_earlier(query: Tensor, key: Tensor) -> Tensor:
    return key <= query


def _is_in_window(query: Tensor, key: Tensor) -> Tensor:
    return (key <= query) & (query - key < WINDOW)


def _capped(score: Tensor) -> Tensor:
    return CAP * torch.tanh(score / CAP)


def _by_definition(
    q: Tensor, k: Tensor, v: Tensor, *, keeps: Keeps | None = None, caps: bool = False
) -> Tensor:
    """One head of the keys at a time, so that the scores fit. Those are in at least f32."""
    wide = torch.promote_types(q.dtype, torch.float32)
    queries, keys = (torch.arange(x.shape[-2], device=x.device) for x in (q, k))
    dropped = None if keeps is None else ~keeps(queries[:, None], keys)
    groups = q.unflatten(1, (k.shape[1], -1)).flatten(0, 1)
    heads = []
    for group, key, value in zip(groups, k.flatten(0, 1), v.flatten(0, 1), strict=True):
        scores = group.to(wide) @ key.to(wide).T * q.shape[-1] ** -0.5
        scores = _capped(scores) if caps else scores
        scores = scores if dropped is None else scores.masked_fill(dropped, -torch.inf)
        heads.append(scores.softmax(-1).to(value.dtype) @ value)
    return torch.stack(heads).view(q.shape)


def _exact(definition: Callable[..., Tensor]) -> Peer:
    return lambda *inputs: definition(*map(Tensor.double, inputs))


def _operations(keeps: Keeps | None) -> Callable[..., float]:
    """Each key that counts takes a multiplication and an addition in each of two products."""

    def count(q: Tensor, k: Tensor, _v: Tensor) -> float:
        if keeps is None:
            return 4 * int(k.shape[-2])
        queries, keys = (torch.arange(x.shape[-2], device=x.device) for x in (q, k))
        return 4 * int(keeps(queries[:, None], keys).sum()) / len(queries)

    return count


def _fused(name: str, *, causal: bool = False) -> Case:
    """PyTorch's own choice of kernel is `eager`, and its two fastest are peers too."""

    def eager(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        is_grouped = q.shape[1] != k.shape[1]
        return functional.scaled_dot_product_attention(
            q, k, v, is_causal=causal, enable_gqa=is_grouped
        )

    def only(backend: SDPBackend, *inputs: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return eager(*inputs)

    peers = {
        "flash2": partial(only, SDPBackend.FLASH_ATTENTION),
        "cudnn": partial(only, SDPBackend.CUDNN_ATTENTION),
    }
    keeps = _is_earlier if causal else None
    return Case(
        name,
        Program.load(name),
        eager,
        other_peers=peers,
        compiles=False,
        is_product=True,
        exact=_exact(partial(_by_definition, keeps=keeps)),
        operations=_operations(keeps),
    )


@cache
def _compiled_flex(length: int, device: torch.device) -> Callable[..., Tensor]:
    blocks = create_block_mask(
        lambda _batch, _head, query, key: _is_in_window(query, key),
        None,
        None,
        length,
        length,
        device,
    )
    compiled = torch.compile(flex_attention, dynamic=False, mode="max-autotune-no-cudagraphs")
    return partial(
        compiled,
        score_mod=lambda score, _batch, _head, _query, _key: _capped(score),
        block_mask=blocks,
    )


def _flex(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return _compiled_flex(q.shape[-2], q.device)(q, k, v)


_windowed = partial(_by_definition, keeps=_is_in_window, caps=True)

ATTENTION_CASES = {
    case.name: case
    for case in (
        _fused("attn_full"),
        _fused("attn_causal", causal=True),
        _fused("attn_d64", causal=True),
        Case(
            "attn_window_cap",
            Program.load("attn_window_cap"),
            _windowed,
            compiles=False,
            is_product=True,
            exact=_exact(_windowed),
            compiled_peers={"flex": _flex},
            operations=_operations(_is_in_window),
        ),
        _fused("attn_decode"),
    )
}
