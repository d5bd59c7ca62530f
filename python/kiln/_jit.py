"""`kiln.jit`: functions that are traced into program text."""

import functools
import inspect
import threading
import types
import warnings
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any, Unpack, overload

from kiln import _core
from kiln._core import DType
from kiln._expr import Expr
from kiln._function import CompileOptions, Function, Specialisation, Values, plain
from kiln._libraries import is_array
from kiln._structure import Branch, Structure, count_leaves, flatten, rebuild
from kiln._trace import Trace, as_number, current_trace, is_free_name

_TRACES_KEPT = 64
_TRACES_BEFORE_WARNING = 8

# The arguments by position, then each keyword with its argument.
Layout = tuple[tuple[Structure, ...], tuple[tuple[str, Structure], ...]]
# The parameter that an input belongs to, its dtype, and its sizes or their names.
Input = tuple[str, DType, tuple[int | str, ...]]


class TraceOptions(CompileOptions, total=False):
    dynamic: Mapping[str, Mapping[int, str]]
    """Names the axes whose sizes are passed at run time, as in `{"x": {0: "rows"}}`."""
    static: str | Collection[str]
    """The parameters whose numbers are compiled in, such as an axis."""
    in_place: Mapping[int, str]
    """From a result's position to the parameter that it overwrites."""


def _is_input(value: object) -> bool:
    return is_array(value) or as_number(value) is not None


def _is_result(value: object) -> bool:
    return isinstance(value, Expr) or _is_input(value)


def _is_mapping_of(option: object, kind: type) -> bool:
    return isinstance(option, Mapping) and all(isinstance(each, kind) for each in option.values())


