"""Writes what a Python function does to its arguments as program text."""

import inspect
import json
import numbers
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from keyword import iskeyword
from typing import Any

from kiln import _core
from kiln._core import DType
from kiln._dtypes import as_dtype
from kiln._expr import Expr
from kiln._libraries import is_array

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_PLAIN_STRING = re.compile(r"[ !#-\[\]-~]*")
_PREDEFINED = {"inf", "nan", "pi", *DType.__members__}

_current: ContextVar["Trace | None"] = ContextVar("trace", default=None)


def current_trace() -> "Trace | None":
    return _current.get()


def is_free_name(name: str) -> bool:
    """Whether it can name something in program text. The tracer's own names start with `_`."""
    return bool(_NAME.fullmatch(name)) and not iskeyword(name) and name not in _PREDEFINED


def as_number(value: object) -> bool | int | float | None:
    """Python's own number, of one of Python's or NumPy's."""
    if type(value).__module__ in {"numpy", "ml_dtypes"} and not is_array(value):
        value = value.item() if hasattr(value, "item") and not isinstance(value, type) else None
    if isinstance(value, bool):
        return value
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else None


def _definition(name: str, parameters: Iterable[str], lines: Iterable[str]) -> str:
    body = "".join(f"    {line}\n" for line in lines)
    return f"def {name}({', '.join(parameters)}):\n{body}"


class Trace:
    """One `def` in the making. Each step is evaluated at once, so a mistake is raised at its line.

    The exception is a function of single elements, such as attention's `score_fn`. It is written
    out with no session, since its parameters' types are known only to the operation that takes it.
    """

    def __init__(self, session: _core.TextSession | None) -> None:
        self.captured: list[object] = []
        self._session = session
        self._parameters: list[str] = []
        self._lines: list[str] = []
        self._helpers: list[str] = []
        self._captures: dict[int, Expr] = {}

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    def declare(self, name: str, dtype: DType, shape: Sequence[int | str]) -> Expr:
        """A new parameter. A size that is a string names a dimension."""
        sizes = f"[{', '.join(map(str, shape))}]" if shape else ""
        parameter = f"{name}: {dtype.name}{sizes}"
        result: Expr = self._evaluate(name, [parameter], [])
        self._parameters.append(parameter)
        return result

    def apply(self, operation: str, /, *arguments: object, **keywords: object) -> Any:
        if wrong := [keyword for keyword in keywords if not _NAME.fullmatch(keyword)]:
            raise TypeError(f"{operation} has no parameter {wrong[0]!r}")
        slots = ["{}"] * len(arguments) + [f"{keyword}={{}}" for keyword in keywords]
        return self.derive(f"{operation}({', '.join(slots)})", *arguments, *keywords.values())

    def subscript(self, whole: Expr, index: object) -> Any:
        slots: list[str] = []
        operands: list[object] = []
        for part in index if isinstance(index, tuple) else (index,):
            bounds = (part.start, part.stop, part.step) if isinstance(part, slice) else (part,)
            left_out = [isinstance(part, slice) and bound is None for bound in bounds]
            slots.append(":".join("" if absent else "{}" for absent in left_out))
            operands += [
                bound for bound, absent in zip(bounds, left_out, strict=True) if not absent
            ]
        return self.derive(f"{{}}[{', '.join(slots) or '...'}]", whole, *operands)

    def derive(self, pattern: str, *operands: object) -> Any:
        """The value of `pattern`, with an operand in place of each `{}`."""
        if current_trace() is not self:
            raise self._stray()
        expression = pattern.format(*map(self._spell, operands))
        name = f"_{len(self._lines)}"
        line = f"{name} = {expression}"
        result = self._evaluate(name, [], [line])
        self._lines.append(line)
        return result

    def text(self, name: str, results: Sequence[object]) -> str:
        # Spelling a result may capture an array, so it comes first.
        last = f"return {', '.join(map(self._spell, results))}"
        whole = _definition(name, self._parameters, [*self._lines, last])
        return "\n\n".join([*self._helpers, whole])

    def _evaluate(self, name: str, parameters: list[str], lines: list[str]) -> Any:
        if self._session is None:
            return Expr(self, name, None)
        helpers = self._helpers if any("_fn" in line for line in lines) else []
        step = _definition("_step", parameters, [*lines, f"return {name}"])
        return self._value(name, json.loads(self._session.step("".join([*helpers, step]))))

    def _value(self, text: str, described: Any) -> Any:
        if isinstance(described, list):
            return tuple(self._value(f"{text}[{i}]", item) for i, item in enumerate(described))
        return Expr(self, text, described) if isinstance(described, dict) else described

    def _spell(self, value: object) -> str:
        if isinstance(value, Expr):
            if value._trace is not self:
                raise self._stray()
            return value._text
        if value is None or value is Ellipsis:
            return "None" if value is None else "..."
        if dtype := as_dtype(value):
            return dtype.name
        if isinstance(value, str):
            if not _PLAIN_STRING.fullmatch(value):
                raise ValueError(f"no operation takes the string {value!r}")
            return f'"{value}"'
        if (number := as_number(value)) is not None:
            return f"({number})" if str(number).startswith("-") else str(number)
        if isinstance(value, tuple):
            return f"({', '.join(map(self._spell, value))}{',' * (len(value) == 1)})"
        if isinstance(value, list | range):
            return f"[{', '.join(map(self._spell, value))}]"
        if is_array(value):
            return self._capture(value)._text
        if callable(value) and not isinstance(value, type):
            return self._define_helper(value)
        raise TypeError(f"a traced function can't compute with {value!r}")

    def _capture(self, array: object) -> Expr:
        if self._session is None:
            raise self._stray()
        if id(array) not in self._captures:
            name = f"_captured{len(self.captured)}"
            self._captures[id(array)] = self.declare(name, *_core.type_of(array))
            self.captured.append(array)
        return self._captures[id(array)]

    def _define_helper(self, function: Callable[..., object]) -> str:
        if self._session is None:
            raise TypeError("a function of single elements can't pass on another function")
        helper = Trace(None)
        helper._parameters = [
            f"_p{position}"
            for position, parameter in enumerate(inspect.signature(function).parameters.values())
            if parameter.default is parameter.empty
        ]
        name = f"_fn{len(self._helpers)}"
        with helper.active():
            result = function(*(Expr(helper, text, None) for text in helper._parameters))
        self._helpers.append(helper.text(name, [result]))
        return name

    def _stray(self) -> TypeError:
        now = current_trace() or self
        if now._session is None or self._session is None:
            return TypeError("a function of single elements can use only its own parameters")
        return TypeError("a traced value was used outside the call that made it")
