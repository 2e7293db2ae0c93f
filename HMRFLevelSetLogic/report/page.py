"""One self-contained HTML page about a result. It holds no script and loads nothing."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Iterable, Sequence
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import __version__
from ..measure.units import Units, quantity_and_unit, units_for
from ..settings import PARAMETERS
from .charts import Curve, chart
from .preview import field_png, preview_png

if TYPE_CHECKING:
    from ..measure.morphometry import ClassMeasures
    from ..measure.pores import Porosity
    from ..result import Result, TissueClass

LISTED_PORES = 20
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1e21; background: #fff; max-width: 1180px; margin: auto;
  padding: 8px 20px 30px; overflow-wrap: anywhere; print-color-adjust: exact }
h1 { font-size: 24px; margin-bottom: 4px } h2 { font-size: 18px; margin: 28px 0 8px } h3 { font-size: 15px; margin: 0 }
p { margin: 6px 0 } .note, footer { color: #5a6068 } footer { margin-top: 32px; font-size: 13px }
img { max-width: 100%; border-radius: 4px } section { break-inside: avoid }
.warnings { background: #fff4dc; border-left: 4px solid #d98a00; padding: 10px 12px 10px 32px; margin: 0 }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 4px 12px; border-bottom: 1px solid #dfe2e6; text-align: right; overflow-wrap: normal }
th:first-child, td:first-child { text-align: left; padding-left: 0; min-width: 9em; overflow-wrap: anywhere }
.columns { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, 460px), 1fr)); gap: 8px 40px }
.swatch { display: inline-block; width: 11px; height: 11px; margin-right: 6px; border: 1px solid #0006 }
.key { margin-right: 16px; display: inline-block } svg { width: 100%; max-width: 640px; font-size: 12px }
svg text { fill: #444 } .grid { stroke: #e4e6ea }
"""
_Columns = dict[str, Callable[[Any], float | str]]  # each heading, and its cell for an item


class _Markup(str):
    """HTML that this module made. Any other value is escaped on its way into the page."""


def report_html(
    result: Result,
    title: str = "Segmentation",
    porosity: Porosity | None = None,
    measures: Sequence[ClassMeasures] = (),
) -> str:
    """Warnings, slices, measurements, the histogram, the field, convergence and settings. Save it as UTF-8."""
    units = units_for(result.grid)
    sections = [
        ("Warnings", _warnings(result)),
        ("Slices", _picture(preview_png(result), "Slices of the scan, each plain and filled with its classes")),
        ("Volumes", _volumes(result, units)),
        ("Composition", _compartments(result) if result.compartments else None),
        ("Morphometry", _morphometry(result, measures, units) if measures else None),
        ("Porosity", _porosity(porosity, units) if porosity else None),
        ("Histogram and fitted classes", _histogram(result)),
        ("Bias field", _field(result)),
        ("Convergence", _convergence(result) if result.stages else None),
        ("Settings", _settings(result)),
    ]
    sides = [side * units.length.factor for side in result.grid.spacing]
    size, spacing = (" × ".join(map(_number, values[::-1])) for values in (result.grid.shape, sides))
    summary = f"{size} voxels of {spacing} {units.length.symbol}. Method: {result.settings.method}."
    if result.noise:
        summary += f" Noise: {_number(result.noise)}."
    if any(result.blur):
        summary += f" Blur: {' × '.join(f'{each:.2f}' for each in result.blur[::-1])} voxels."
    body = _tag(
        "body",
        _tag("h1", title),
        _tag("p", summary, style="note"),
        *(_tag("section", _tag("h2", heading), content) for heading, content in sections if content),
        _tag("footer", f"HMRFLevelSet {__version__}. Research software, not a medical device."),
    )
    page = f"""<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
{_tag("title", title)}<style>{_STYLE}</style></head>
{body}</html>
"""
    return page.encode(errors="replace").decode()  # a file name can hold bytes that are no text


