"""The peers that torch.compile makes."""

import torch
from torch import Tensor

from kilnbench.cases import Case, Peer


def compiled_peer_names(case: Case, *, on_gpu: bool) -> list[str]:
    modes = ["compile", "tuned"] if on_gpu else ["compile"]
    return [*case.compiled_peers, *(modes if case.compiles else [])]


def compiled_peer(case: Case, name: str) -> Peer:
    """It is compiled at its first call."""

    # PyTorch keeps compiled code by function, so each mode gets a function of its own.
    def tuned(*inputs: Tensor) -> Tensor | tuple[Tensor, ...]:
        return case.eager(*inputs)

    peer: Peer
    if name == "compile":
        peer = torch.compile(case.eager, dynamic=False)
    elif name == "tuned":
        peer = torch.compile(tuned, dynamic=False, mode="max-autotune-no-cudagraphs")
    else:
        peer = case.compiled_peers[name]
    return peer
