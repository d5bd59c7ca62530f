"""Programs that can be called on arrays."""

import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

from kiln import _core
from kiln._core import DType
from kiln._libraries import is_array
from kiln._trace import as_number, current_trace

Values = tuple[object, ...]
StrPath = str | os.PathLike[str]


class CompileOptions(TypedDict, total=False):
    device: str | None
    """Where a call with no array runs."""
    fast_math: bool
    fuse: bool
    checked: bool


class Specialisation(NamedTuple):
    """What serves one kind of call. The extension reads these fields."""

    program: _core.Program
    captured: Values = ()
    pack: Callable[[Values], object] | None = None
    text: str = ""


def plain(value: object) -> object:
    """NumPy's scalars become Python's."""
    number = as_number(value)
    return value if number is None else number


def _listed(values: Sequence[object], name: str) -> Values:
    """An array is a sequence too, but of its rows."""
    if is_array(values):
        raise TypeError(f"{name} must be a sequence, such as [x], and not an array")
    return tuple(values)


class Function(_core.Dispatcher):
    """A program that is compiled for each kind of call that it meets.

    A call takes arrays and numbers. It returns one array, or a tuple of several, of the same
    library as its arguments, and its work is in order on that library's current stream.
    """

    def __init__(self, program: _core.Program) -> None:
        if not isinstance(program, _core.Program):
            raise TypeError(
                "make a Function with Function.parse(text), Function.load(file) or kiln.jit"
            )
        super().__init__(True)
        self._only = Specialisation(program)

    @staticmethod
    def parse(
        text: str,
        name: str = "",
        *,
        in_place: Mapping[int, int] | None = None,
        **options: Unpack[CompileOptions],
    ) -> "Function":
        """The `def` called `name` in program text, or the last one.

        `in_place` maps a result's position to that of the argument which it overwrites.
        """
        return Function(
            _core.Program.parse(text, name, _core.JitOptions(in_place or {}, **options))
        )

    @staticmethod
    def load(
        file: StrPath,
        name: str = "",
        *,
        in_place: Mapping[int, int] | None = None,
        **options: Unpack[CompileOptions],
    ) -> "Function":
        """As `parse`, from a `.kiln` file."""
        return Function(_core.Program.load(file, name, _core.JitOptions(in_place or {}, **options)))

    def run(self, arguments: Sequence[object], results: Sequence[object]) -> None:
        """Writes into dense `results`. One may be exactly an argument, but not overlap it."""
        layout, values = self._flatten(_listed(arguments, "arguments"), {})
        self._call_flat(layout, values, _listed(results, "results"))

    def result_types(self, *arguments: Any, **keywords: Any) -> list[tuple[DType, tuple[int, ...]]]:
        """The dtype and shape of each result of such a call. It compiles nothing."""
        made, values = self._resolve(arguments, keywords)
        return made.program.result_types(values)

    def explain(self, *arguments: Any, **keywords: Any) -> str:
        """What such a call would launch, and why. It compiles nothing."""
        made, values = self._resolve(arguments, keywords)
        return made.program.explain(values)

    def precompile(
        self, arguments: Sequence[object], dimensions: Mapping[str, tuple[int, int]] | None = None
    ) -> None:
        """Compiles for calls like this one, at each size from a dimension's least to its most."""
        made, values = self._resolve(_listed(arguments, "arguments"), {})
        made.program.precompile(values, dict(dimensions or {}))

    def tune(
        self,
        arguments: Sequence[object],
        *,
        candidates: int = 16,
        progress: Callable[[str], object] | None = None,
    ) -> None:
        """Times the schedules for calls like this one on scratch memory, and stores the winners."""
        made, values = self._resolve(_listed(arguments, "arguments"), {})
        made.program.tune(values, candidates, progress)

    def _resolve(
        self, arguments: Values, keywords: dict[str, Any]
    ) -> tuple[Specialisation, Values]:
        layout, values = self._flatten(arguments, keywords)
        made = self._specialise(layout, values)
        return made, values + made.captured

    def _flatten(self, arguments: Values, keywords: dict[str, Any]) -> tuple[Hashable, Values]:
        """A call's arrays and numbers, after all else about it."""
        if keywords:
            raise TypeError("program text takes its arguments by position")
        return None, tuple(map(plain, arguments))

    def _specialise(self, layout: Any, values: Values) -> Specialisation:
        """The extension asks this once for each set of types and sizes."""
        return self._only

    def _call_in_general(self, arguments: Values, keywords: dict[str, Any]) -> Any:
        """The extension sends here any call that is more than arrays and numbers by position."""
        if current_trace() is not None:
            raise TypeError("a traced function can call another, but not program text")
        return self._call_flat(*self._flatten(arguments, keywords), None)
