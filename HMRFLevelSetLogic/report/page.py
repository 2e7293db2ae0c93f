"""One self-contained HTML page about a result. It holds no script and loads nothing."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from .. import __version__
from ..settings import PARAMETERS
from .charts import Curve, chart
from .preview import field_png, preview_png

if TYPE_CHECKING:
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


class _Markup(str):
    """HTML that this module made. Any other value is escaped on its way into the page."""


def report_html(result: Result, title: str = "Segmentation", porosity: Porosity | None = None) -> str:
    """Warnings, slices, volumes, any pores, the histogram, the field, convergence and settings. Save it as UTF-8."""
    sections = [
        ("Warnings", _warnings(result)),
        ("Slices", _picture(preview_png(result), "Planes through the scan, with each class's outline")),
        ("Volumes", _volumes(result)),
        ("Pores", _pores(porosity) if porosity else None),
        ("Histogram and fitted classes", _histogram(result)),
        ("Bias field", _field(result)),
        ("Convergence", _convergence(result)),
        ("Settings", _settings(result)),
    ]
    size, spacing = (" × ".join(map(_number, values[::-1])) for values in (result.grid.shape, result.grid.spacing))
    summary = f"{size} voxels of {spacing} mm. Method: {result.settings.method}. Noise: {_number(result.noise)}."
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


def _volumes(result: Result) -> _Markup:
    total = sum(each.fraction_volume_mm3 for each in result.classes) or 1
    header = ("Class", "Label", "Voxels", "By voxels, mm³", "By fractions, mm³", "By fractions, mL", "%", "Mean", "SD")
    rows = []
    for each in result.classes:
        volume = each.fraction_volume_mm3
        sizes = (each.voxels, each.volume_mm3, volume, volume / 1000, f"{100 * volume / total:.1f}")
        rows.append((_key(each), each.label, *sizes, each.mean, each.sd))
    return _table(header, rows)


def _pores(porosity: Porosity) -> _Markup:
    count = len(porosity.pores)
    if not count:
        return _tag("p", "No closed pores.")
    summary = f"Closed pores: {count:,}, with {_number(porosity.pore_volume_mm3)} mm³. "
    summary += f"Porosity: {porosity.percent:.3g}%. Positions are in LPS."
    if count > LISTED_PORES:
        summary += f" These are the {LISTED_PORES} largest."
    header = ("Pore", "Volume, mm³", "Diameter, mm", "x, mm", "y, mm", "z, mm", "Voxels")
    rows = [(number, *pore) for number, pore in enumerate(porosity.pores[:LISTED_PORES], 1)]
    return _tag("div", _tag("p", summary), _table(header, rows))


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


def _number(value: float | str) -> str:
    if isinstance(value, str):
        return value
    if not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1e4 else f"{value:.5g}"


def _key(tissue: TissueClass, brightness: float = 1.0) -> _Markup:
    swatch = _Markup(f'<span class="swatch" style="background: {_css(tissue.color, brightness)}"></span>')
    return _tag("span", swatch, _tag("bdi", tissue.name), style="key")


def _css(color: Sequence[float], brightness: float) -> str:
    return "#" + "".join(f"{round(255 * brightness * part):02x}" for part in color)


def _picture(png: bytes, description: str) -> _Markup:
    return _Markup(f'<img alt="{escape(description)}" src="data:image/png;base64,{base64.b64encode(png).decode()}">')
