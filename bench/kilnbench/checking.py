"""Compares results with PyTorch's in f64."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from kilnbench.cases import Case

# How many roundings of the accumulator a long sum may be off by, relative to its typical size.
SUM_ROUNDINGS = 256
# The normwise error beyond which PyTorch must have been asked for something else.
LARGEST_PEER_ERROR = 1 / 32


class WrongResultError(Exception):
    """A result is further from the reference than is allowed."""


def as_list(results: Tensor | Sequence[Tensor]) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)


def as_bytes(tensor: Tensor) -> Tensor:
    return tensor.view(-1).view(torch.uint8)


def poison(results: Sequence[Tensor]) -> None:
    """Sets every bit, which is a NaN in each float dtype."""
    for result in results:
        as_bytes(result).fill_(0xFF)


def _check_elements(got: Tensor, exact: Tensor, slack: Tensor) -> None:
    rounding = torch.finfo(got.dtype).eps if got.is_floating_point() else 0
    allowed = rounding * exact.abs() + slack
    wrong = ~((got.double() - exact).abs() <= allowed).reshape(-1)
    if count := int(wrong.sum()):
        first = int(wrong.to(torch.uint8).argmax())
        raise WrongResultError(
            f"{count} of {wrong.numel()} elements are wrong; element {first} is "
            f"{float(got.reshape(-1)[first])}, and should be {float(exact.reshape(-1)[first])}"
        )


def _check_like_eager(got: Tensor, exact: Tensor, eager: Tensor) -> None:
    """The normwise error is within twice PyTorch's or one rounding, and no element stands out."""
    eager_error = eager.double() - exact
    rounding = torch.finfo(got.dtype).eps
    typical = exact.square().mean().sqrt()
    _check_elements(got, exact, 4 * torch.maximum(eager_error.abs().max(), rounding * typical))
    size = float(torch.linalg.vector_norm(exact))
    error = float(torch.linalg.vector_norm(got.double() - exact))
    allowed = max(2 * float(torch.linalg.vector_norm(eager_error)), rounding * size)
    if error > allowed:
        raise WrongResultError(
            f"the normwise error is {error / size:.3g}, and {allowed / size:.3g} is allowed"
        )


def _check_sum(got: Tensor, exact: Tensor, sum_of_squares: Tensor) -> None:
    accumulator = torch.promote_types(got.dtype, torch.float32)
    _check_elements(
        got, exact, SUM_ROUNDINGS * torch.finfo(accumulator).eps * sum_of_squares.sqrt()
    )


def check_product(got: Tensor, exact: Tensor, eager: Tensor) -> None:
    """Integers are exact. In f32 and f64 the order of the sum outweighs the last rounding."""
    norm = torch.linalg.vector_norm
    if not norm(eager.double() - exact) <= LARGEST_PEER_ERROR * norm(exact):
        raise WrongResultError("PyTorch itself is far from the reference")
    if not got.is_floating_point():
        _check_elements(got, exact, exact.new_zeros(()))
    elif got.dtype in (torch.float32, torch.float64):
        _check_sum(got, exact, exact.square().mean())
    else:
        _check_like_eager(got, exact, eager)


def check(case: Case, inputs: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    """Raises WrongResultError unless `results` are what `case` should make of `inputs`."""
    eager = as_list(case.eager(*case.for_peers(*inputs)))
    types, expected = ([(t.dtype, tuple(t.shape)) for t in each] for each in (results, eager))
    if types != expected:
        raise WrongResultError(f"the results are {types}, and should be {expected}")
    exact = as_list(case.exact(*inputs) if case.exact else case.eager(*map(Tensor.double, inputs)))
    guides = as_list(case.eager(*(x.double().square() for x in inputs))) if case.is_sum else eager
    check_one: Callable[[Tensor, Tensor, Tensor], None] = (
        _check_sum if case.is_sum else check_product if case.is_product else _check_like_eager
    )
    for number, triple in enumerate(zip(results, exact, guides, strict=True)):
        try:
            check_one(*triple)
        except WrongResultError as error:
            raise WrongResultError(f"result {number}: {error}") from None
