"""Every operation of program text, for use in a function that `kiln.jit` traces.

The names and parameters are those of docs/language.md. The table comes from the library.
"""

from collections.abc import Callable
from typing import Any

from kiln._expr import OPERATIONS, Expr
from kiln._trace import current_trace


def _operation(name: str) -> Callable[..., Any]:
    def apply(*arguments: object, **keywords: object) -> Any:
        trace = current_trace()
        if trace is None:
            raise TypeError(f"kiln.ops.{name} works only inside a function that kiln.jit traces")
        return trace.apply(name, *arguments, **keywords)

    apply.__name__ = apply.__qualname__ = name
    return apply


# Only these give several results.
split: Callable[..., tuple[Expr, ...]] = _operation("split")
topk: Callable[..., tuple[Expr, Expr]] = _operation("topk")


def __getattr__(name: str) -> Callable[..., Expr]:
    if name not in OPERATIONS:
        raise AttributeError(f"Kiln has no operation {name!r}")
    return _operation(name)


def __dir__() -> list[str]:
    return sorted(OPERATIONS)
