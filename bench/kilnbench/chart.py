"""Draws each case's ratio to its best peer as SVG, in colours that suit light pages and dark."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

WIDTH, LEFT, RIGHT, TOP, BOTTOM, ROW = 760, 130, 50, 70, 34, 18
TICKS = (0.5, 0.67, 0.8, 1, 1.25, 1.5, 2, 3, 4, 6, 8)
INK, FASTER, SLOWER = "#768390", "#3b82d6", "#e0712c"


@dataclass(frozen=True)
class Bar:
    name: str
    ratio: float
    target: float


def _text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(words)}</text>'


def _box(x: float, y: float, width: float, height: float, colour: str, opacity: float = 1) -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"'
    return f'<rect {place} fill="{colour}" opacity="{opacity}"/>'


def _diamond(x: float, y: float) -> str:
    return f'<path d="M{x:.1f} {y - 4:.1f}l4 4l-4 4l-4 -4z" fill="white" stroke="#444c56"/>'


def draw_chart(bars: Sequence[Bar], caption: str) -> str:
    """The scale is logarithmic, so that a loss is as long as the gain that would undo it."""
    values = [1, *(value for bar in bars for value in (bar.ratio, bar.target))]
    low, high = min(values) / 1.05, max(values)
    bottom = TOP + ROW * len(bars)

    def place(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * math.log(ratio / low) / math.log(high / low)

    parts = [
        _text(LEFT, 20, f"The best peer's time over Kiln's. {caption}"),
        _box(LEFT, 36, 12, 12, FASTER),
        _text(LEFT + 18, 46, "Kiln is faster"),
        _box(LEFT + 130, 36, 12, 12, SLOWER),
        _text(LEFT + 148, 46, "Kiln is slower"),
        _diamond(LEFT + 266, 42),
        _text(LEFT + 278, 46, "The case's target"),
    ]
    for tick in (tick for tick in TICKS if low <= tick <= high):
        parts.append(_box(place(tick) - 0.5, TOP, 1, bottom - TOP, INK, 1 if tick == 1 else 0.25))
        parts.append(_text(place(tick), bottom + 16, f"{tick:g}", "middle"))
    for number, bar in enumerate(bars):
        middle = TOP + ROW * (number + 0.5)
        left, right = sorted((place(1), place(bar.ratio)))
        parts += [
            _text(LEFT - 8, middle + 4, bar.name, "end"),
            _box(left, middle - 6, right - left, 12, FASTER if bar.ratio >= 1 else SLOWER),
            _diamond(place(bar.target), middle),
            _text(max(right, place(bar.target)) + 8, middle + 4, f"{bar.ratio:.2f}"),
        ]
    height = bottom + BOTTOM
    size = f'width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}"'
    style = f'font-family="sans-serif" font-size="12" fill="{INK}"'
    return "\n".join(
        [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>\n"]
    )
