"""A ctypes binding to kiln.h that works on PyTorch's tensors."""

import ctypes
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from ctypes import byref, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint64, c_void_p
from pathlib import Path

import torch

from kilnbench.dtypes import BY_NUMBER, DTYPES

MAX_RANK = 16
KILN_CHECKED_BOUNDS = 8
MAX_RESULTS = 16

_Progress = ctypes.CFUNCTYPE(None, c_char_p, c_void_p)


class KilnError(RuntimeError):
    """A call of the C API failed."""


class _Argument(ctypes.Structure):
    _fields_ = (
        ("kind", c_int32),
        ("tensor", c_void_p),
        ("real", c_double),
        ("integer", c_int64),
        ("data", c_void_p),
        ("size", c_size_t),
    )


class _FunctionOptions(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("flags", c_uint64))


class _TuneOptions(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("candidates", c_int64),
        ("progress", _Progress),
        ("context", c_void_p),
    )


class _Type(ctypes.Structure):
    _fields_ = (("dtype", c_int32), ("rank", c_int32), ("shape", c_int64 * MAX_RANK))


class Statistics(ctypes.Structure):
    """kiln_statistics."""

    _fields_ = (
        ("launches", c_int64),
        ("compiled", c_int64),
        ("cache_hits", c_int64),
        ("variants", c_int64),
        ("compiler_seconds", c_double),
    )


class Kiln:
    """The library, with one device and one stream: the caller's `stream`, or else a new one."""

    def __init__(self, library: Path, device: str, stream: int | None = None) -> None:
        self._library = ctypes.CDLL(str(library.resolve()))
        self._library.kiln_last_error.restype = c_char_p
        self.device = device.encode()
        self.stream = c_void_p()
        if stream is None:
            self.call("stream_create", self.device, byref(self.stream))
        else:
            self.call("stream_borrow", self.device, c_void_p(stream), byref(self.stream))

    def call(self, name: str, *arguments: object) -> None:
        """Calls kiln_NAME. Each argument is bytes, None or a ctypes value of the exact type."""
        if self._library[f"kiln_{name}"](*arguments) != 0:
            raise KilnError(self._library.kiln_last_error().decode(errors="replace"))

    def make(self, owner: ExitStack, kind: str, verb: str, *arguments: object) -> c_void_p:
        """A handle from kiln_KIND_VERB, which is destroyed when `owner` closes."""
        handle = c_void_p()
        self.call(f"{kind}_{verb}", *arguments, byref(handle))
        owner.callback(self._library[f"kiln_{kind}_destroy"], handle)
        return handle

    def synchronize(self) -> None:
        self.call("stream_synchronize", self.stream)

    def statistics(self) -> Statistics:
        statistics = Statistics()
        self.call("get_statistics", byref(statistics), c_size_t(ctypes.sizeof(statistics)))
        return statistics


class Function:
    """The last `def` of program text. It and what it binds last until `owner` closes."""

    def __init__(
        self, kiln: Kiln, text: str, owner: ExitStack, *, checks_bounds: bool = False
    ) -> None:
        self._kiln = kiln
        self._owner = owner
        flags = KILN_CHECKED_BOUNDS if checks_bounds else 0
        options = _FunctionOptions(ctypes.sizeof(_FunctionOptions), flags)
        self._handle = kiln.make(owner, "function", "parse", text.encode(), None, byref(options))

    def empty_results(self, inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        types = (_Type * MAX_RESULTS)()
        count = c_size_t()
        self._kiln.call(
            "function_result_types",
            self._handle,
            *self._arguments(inputs),
            types,
            c_size_t(MAX_RESULTS),
            byref(count),
        )
        return [
            torch.empty(t.shape[: t.rank], dtype=BY_NUMBER[t.dtype], device=inputs[0].device)
            for t in types[: count.value]
        ]

    def bind(
        self, inputs: Sequence[torch.Tensor], results: Sequence[torch.Tensor]
    ) -> Callable[[], None]:
        """A launch on Kiln's stream. The caller keeps the tensors alive."""
        arguments = self._arguments(inputs)
        handles = (c_void_p * len(results))(*map(self._borrow, results))
        call = (self._handle, self._kiln.stream, *arguments, handles, c_size_t(len(results)))
        return lambda: self._kiln.call("function_run", *call)

    def prepare(self, inputs: Sequence[torch.Tensor]) -> None:
        self._kiln.call("function_prepare", self._handle, *self._arguments(inputs))

    def tune(self, inputs: Sequence[torch.Tensor], candidates: int) -> list[str]:
        """Returns the lines of its progress, which include each candidate's time."""
        lines: list[str] = []
        progress = _Progress(lambda line, _: lines.append(line.decode(errors="replace")))
        options = _TuneOptions(ctypes.sizeof(_TuneOptions), candidates, progress)
        try:
            self._kiln.call("function_tune", self._handle, *self._arguments(inputs), byref(options))
        except KilnError as error:
            raise KilnError("\n".join([str(error), *lines[-3:]])) from None
        return lines

    def explain(self, inputs: Sequence[torch.Tensor]) -> str:
        text = c_char_p()
        self._kiln.call("function_explain", self._handle, *self._arguments(inputs), byref(text))
        return (text.value or b"").decode()

    def _arguments(self, inputs: Sequence[torch.Tensor]) -> tuple[object, c_size_t]:
        arguments = [_Argument(tensor=self._borrow(tensor)) for tensor in inputs]
        return (_Argument * len(arguments))(*arguments), c_size_t(len(arguments))

    def _borrow(self, tensor: torch.Tensor) -> c_void_p:
        sizes = c_int64 * tensor.dim()
        shape, strides = list(tensor.shape), list(tensor.stride())
        if tensor.dtype == DTYPES["i4"]:
            shape[-1] *= 2
            strides[:-1] = [2 * stride for stride in strides[:-1]]
        return self._kiln.make(
            self._owner,
            "tensor",
            "borrow",
            self._kiln.device,
            c_void_p(tensor.data_ptr()),
            c_int32(BY_NUMBER.index(tensor.dtype)),
            c_size_t(tensor.dim()),
            sizes(*shape),
            sizes(*strides),
        )