class Jitted(Function):
    """What `jit` makes of a Python function."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        dynamic: Mapping[str, Mapping[int, str]] | None = None,
        static: str | Collection[str] = (),
        in_place: Mapping[int, str] | None = None,
        **options: Unpack[CompileOptions],
    ) -> None:
        _core.Dispatcher.__init__(self, not static)
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._dynamic = dynamic or {}
        self._static = {static} if isinstance(static, str) else set(static)
        self._in_place = in_place or {}
        self._options = options
        self._name = getattr(function, "__name__", "traced")
        self._parameters = inspect.signature(function).parameters
        self._positional = [p.name for p in self._parameters.values() if p.kind < p.KEYWORD_ONLY]
        self._traces: OrderedDict[Hashable, Specialisation] = OrderedDict()
        self._lock = threading.RLock()
        self._last_inputs: tuple[Input, ...] = ()
        self._size_changes = 0
        self._check_options()

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def source(self, *arguments: Any, **keywords: Any) -> str:
        """The program text of such a call. The arrays that it captures are its last inputs."""
        return self._resolve(arguments, keywords)[0].text

    def _check_options(self) -> None:
        if unknown := self._options.keys() - CompileOptions.__annotations__.keys():
            raise TypeError(f"jit has no option {unknown.pop()!r}")
        if not _is_mapping_of(self._dynamic, Mapping):
            raise TypeError("dynamic must name each axis, as in {'x': {0: 'rows'}}")
        if not _is_mapping_of(self._in_place, str):
            raise TypeError("in_place must give each result a parameter, as in {0: 'weights'}")
        for name in (*self._dynamic, *self._static, *self._in_place.values()):
            if name not in self._parameters:
                raise TypeError(f"{self._name} has no parameter {name!r}")
        for axes in self._dynamic.values():
            for dimension in axes.values():
                if not is_free_name(dimension):
                    raise ValueError(f"{dimension!r} can't be the name of a dimension")

    def _parameter_at(self, position: int) -> str:
        """Past the named ones, it is that of `*args`. If there is none, the call will fail."""
        return (
            self._positional[min(position, len(self._positional) - 1)] if self._positional else ""
        )

    def _flatten(self, arguments: Values, keywords: dict[str, Any]) -> tuple[Hashable, Values]:
        if not keywords and not self._static and all(map(is_array, arguments)):
            return None, arguments
        leaves: list[object] = []

        def take(name: str, value: object) -> Structure:
            # A number in a tuple, list or dict is a constant, such as a shape or some axes.
            by_value = name not in self._static and as_number(value) is not None
            return flatten(value, _is_input if by_value else is_array, leaves)

        positional = tuple(take(self._parameter_at(i), value) for i, value in enumerate(arguments))
        named = tuple((name, take(name, value)) for name, value in keywords.items())
        is_plain = not named and all(structure is None for structure in positional)
        return None if is_plain else (positional, named), tuple(map(plain, leaves))

    def _call_in_general(self, arguments: Values, keywords: dict[str, Any]) -> Any:
        if current_trace() is not None:
            return self._function(*arguments, **keywords)
        return self._call_flat(*self._flatten(arguments, keywords), None)

    def _specialise(self, layout: Layout | None, values: Values) -> Specialisation:
        layout = layout or ((None,) * len(values), ())
        owners = [(self._parameter_at(i), part) for i, part in enumerate(layout[0])] + [*layout[1]]
        names = [name for name, part in owners for _ in range(count_leaves(part))]
        inputs = tuple(map(self._input, names, values))
        key = (layout, inputs)
        with self._lock:
            if key not in self._traces:
                self._traces[key] = self._trace(layout, inputs)
                self._watch_sizes(inputs)
            self._traces.move_to_end(key)
            if len(self._traces) > _TRACES_KEPT:
                self._traces.popitem(last=False)
            return self._traces[key]

    def _input(self, name: str, value: object) -> Input:
        dtype, shape = _core.type_of(value)
        sizes: list[int | str] = [*shape]
        for axis, dimension in self._dynamic.get(name, {}).items():
            if not -len(shape) <= axis < len(shape):
                raise ValueError(f"{self._name}: {name} has the shape {shape}, so no axis {axis}")
            sizes[axis] = dimension
        return name, dtype, tuple(sizes)

    def _trace(self, layout: Layout, inputs: tuple[Input, ...]) -> Specialisation:
        names = [name for name, _, _ in inputs]
        dimensions = {size for _, _, sizes in inputs for size in sizes}
        trace = Trace(_core.TextSession())
        parameters = []
        for position, (name, dtype, sizes) in enumerate(inputs):
            usable = is_free_name(name) and names.count(name) == 1 and name not in dimensions
            parameters.append(trace.declare(name if usable else f"_arg{position}", dtype, sizes))

        leaves = iter(parameters)
        arguments = [rebuild(part, leaves) for part in layout[0]]
        keywords = {name: rebuild(part, leaves) for name, part in layout[1]}
        with trace.active():
            returned = self._function(*arguments, **keywords)
        results: list[object] = []
        structure = flatten(returned, _is_result, results)
        if not results:
            raise TypeError(f"{self._name} returns no array")

        text = trace.text(self._name if is_free_name(self._name) else "traced", results)
        in_place = {result: self._position(name, names) for result, name in self._in_place.items()}
        program = _core.Program.parse(text, "", _core.JitOptions(in_place, **self._options))
        return Specialisation(program, tuple(trace.captured), _packer(structure), text)

    def _position(self, name: str, names: list[str]) -> int:
        if names.count(name) != 1:
            raise TypeError(f"{self._name}: to be written in place, {name} must be one array")
        return names.index(name)

    def _watch_sizes(self, inputs: tuple[Input, ...]) -> None:
        """Warns, once, when it is changing sizes that have caused many traces."""
        changes = [
            (name, axis)
            for (name, _, sizes), (_, _, before) in zip(inputs, self._last_inputs, strict=False)
            if len(sizes) == len(before)
            for axis in range(len(sizes))
            if sizes[axis] != before[axis]
        ]
        self._last_inputs = inputs
        self._size_changes += bool(changes)
        if changes and self._size_changes == _TRACES_BEFORE_WARNING:
            name, axis = changes[0]
            warnings.warn(
                f"{self._name} has been compiled again {self._size_changes} times for new sizes; "
                f"to compile once, give kiln.jit dynamic={{{name!r}: {{{axis}: 'n'}}}}",
                RuntimeWarning,
                stacklevel=3,
            )


def _packer(structure: Structure) -> Callable[[Values], object] | None:
    """None for one array or a tuple of several, which the extension makes by itself."""
    count = count_leaves(structure)
    if structure is None or (count > 1 and structure == Branch(tuple, (), (None,) * count)):
        return None
    return lambda results: rebuild(structure, iter(results))


@overload
def jit(**options: Unpack[TraceOptions]) -> Callable[[Callable[..., Any]], Jitted]: ...


@overload
def jit(function: Callable[..., Any], /, **options: Unpack[TraceOptions]) -> Jitted: ...


def jit(function: Callable[..., Any] | None = None, /, **options: Unpack[TraceOptions]) -> Any:
    """Compiles a function of arrays into fused kernels. It is traced once for each set of types."""
    if function is None:
        return lambda decorated: Jitted(decorated, **options)
    return Jitted(function, **options)
