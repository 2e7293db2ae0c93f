"""Line charts as inline SVG."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

_WIDTH, _HEIGHT = 560, 280
_LEFT, _RIGHT, _TOP, _BOTTOM = 96, 540, 12, 232


class Curve(NamedTuple):
    name: str
    values: np.ndarray
    color: str
    filled: bool = False


def chart(x: np.ndarray, curves: Sequence[Curve], x_title: str, y_title: str, *, counts: bool = False) -> str:
    """Curves over one x axis. `counts` puts them on a square-root scale, where small classes show beside air."""
    scale: Callable[[np.ndarray], np.ndarray] = np.sqrt if counts else np.asarray
    values = np.concatenate([each.values for each in curves])
    values = values[np.isfinite(values)]
    low, high = _range(np.append(values, 0) if counts else values)
    if counts:
        low, y_ticks = 0.0, np.array([float(f"{high * share**2:.0e}") for share in (0, 0.15, 0.33, 0.6, 0.9)])
    else:
        y_ticks = _ticks(low, high)
    x_ticks = _ticks(*_range(x), whole=x.dtype.kind == "i")

    def across(at: np.ndarray) -> np.ndarray:
        return np.interp(at, _range(x), (_LEFT, _RIGHT))

    def up(at: np.ndarray) -> np.ndarray:
        return np.interp(scale(np.maximum(at, low)), scale(np.array([low, high])), (_BOTTOM, _TOP))

    parts = [f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{escape(f"{y_title} by {x_title}")}">']
    for tick, at in zip(y_ticks[y_ticks <= high], up(y_ticks), strict=False):
        parts.append(f'<path class="grid" d="M{_LEFT} {at:.1f}H{_RIGHT}"/>')
        parts.append(f'<text x="{_LEFT - 6}" y="{at + 4:.1f}" text-anchor="end">{tick:.6g}</text>')
    for tick, at in zip(x_ticks, across(x_ticks), strict=True):
        parts.append(f'<path class="grid" d="M{at:.1f} {_TOP}V{_BOTTOM + 4}"/>')
        parts.append(f'<text x="{at:.1f}" y="{_BOTTOM + 18}" text-anchor="middle">{tick:.6g}</text>')
    for curve in curves:
        known = np.isfinite(curve.values)
        points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(across(x[known]), up(curve.values[known]), strict=True))
        if curve.filled:
            points = f"{_LEFT},{_BOTTOM} {points} {_RIGHT},{_BOTTOM}"
        paint = f'fill="{curve.color}"' if curve.filled else f'fill="none" stroke="{curve.color}" stroke-width="2"'
        parts.append(f'<polyline points="{points}" {paint}><title>{escape(curve.name)}</title></polyline>')
    parts.append(f'<text x="{(_LEFT + _RIGHT) / 2}" y="{_HEIGHT - 8}" text-anchor="middle">{escape(x_title)}</text>')
    turned = f"translate(12 {(_TOP + _BOTTOM) / 2}) rotate(-90)"
    parts.append(f'<text transform="{turned}" text-anchor="middle">{escape(y_title)}</text></svg>')
    return "".join(parts)


def _range(values: np.ndarray) -> tuple[float, float]:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    return (low, high) if high > low else (low - (abs(low) or 1), high + (abs(low) or 1))


def _ticks(low: float, high: float, whole: bool = False) -> np.ndarray:
    rough = (high - low) / 6
    power = 10 ** np.floor(np.log10(rough))
    step = max(next(each * power for each in (1, 2, 5, 10, 20) if each * power >= rough), whole)
    return step * np.arange(np.ceil(low / step), np.floor(high / step) + 1) + 0.0  # which turns -0 into 0
