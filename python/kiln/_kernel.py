"""Kernels that you write, in CUDA-style C++."""

from collections.abc import Mapping, Sequence
from typing import TypedDict, Unpack

from kiln import _core
from kiln._function import StrPath, plain

Extent = int | Sequence[int]


class KernelOptions(TypedDict, total=False):
    template_arguments: Sequence[str]
    defines: Mapping[str, str]
    include_folders: Sequence[StrPath]
    headers: Mapping[str, str]
    variables: Sequence[str]
    fast_math: bool
    checked: bool


def _converted(options: KernelOptions) -> _core.KernelOptions:
    converted = _core.KernelOptions()
    for name, value in options.items():
        if name not in KernelOptions.__annotations__:
            raise TypeError(f"a kernel has no option {name!r}")
        setattr(converted, name, value)
    return converted


def _three(extent: Extent) -> tuple[int, ...]:
    sizes = tuple(extent) if isinstance(extent, Sequence) else (extent,)
    if not 1 <= len(sizes) <= 3:
        raise ValueError(f"blocks and threads have 1 to 3 axes, and {extent} has {len(sizes)}")
    return sizes + (1,) * (3 - len(sizes))


class Kernel:
    """One `__global__` function. It is compiled at its first use on each device."""

    def __init__(self, kernel: _core.Kernel) -> None:
        if not isinstance(kernel, _core.Kernel):
            raise TypeError("make a Kernel with Kernel.parse(source) or Kernel.load(file)")
        self._kernel = kernel

    @staticmethod
    def parse(source: str, name: str = "", **options: Unpack[KernelOptions]) -> "Kernel":
        """With no `name`, the source must have just one kernel."""
        return Kernel(_core.Kernel.parse(source, name, _converted(options)))

    @staticmethod
    def load(file: StrPath, name: str = "", **options: Unpack[KernelOptions]) -> "Kernel":
        return Kernel(_core.Kernel.load(file, name, _converted(options)))

    @property
    def name(self) -> str:
        return self._kernel.name()

    def prepare(self, device: str) -> None:
        """Compiles and loads it, and launches nothing."""
        self._kernel.prepare(device)

    def launch(
        self,
        *arguments: object,
        size: int | None = None,
        blocks: Extent | None = None,
        threads: Extent | None = None,
        shared_bytes: int = 0,
        device: str | None = None,
    ) -> None:
        """Runs at least `size` threads, or else exactly `blocks` of `threads`.

        An argument is an array, a number, None for a null pointer, or the bytes of a struct.
        The work is in order on the arrays' current stream. With no array it runs on `device`.
        """
        if size is not None and blocks is None and threads is None:
            grid = _core.Grid.covering(size, shared_bytes)
        elif size is None and blocks is not None and threads is not None:
            grid = _core.Grid.exact(_three(blocks), _three(threads), shared_bytes)
        else:
            raise TypeError("launch takes either size, or both blocks and threads")
        self._kernel.launch(grid, tuple(map(plain, arguments)), device)

    def write(self, variable: str, content: bytes, device: str) -> None:
        """Waits for the device, and sets the start of one of the option `variables`."""
        self._kernel.write(device, variable, content)

    def read(self, variable: str, size: int, device: str) -> bytes:
        """Waits for the device, and gives the first `size` bytes of a variable."""
        return self._kernel.read(device, variable, size)
