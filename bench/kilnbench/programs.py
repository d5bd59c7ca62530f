"""The programs under bench/programs, at their own shapes and dtypes or at others."""

import ast
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from kilnbench import BENCH


@dataclass(frozen=True)
class Parameter:
    dtype: str
    shape: tuple[int, ...]


def _main_def(module: ast.Module) -> ast.FunctionDef:
    return [node for node in module.body if isinstance(node, ast.FunctionDef)][-1]


def _read_parameter(argument: ast.arg) -> Parameter:
    if not isinstance(argument.annotation, ast.Subscript):
        raise TypeError(f"parameter {argument.arg} needs a shape")
    shape = ast.literal_eval(argument.annotation.slice)
    dtype = ast.unparse(argument.annotation.value)
    return Parameter(dtype, shape if isinstance(shape, tuple) else (shape,))


@dataclass(frozen=True)
class Program:
    """Program text is a subset of Python, so Python's own parser can change its signature."""

    source: str
    parameters: tuple[Parameter, ...]

    @classmethod
    def load(cls, name: str) -> Self:
        source = (BENCH / "programs" / f"{name}.kiln").read_text(encoding="utf-8")
        return cls(source, tuple(map(_read_parameter, _main_def(ast.parse(source)).args.args)))

    def with_shapes(self, shapes: Sequence[Sequence[int]]) -> Self:
        pairs = zip(self.parameters, shapes, strict=True)
        return replace(self, parameters=tuple(Parameter(p.dtype, tuple(s)) for p, s in pairs))

    def with_sizes(self, change: Callable[[int], int]) -> Self:
        """Changes every size, so that those that were equal stay equal."""
        return self.with_shapes([[change(size) for size in p.shape] for p in self.parameters])

    def with_dtype(self, dtype: str) -> Self:
        """Changes the first parameter's dtype, wherever it occurs."""
        old = self.parameters[0].dtype
        changed = (replace(p, dtype=dtype) if p.dtype == old else p for p in self.parameters)
        return replace(self, parameters=tuple(changed))

    def text(self, named_axis: int | None = None) -> str:
        """The text. `named_axis` counts from the end, and names that size of each parameter."""
        module = ast.parse(self.source)
        for argument, parameter in zip(_main_def(module).args.args, self.parameters, strict=True):
            axes = enumerate(parameter.shape, start=-len(parameter.shape))
            sizes = ", ".join("N" if axis == named_axis else str(size) for axis, size in axes)
            argument.annotation = ast.Name(f"{parameter.dtype}[{sizes}]")
        return ast.unparse(module) + "\n"
