"""What DLPack leaves to each array library: its stream, and how to make its arrays.

The extension calls these. No library is imported unless one of its arrays has been passed.
"""

import functools
import importlib
import math
import sys
from collections.abc import Callable
from typing import Any

from kiln._core import DType, Tensor
from kiln._dtypes import BEYOND_NUMPY, common_name

_CUDA_DEVICE_TYPES = {2, 13}
_LEGACY_STREAM = 1
# DLPack's type codes for what NumPy can only export as unsigned integers.
_TYPE_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}

# A capsule, and the type code to put in place of its own.
Export = tuple[object, int | None]
Shape = tuple[int, ...]


def _capsule(array: Any, stream: int | None) -> object:
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 1))
    except TypeError:
        return array.__dlpack__(stream=stream)


def _export_as_numpy_would(array: Any, stream: int | None) -> Export:
    if array.dtype.kind in "biu" or array.dtype.char in "efd":
        return _capsule(array, stream), None
    code = _TYPE_CODES.get(array.dtype.name)
    return _capsule(array if code is None else array.view(f"u{array.itemsize}"), stream), code


def _numpy_dtype(dtype: DType) -> Any:
    try:
        module = importlib.import_module("ml_dtypes" if dtype in BEYOND_NUMPY else "numpy")
    except ModuleNotFoundError as error:
        error.add_note(f"A NumPy array of {common_name(dtype)} needs it: pip install {error.name}")
        raise
    return importlib.import_module("numpy").dtype(getattr(module, common_name(dtype)))


def numpy_from_bytes(content: bytes, dtype: DType, shape: Shape) -> Any:
    numpy = importlib.import_module("numpy")
    return numpy.frombuffer(content, _numpy_dtype(dtype)).reshape(shape).copy()


class Library:
    """Any library that has `__dlpack__`. Kiln allocates the results, and waits for them."""

    allocates = False
    is_negated: Callable[[Any], bool] | None = None

    def __init__(self, module: Any) -> None:
        self._module = module

    def export(self, array: Any) -> Export:
        on_cuda = array.__dlpack_device__()[0] in _CUDA_DEVICE_TYPES
        return _capsule(array, _LEGACY_STREAM if on_cuda else None), None

    def current_stream(self, ordinal: int) -> int | None:
        return None

    def finish(self, ordinal: int) -> None:
        """Waits for its work on an AMD GPU."""
        raise TypeError("on an AMD GPU, Kiln takes only its own arrays, PyTorch's and CuPy's")

    def adopt(self, tensor: Tensor) -> Any:
        for namespace in (getattr(self._module, "numpy", None), self._module):
            if from_dlpack := getattr(namespace, "from_dlpack", None):
                return from_dlpack(tensor)
        return tensor


class NumPy(Library):
    allocates = True

    def export(self, array: Any) -> Export:
        return _export_as_numpy_would(array, None)

    def finish(self, ordinal: int) -> None:
        pass

    def allocator(self, shape: Shape, dtype: DType, device: str) -> Callable[[], Any]:
        return functools.partial(self._module.empty, shape, _numpy_dtype(dtype))


class CuPy(Library):
    allocates = True

    def export(self, array: Any) -> Export:
        # -1 asks for no ordering, which the extension sees to.
        return _export_as_numpy_would(array, -1)

    def current_stream(self, ordinal: int) -> int | None:
        return int(self._module.cuda.get_current_stream(ordinal).ptr)

    def finish(self, ordinal: int) -> None:
        self._module.cuda.get_current_stream(ordinal).synchronize()

    def allocator(self, shape: Shape, dtype: DType, device: str) -> Callable[[], Any]:
        cuda = self._module.cuda
        empty = functools.partial(self._module.empty, shape, _numpy_dtype(dtype))
        if cuda.runtime.getDeviceCount() == 1:
            return empty

        def on_device() -> Any:
            with cuda.Device(int(device.partition(":")[2])):
                return empty()

        return on_device


class PyTorch(Library):
    """From 2.10 on, the extension reaches its tensors and its stream through DLPack's C table."""

    allocates = True

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.is_negated = module.Tensor.is_neg

    def export(self, array: Any) -> Export:
        return self._module.utils.dlpack.to_dlpack(array.detach()), None

    def current_stream(self, ordinal: int) -> int | None:
        return int(self._module.cuda.current_stream(ordinal).cuda_stream)

    def finish(self, ordinal: int) -> None:
        self._module.cuda.current_stream(ordinal).synchronize()

    def allocator(self, shape: Shape, dtype: DType, device: str) -> Callable[[], Any]:
        torch = self._module
        element = getattr(torch, common_name(dtype))
        place = torch.device(device.replace("hip:", "cuda:"))
        strides = tuple(math.prod(max(n, 1) for n in shape[i + 1 :]) for i in range(len(shape)))
        # What torch.compile's own code allocates with, in half the time. It takes no device.
        guards = getattr(getattr(torch._C, "_dynamo", None), "guards", None)
        direct = getattr(guards, f"_empty_strided_{place.type}", None)
        if direct is not None and (place.type == "cpu" or torch.cuda.device_count() == 1):
            return functools.partial(direct, shape, strides, element)
        return functools.partial(torch.empty_strided, shape, strides, dtype=element, device=place)


_KNOWN: dict[str, tuple[str, type[Library]]] = {
    "numpy": ("ndarray", NumPy),
    "cupy": ("ndarray", CuPy),
    "torch": ("Tensor", PyTorch),
}


@functools.cache
def _library_named(name: str) -> Library:
    return (_KNOWN[name][1] if name in _KNOWN else Library)(sys.modules.get(name))


def library_for(kind: type) -> Library | None:
    """None unless the type is an array's."""
    for name, (array_type, _) in _KNOWN.items():
        if name in sys.modules and issubclass(kind, getattr(sys.modules[name], array_type, ())):
            return _library_named(name)
    package = kind.__module__.partition(".")[0]
    if not hasattr(kind, "__dlpack__") or package in _KNOWN:
        return None
    return _library_named("jax" if package == "jaxlib" else package)


_library_of_type: Callable[[type], Library | None] = functools.lru_cache(maxsize=256)(library_for)


def is_array(value: object) -> bool:
    return _library_of_type(type(value)) is not None
