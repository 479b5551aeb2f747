"""Medians as bars, each with a line from the least to the most."""

import statistics
from collections.abc import Mapping, Sequence
from html import escape

_LEFT, _LONGEST, _ROW = 150, 420, 32


def bars(times: Mapping[str, Sequence[float]]) -> str:
    scale = _LONGEST / max(map(max, times.values()))
    size = f'width="{_LEFT + _LONGEST + 80}" height="{_ROW * len(times) + 8}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="14">',
        f'<rect {size} fill="white"/>',
    ]
    for row, (name, each) in enumerate(times.items()):
        y, median = _ROW * row + 20, statistics.median(each)
        low, high = (round(_LEFT + scale * value) for value in (min(each), max(each)))
        parts += [
            f'<text x="{_LEFT - 8}" y="{y + 5}" text-anchor="end">{escape(name)}</text>',
            f'<path d="M{_LEFT} {y}h{scale * median:.0f}" stroke="#79aec8" stroke-width="20"/>',
            f'<path d="M{low} {y}H{high}" stroke="black" stroke-width="2"/>',
            f'<text x="{high + 8}" y="{y + 5}">{median:.1f} s</text>',
        ]
    return "\n".join([*parts, "</svg>", ""])
