"""Histograms and funnels as SVG, for Dagster's UI and for the data browser.

A chart carries its own colours. A page that embeds it overrides them through its classes.
"""

import base64
from collections.abc import Callable, Mapping, Sequence
from html import escape
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dataprep_assets.cache.arrow import Ints

_WIDTH = 540
_COLOURS = {"within": "#4f43dd", "beyond": "#d24235", "paper": "#fff"}
_BINS, _LABELS = 24, 6


class Bin(NamedTuple):
    least: int
    most: int
    examples: int


def round_step(least: float) -> int:
    """The first of 1, 2, 5, 10, 20, … that is at least so large."""
    return min(step for n in range(10) for m in (1, 2, 5) if (step := int(m * 10**n)) >= least)


def length_bins(counts: Ints, limit: int) -> list[Bin]:
    """Round bins over the values that occur, where `counts[n]` examples have the value n.

    No bin straddles the limit, and the last takes all of a long tail.
    """
    if not len(lengths := np.flatnonzero(counts)):
        return []
    shortest, longest = int(lengths[0]), int(lengths[-1])
    tail = 2 * counts.cumsum().searchsorted(0.9 * counts.sum())
    top = int(lengths[lengths <= tail][-1])
    step = round_step((top - shortest) / _BINS)
    first = shortest // step * step
    edges = [*range(first, top + step + 1, step), limit + 1]
    edges = sorted({edge for edge in edges if first <= edge <= longest} | {longest + 1})
    return [Bin(a, b - 1, int(counts[a:b].sum())) for a, b in pairwise(edges)]


def histogram(
    bins: Sequence[Bin], unit: str, limit: int = 0, href: Callable[[Bin], str] | None = None
) -> str:
    """Bars past `limit` stand behind a line, in red. With `href`, each bar is a link."""
    left, floor, height = 56, 200, 176
    step, top = (_WIDTH - left - 36) / len(bins), max(own.examples for own in bins)
    shapes = [
        f'<path d="M{left} {floor - height}V{floor}H{_WIDTH - 36}" fill="none" stroke="#888"/>',
        _text(left - 6, floor - height + 8, f"{top:,}", "end"),
        _text(left - 6, floor, "0", "end"),
    ]
    for number, own in enumerate(bins):
        x = left + number * step
        if number % (len(bins) // _LABELS + 1) == 0 and (len(bins) - number) * step > 40:
            shapes.append(_text(x, floor + 16, f"{own.least:,}"))
        if 0 < limit == own.most:
            dashed = 'class="limit" stroke="#d24235" stroke-dasharray="4 3"'
            shapes.append(f'<path d="M{x + step:.1f} 18V{floor}" {dashed}/>')
            shapes.append(_text(x + step + 30, 13, f"max_length {limit:,}", "end"))
        if own.examples:
            # A few examples among millions still get a bar that can be seen and clicked.
            size = max(own.examples / top, 0.02) * height
            kind = "beyond" if 0 < limit < own.least else "within"
            bar = _box(x + 1, floor - size, step - 2, size, kind)
            examples = f"{own.examples:,} example{'s' * (own.examples != 1)}"
            said = f"{own.least:,} to {own.most:,}{unit}: {examples}"
            link = href and f'<a aria-label="{said}" href="{escape(href(own))}">'
            shapes.append(f"{link}{bar}<title>{said}</title></a>" if link else bar)
    shapes.append(_text(_WIDTH - 36, floor + 16, f"{bins[-1].most:,}"))
    return _svg(floor + 24, shapes)


def funnel(steps: Mapping[str, int]) -> str:
    most, shapes = max(*steps.values(), 1), []
    for index, (label, count) in enumerate(steps.items()):
        y, size = 12 + 28 * index, count / most * 250
        shapes += [
            _text(200, y + 14, label, "end"),
            _box(210, y, size, 20, "within"),
            _text(216 + size, y + 14, f"{count:,}", "start"),
        ]
    return _svg(28 * len(steps) + 16, shapes)


def as_image(title: str, svg: str) -> str:
    """In Markdown."""
    return f"![{title}](data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()})"


def _box(x: float, y: float, width: float, height: float, kind: str) -> str:
    size = f'width="{width:.1f}" height="{height:.1f}"'
    return f'<rect x="{x:.1f}" y="{y:.1f}" {size} class="{kind}" fill="{_COLOURS[kind]}"/>'


def _text(x: float, y: float, text: str, anchor: str = "middle") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(height: int, shapes: list[str]) -> str:
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="chart" width="{_WIDTH}" '
        f'viewBox="0 0 {_WIDTH} {height}" font-family="sans-serif" font-size="12" fill="#2b3244">'
        f"{_box(0, 0, _WIDTH, height, 'paper')}{''.join(shapes)}</svg>"
    )