def _warnings(result: Result) -> _Markup:
    items = [_tag("li", flag.message) for flag in result.warnings]
    return _tag("ul", *items, style="warnings") if items else _tag("p", "None.")


def _volumes(result: Result, units: Units) -> _Markup:
    unit, cranium = units.volume, result.figures.get("intracranial_volume_ml")
    total = sum(each.fraction_volume_mm3 for each in result.classes) or 1
    columns: _Columns = {
        "Class": _key,
        "Label": lambda each: each.label,
        "Voxels": lambda each: each.voxels,
        f"By voxels, {unit.symbol}": lambda each: each.volume_mm3 * unit.factor,
        f"By fractions, {unit.symbol}": lambda each: each.fraction_volume_mm3 * unit.factor,
    }
    if units.length.factor == 1:
        columns["By fractions, mL"] = lambda each: each.fraction_volume_mm3 / 1000
    columns["%"] = lambda each: f"{100 * each.fraction_volume_mm3 / total:.1f}"
    if cranium:
        columns["% of intracranial"] = lambda each: f"{each.volume_mm3 / 10 / cranium:.1f}"
    columns |= {"Mean": lambda each: each.mean, "SD": lambda each: each.sd}
    return _tag("div", _listing(result.classes, columns), *(_figure(*each) for each in result.figures.items()))


def _figure(name: str, value: float) -> _Markup:
    quantity, unit = quantity_and_unit(name)
    return _tag("p", f"{quantity}: {_number(value)} {unit}".strip() + ".")


def _compartments(result: Result) -> _Markup:
    rows = [(each.name, each.volume_mm3 / 1000, each.mean if each.volume_mm3 else "–") for each in result.compartments]
    return _table(("Part", "Volume, mL", "Mean"), rows)


def _morphometry(result: Result, measures: Sequence[ClassMeasures], units: Units) -> _Markup:
    length, area = units.length, units.area

    def lengths(*values: float) -> str:
        return " ± ".join(_number(each * length.factor, 3) for each in values) if math.isfinite(values[0]) else "–"

    columns: _Columns = {
        "Class": lambda each: _key(result.find(each.label)),
        "Of the envelope, %": lambda each: _number(each.envelope_percent, 3),
        f"Area, {area.symbol}": lambda each: each.area_mm2 * area.factor,
        f"Thickness, {length.symbol}": lambda each: lengths(each.thickness_mean_mm, each.thickness_sd_mm),
        f"Thickest, {length.symbol}": lambda each: lengths(each.thickness_max_mm),
        f"Spacing, {length.symbol}": lambda each: lengths(each.spacing_mean_mm, each.spacing_sd_mm),
        "Euler number": lambda each: each.euler_number,
    }
    note = "Thickness and spacing are the mean ± SD over the volume. The void counts only within the sample's envelope."
    return _tag("div", _listing(measures, columns), _tag("p", note, style="note"))


def _porosity(porosity: Porosity, units: Units) -> _Markup:
    length, volume = units.length, units.volume
    shares = (("Total", porosity.total_percent), ("Open", porosity.open_percent), ("Closed", porosity.closed_percent))
    envelope = porosity.envelope_mm3 * volume.factor
    rows = [(name, _number(percent, 3), percent / 100 * envelope) for name, percent in shares]
    header = ("Porosity", "Of the envelope, %", f"Volume, {volume.symbol}")
    parts = [_table(header, [*rows, ("Envelope", 100, envelope)])]
    if not porosity.count:
        return _tag("div", *parts, _tag("p", "No closed pores are listed."))
    summary = f"Closed pores: {porosity.count:,}, with positions in LPS."
    if porosity.count > LISTED_PORES:
        summary += f" These are the {LISTED_PORES} largest."
    cubed = length.power(3)
    sizes = (f"Volume, {cubed.symbol}", f"Diameter, {length.symbol}")
    pores = [
        (number, pore.volume_mm3 * cubed.factor, pore.diameter_mm * length.factor, f"{pore.sphericity:.2f}", *pore[2:6])
        for number, pore in enumerate(islice(porosity.rows(), LISTED_PORES), 1)
    ]
    table = _table(("Pore", *sizes, "Sphericity", "x, mm", "y, mm", "z, mm", "Voxels"), pores)
    return _tag("div", *parts, _tag("p", summary), table)


