"""The engine's names and numbers, as people read them."""

import math
from collections.abc import Iterable

from slicer.i18n import translate

from HMRFLevelSetLogic.measure.units import quantity_and_unit

# Each unit's choices: the symbol, its size in that unit, and the least value in that unit for which it is taken.
_SCALES = {
    "mm": (("mm", 1, 1), ("µm", 1e-3, 0)),
    "mm²": (("mm²", 1, 1e-2), ("µm²", 1e-6, 0)),
    "mm³": (("mL", 1e3, 1e3), ("mm³", 1, 1e-3), ("µm³", 1e-9, 0)),
}


def translated(text: str) -> str:
    """For the engine's labels, help and stages, which cannot call Slicer's translator themselves."""
    return translate("HMRFLevelSetLogic", text)


def quantityAndUnit(name: str) -> tuple[str, str]:
    quantity, unit = quantity_and_unit(name)
    return translated(quantity), unit


def fittingUnit(values: Iterable[float], unit: str) -> tuple[str, float]:
    """The unit in which the largest value reads best, and its size in the given one."""
    largest = max((abs(each) for each in values if math.isfinite(each)), default=0) or 1
    return next(((symbol, size) for symbol, size, least in _SCALES.get(unit, ()) if largest >= least), (unit, 1))


def number(value: float) -> str:
    """At least three significant digits, and never an exponent. A comma would be a decimal mark to many."""
    if not math.isfinite(value):
        return ""
    decimals = 0 if isinstance(value, int) or not value else min(6, max(0, 2 - math.floor(math.log10(abs(value)))))
    return f"{value:,.{decimals}f}".replace(",", "\u202f" if abs(value) >= 10_000 else "")
