"""The units in which people read a scan's measurements. Files and the API are always in millimetres."""

from __future__ import annotations

from typing import NamedTuple

from ..voxels.grid import Grid
from .solid import finest_side

_FINE_VOXEL_MM = 0.1  # below it, walls and pores are fractions of a millimetre
_SMALL_SCAN_MM = 1.0
_SYMBOLS = {"mm": "mm", "mm2": "mm²", "mm3": "mm³", "ml": "mL", "percent": "%", "hu": "HU"}


class Unit(NamedTuple):
    symbol: str
    factor: float  # from mm, mm² or mm³

    def power(self, exponent: int) -> Unit:
        return Unit(self.symbol + "²³"[exponent - 2], self.factor**exponent)


class Units(NamedTuple):
    length: Unit  # of walls and pores
    area: Unit  # of whole classes
    volume: Unit


def units_for(grid: Grid) -> Units:
    millimetres, micrometres = Unit("mm", 1.0), Unit("µm", 1000.0)
    longest = max((n * side for n, side in zip(grid.shape, grid.spacing, strict=True) if n > 1), default=0.0)
    overall = micrometres if longest < _SMALL_SCAN_MM else millimetres
    return Units(micrometres if finest_side(grid) < _FINE_VOXEL_MM else millimetres, overall.power(2), overall.power(3))


def quantity_and_unit(name: str) -> tuple[str, str]:
    """A column's or a figure's name in words, and the unit that it ends in, if any: `area_mm2` is Area, in mm²."""
    words = name.split("_")
    unit = _SYMBOLS[words.pop()] if len(words) > 1 and words[-1] in _SYMBOLS else ""
    text = " ".join("SD" if word == "sd" else word for word in words)
    return text[0].upper() + text[1:], unit