def _histogram(result: Result) -> _Markup:
    centres, counts, fitted = result.histogram
    curves = [Curve("All voxels", counts, "#d3d6db", filled=True)]
    # Darkened, because colours chosen for a dark scan are too pale for a line on white.
    curves += [Curve(each.name, row, _css(each.color, 0.8)) for each, row in zip(result.classes, fitted, strict=True)]
    picture = chart(centres, curves, "Corrected intensity", "Voxels (square-root scale)", counts=True)
    return _tag("div", _Markup(picture), _tag("p", *(_key(each, 0.8) for each in result.classes)))


def _field(result: Result) -> _Markup:
    if not result.has_field:
        return _tag("p", "None was estimated.")
    how = "plus" if result.settings.bias == "additive" else "times"
    picture = _picture(field_png(result, result.bias_in), "The bias field on the same planes")
    return _tag("div", _tag("p", f"The scan is the corrected image {how} this field.", style="note"), picture)


def _convergence(result: Result) -> _Markup:
    cells = []
    for stage in result.stages:
        verdict = "Converged" if stage.converged else "Did not converge"
        parts = [_tag("h3", stage.name), _tag("p", f"{verdict}: {stage.stopped_because}. Steps: {stage.iterations}.")]
        if len(stage.energy) > 1:
            energy = Curve(stage.name, np.array(stage.energy, float), "#1f62b0")
            parts.append(_Markup(chart(np.arange(1, len(stage.energy) + 1), [energy], "Model update", "Energy")))
        cells.append(_tag("div", *parts))
    return _tag("div", *cells, style="columns")


def _settings(result: Result) -> _Markup:
    rows = []
    for name, value in result.settings.applicable().items():
        if value is None:
            shown = "automatic"
        elif isinstance(value, bool):
            shown = "yes" if value else "no"
        else:
            values = value if isinstance(value, tuple) else (value,)
            shown = f"{'; '.join(map(_number, values))} {PARAMETERS[name].unit}"
        rows.append((PARAMETERS[name].label, shown))
    times = [_table(("Step", "Seconds"), [(name, f"{seconds:.2f}") for name, seconds in result.timings.items()])]
    return _tag("div", _table(("Setting", "Value"), rows), *(times if result.timings else ()), style="columns")


def _tag(name: str, *content: str, style: str = "") -> _Markup:
    inner = "".join(each if isinstance(each, _Markup) else escape(each) for each in content)
    return _Markup(f'<{name} class="{style}">{inner}</{name}>\n' if style else f"<{name}>{inner}</{name}>")


def _table(header: Sequence[str], rows: Iterable[Sequence[float | str]]) -> _Markup:
    head = _tag("tr", *(_tag("th", each) for each in header))
    body = (_tag("tr", *(_tag("td", _number(each)) for each in row)) for row in rows)
    return _tag("div", _tag("table", head, *body), style="scroll")


def _listing(items: Iterable[Any], columns: _Columns) -> _Markup:
    return _table(list(columns), ([cell(item) for cell in columns.values()] for item in items))


def _number(value: float | str, digits: int = 5) -> str:
    if isinstance(value, str):
        return value
    if not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def _key(tissue: TissueClass, brightness: float = 1.0) -> _Markup:
    swatch = _Markup(f'<span class="swatch" style="background: {_css(tissue.color, brightness)}"></span>')
    return _tag("span", swatch, _tag("bdi", tissue.name), style="key")


def _css(color: Sequence[float], brightness: float) -> str:
    return "#" + "".join(f"{round(255 * brightness * part):02x}" for part in color)


def _picture(png: bytes, description: str) -> _Markup:
    return _Markup(f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">')
