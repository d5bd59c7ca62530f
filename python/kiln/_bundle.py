"""Programs that were compiled ahead of time."""

from collections.abc import Mapping, Sequence

from kiln import _core
from kiln._function import Function, StrPath
from kiln._kernel import Kernel


class Bundle:
    """The contents of a `.kpack`. It holds machine code, so trust it as you would a library."""

    def __init__(self, bundle: _core.Bundle) -> None:
        if not isinstance(bundle, _core.Bundle):
            raise TypeError("make a Bundle with Bundle.load(file) or Bundle.from_bytes(content)")
        self._bundle = bundle

    @staticmethod
    def load(file: StrPath) -> "Bundle":
        return Bundle(_core.Bundle.load(file))

    @staticmethod
    def from_bytes(content: bytes) -> "Bundle":
        return Bundle(_core.Bundle.from_bytes(content))

    @property
    def functions(self) -> list[str]:
        return self._bundle.functions()

    @property
    def kernels(self) -> list[str]:
        return self._bundle.kernels()

    @property
    def targets(self) -> list[str]:
        return self._bundle.targets()

    def function(
        self,
        name: str = "",
        *,
        in_place: Mapping[int, int] | None = None,
        device: str | None = None,
    ) -> Function:
        """The program called `name`, or the only one. It never compiles."""
        options = _core.JitOptions(in_place or {}, device=device)
        return Function(self._bundle.program(name, options))

    def kernel(self, name: str = "") -> Kernel:
        """Likewise for a custom kernel. A template's name has its arguments: "scale<float, 4>"."""
        return Kernel(self._bundle.kernel(name))

    def install(self) -> None:
        """From now on, any of these functions and kernels looks here before it compiles."""
        self._bundle.install()


def compile_bundle(
    files: Mapping[str, str],
    targets: Sequence[str],
    *,
    dimensions: Mapping[str, tuple[int, int]] | None = None,
    in_place: Mapping[int, int] | None = None,
    fast_math: bool = False,
) -> bytes:
    """The bytes of a `.kpack`, from each file's name and text. It needs no device.

    A `.cu` or `.hip` file holds custom kernels, and any other a program.
    `dimensions` gives the least and the most of each named size.
    """
    ranges = dict(dimensions or {})
    return _core.compile_bundle([*files.items()], targets, ranges, dict(in_place or {}), fast_math)
