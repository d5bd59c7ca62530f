"""The values that a traced function computes with."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from kiln import _core
from kiln._core import DType

if TYPE_CHECKING:
    from kiln._trace import Trace

OPERATIONS = frozenset(_core.TextSession.operations())

# NumPy's first names for what program text knows by their second.
_NUMPY_ALIASES = {"absolute": "abs", "remainder": "mod", "amax": "max", "amin": "min"}

_Operator = Callable[["Expr", object], "Expr"]


def _operator(symbol: str, *, reflected: bool = False) -> _Operator:
    def apply(self: "Expr", other: object) -> "Expr":
        left, right = (other, self) if reflected else (self, other)
        return self._derive(f"{{}} {symbol} {{}}", left, right)

    return apply


class Expr:
    """A tensor or a named dimension in a function that is being traced. It holds no data.

    It has NumPy's operators and subscripts, and each of `kiln.ops` as a method.
    """

    __slots__ = ("_text", "_trace", "_type")

    def __init__(self, trace: "Trace", text: str, described: dict[str, Any] | None) -> None:
        self._trace = trace
        self._text = text
        self._type = described

    @property
    def dtype(self) -> DType:
        return DType[self._known_type()["dtype"]]

    @property
    def shape(self) -> "tuple[int | Expr, ...]":
        """A size is an int, unless it depends on a named dimension."""
        return tuple(
            size if isinstance(size, int) else self._dimension(axis, size)
            for axis, size in enumerate(self._known_type()["shape"])
        )

    @property
    def ndim(self) -> int:
        return len(self._known_type()["shape"])

    @property
    def size(self) -> "int | Expr":
        return self._derive("{}.size", self)

    @property
    def T(self) -> "Expr":  # noqa: N802 - NumPy's name
        return self._derive("{}.T", self)

    def __getattr__(self, name: str) -> "Callable[..., Expr]":
        if name not in OPERATIONS:
            raise AttributeError(f"a traced value has no attribute or operation {name!r}")
        return functools.partial(self._trace.apply, name, self)

    def __getitem__(self, index: object) -> "Expr":
        result: Expr = self._trace.subscript(self, index)
        return result

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError(f"{self!r} has no axis")
        return int(self.shape[0])

    def __iter__(self) -> "Iterator[Expr]":
        return (self[position] for position in range(len(self)))

    def __bool__(self) -> NoReturn:
        self._refuse("a condition", "; choose between values with kiln.ops.where")

    def __index__(self) -> NoReturn:
        self._refuse("a Python number", "; an argument that jit lists as static is one")

    def __repr__(self) -> str:
        if self._type is None:
            return "Expr(element)"
        sizes = ", ".join(map(str, self._type["shape"]))
        whole = self._type["dtype"] + (f"[{sizes}]" if sizes else "")
        return f"Expr({self._type.get('formula', whole)})"

    def __array_ufunc__(self, ufunc: Any, method: str, *arguments: Any, **keywords: Any) -> Any:
        if method != "__call__":
            return NotImplemented
        return self.__array_function__(ufunc, (), arguments, keywords)

    def __array_function__(
        self, function: Any, types: object, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        name = _NUMPY_ALIASES.get(function.__name__, function.__name__)
        # np.linalg.outer and np.emath.sqrt are not np.outer and np.sqrt.
        if name not in OPERATIONS or getattr(function, "__module__", "numpy") != "numpy":
            return NotImplemented
        return self._trace.apply(name, *arguments, **keywords)

    def __neg__(self) -> "Expr":
        return self._derive("-{}", self)

    def __pos__(self) -> "Expr":
        return self

    def __invert__(self) -> "Expr":
        return self._derive("~{}", self)

    def __abs__(self) -> "Expr":
        return self._derive("abs({})", self)

    __add__, __radd__ = _operator("+"), _operator("+", reflected=True)
    __sub__, __rsub__ = _operator("-"), _operator("-", reflected=True)
    __mul__, __rmul__ = _operator("*"), _operator("*", reflected=True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("//"), _operator("//", reflected=True)
    __mod__, __rmod__ = _operator("%"), _operator("%", reflected=True)
    __pow__, __rpow__ = _operator("**"), _operator("**", reflected=True)
    __matmul__, __rmatmul__ = _operator("@"), _operator("@", reflected=True)
    __and__, __rand__ = _operator("&"), _operator("&", reflected=True)
    __or__, __ror__ = _operator("|"), _operator("|", reflected=True)
    __xor__, __rxor__ = _operator("^"), _operator("^", reflected=True)
    __lshift__, __rlshift__ = _operator("<<"), _operator("<<", reflected=True)
    __rshift__, __rrshift__ = _operator(">>"), _operator(">>", reflected=True)
    __lt__, __le__ = _operator("<"), _operator("<=")
    __gt__, __ge__ = _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def _derive(self, pattern: str, *operands: object) -> "Expr":
        result: Expr = self._trace.derive(pattern, *operands)
        return result

    def _dimension(self, axis: int, formula: str) -> "Expr":
        described = {"dtype": "i64", "shape": [], "formula": formula}
        return Expr(self._trace, f"{self._text}.shape[{axis}]", described)

    def _known_type(self) -> dict[str, Any]:
        if self._type is None:
            raise TypeError("a function of single elements can't ask for their dtype or shape")
        return self._type

    def _refuse(self, use: str, advice: str) -> NoReturn:
        raise TypeError(f"{self!r} is not known until the program runs, so can't be {use}{advice}")
