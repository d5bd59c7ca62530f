"""What each mode measures."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from kilnbench.attention import ATTENTION_CASES
from kilnbench.cases import CASES, ROW_CASES, Case
from kilnbench.goals import Goal, read_goals
from kilnbench.products import PRODUCT_CASES, random_products

# How inputs lie in memory: as allocated, one element on from that, or as `wider[..., 1:]`.
View = Literal["dense", "offset", "sliced"]

ALL_CASES = CASES | PRODUCT_CASES | ATTENTION_CASES

UNTUNED = "kiln_untuned"
CHECKED = "checked"  # The form that has bounds checks.

WIDTHS = (8, 17, 32, 64, 100, 128, 200, 255, 300, 768, 769, 1000, 2049, 3000, 4096, 4097, 8192)
ROW_CASE_ELEMENTS = 1 << 26
CPU_SHRINK = 16
CPU_PRODUCT_SHRINK = 4
SMALLEST_SHRUNK_SIZE = 8  # Of a product. Smaller ones, such as a vector's 1, are kept.


@dataclass(frozen=True)
class Trial:
    """One race on one set of inputs."""

    name: str
    case: Case
    rivals: Literal["peers", "copy", "none"]
    # Kiln's contenders, each with the axis that its program names rather than fixes.
    forms: Mapping[str, int | None] = field(default_factory=lambda: {"kiln": None})
    view: View = "dense"
    goal: Goal | None = None
    must_reach: float | None = None
    candidates: int = 0  # If any, the form "kiln" is tuned among that many.
    base: str | None = None  # The trial whose neighbour this is.

    def shrunk(self, factor: int) -> "Trial":
        """With the leading size divided, or all of a product's. The goal no longer applies."""
        program = self.case.program
        leading = program.parameters[0].shape[0]

        def divided(size: int) -> int:
            if self.case.is_product:
                return max(size // factor, 1) if size >= SMALLEST_SHRUNK_SIZE else size
            return max(size // factor, 3) if size == leading else size

        small = replace(self.case, program=program.with_sizes(divided))
        return replace(self, case=small, goal=None, must_reach=None)

    def tuned(self, candidates: int) -> "Trial":
        """The untuned form goes first, while nothing is stored. Only products have a choice."""
        if not self.case.is_product:
            return self
        return replace(self, forms={UNTUNED: None, "kiln": None}, candidates=candidates)

    def without_compilers(self) -> "Trial":
        """Against PyTorch's libraries alone, which need no time to compile."""
        return replace(self, case=replace(self.case, compiles=False, compiled_peers={}))

    def for_cpu(self, *, in_f32: bool) -> "Trial":
        """With a sixteenth of the rows, which are as wide as ever. The goal is for a GPU.

        A product has a quarter of each size instead, and only bf16 gives way to f32.
        """
        if self.case.is_product:
            program = self.case.program
            if program.parameters[0].dtype == "bf16" and in_f32:
                program = program.with_dtype("f32")
            return replace(self, case=replace(self.case, program=program)).shrunk(
                CPU_PRODUCT_SHRINK
            )
        program = self.case.program.with_dtype("f32") if in_f32 else self.case.program
        full = program.parameters[0].shape
        small = (max(full[0] // CPU_SHRINK, 1), *full[1:])
        shapes = [small if p.shape == full else p.shape for p in program.parameters]
        case = replace(self.case, program=program.with_shapes(shapes))
        return replace(
            self, case=case, goal=None, must_reach=None if self.goal else self.must_reach
        )


def yardstick(*, quick: bool) -> Iterator[Trial]:
    """Each case against the peers or, if `quick`, alone."""
    goals = read_goals()
    for name, case in ALL_CASES.items():
        goal = goals[name]
        yield Trial(name, case, "none" if quick else "peers", goal=goal, must_reach=goal.must_reach)


def random_shapes() -> Iterator[Trial]:
    """Products of random sizes, in each layout, against cuBLAS."""
    return (Trial(case.name, case, "peers") for case in random_products())


def named_dimensions() -> Iterator[Trial]:
    """Kernels with the row count or the row width named, against the one with both fixed."""
    forms = {"fixed": None, "rows": -2, "width": -1}
    for name, case in ROW_CASES.items():
        for width in WIDTHS:
            shape = (ROW_CASE_ELEMENTS // width, width)
            shapes = [shape[-len(p.shape) :] for p in case.program.parameters]
            sized = replace(case, program=case.program.with_shapes(shapes))
            yield Trial(f"{name}/{width}", sized, "none", forms, must_reach=0.9)


def bounds_checks() -> Iterator[Trial]:
    """Each memory-bound case with bounds checks, against itself without."""
    for name, case in CASES.items():
        yield Trial(name, case, "none", {"plain": None, CHECKED: None}, must_reach=1 / 1.05)
