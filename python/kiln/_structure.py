"""Takes tuples, lists and dicts apart into their leaves, and puts them together again."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, slots=True)
class Constant:
    """Compares as 1, 1.0 and True do not, and tells 0.0 from -0.0."""

    key: Hashable
    value: object = field(compare=False)


@dataclass(frozen=True, slots=True)
class Branch:
    kind: type
    keys: tuple[Hashable, ...]
    children: tuple["Structure", ...]


# None stands for a leaf.
Structure = Constant | Branch | None


def flatten(value: object, is_leaf: Callable[[object], bool], leaves: list[Any]) -> Structure:
    """Appends the leaves of `value`, and returns all the rest of it in a form that hashes."""
    if is_leaf(value):
        leaves.append(value)
        return None
    if isinstance(value, dict):
        children = tuple(flatten(item, is_leaf, leaves) for item in value.values())
        return Branch(dict, tuple(value), children)
    if isinstance(value, tuple | list):
        return Branch(type(value), (), tuple(flatten(item, is_leaf, leaves) for item in value))
    if not isinstance(value, Hashable):
        raise TypeError(f"a {type(value).__name__} is neither an array nor a hashable constant")
    return Constant((type(value), value.hex() if isinstance(value, float) else value), value)


def rebuild(structure: Structure, leaves: Iterator[object]) -> Any:
    if structure is None:
        return next(leaves)
    if isinstance(structure, Constant):
        return structure.value
    items = [rebuild(child, leaves) for child in structure.children]
    if structure.kind is dict:
        return dict(zip(structure.keys, items, strict=True))
    return getattr(structure.kind, "_make", structure.kind)(items)


def count_leaves(structure: Structure) -> int:
    if isinstance(structure, Branch):
        return sum(map(count_leaves, structure.children))
    return int(structure is None)
