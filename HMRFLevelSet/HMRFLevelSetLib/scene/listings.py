"""A result's figures as text, to be read at a glance. The table nodes keep every column and digit."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from slicer.i18n import tr as _

from . import segments
from .result_nodes import ResultNodes
from .tables import POSITION
from .wording import fittingUnit, number, quantityAndUnit

MOST_ROWS = 200


class Row(NamedTuple):
    cells: Sequence[str]
    segmentID: str = ""
    color: Sequence[float] | None = None
    position: Sequence[float] | None = None  # world RAS


class Listing(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Row]


def _columns(table: Any, most: int) -> dict[str, list[Any]]:
    if table is None:
        return {}
    arrays = map(table.GetTable().GetColumn, range(table.GetNumberOfColumns()))
    rows = range(min(most, table.GetNumberOfRows()))
    return {each.GetName(): [each.GetValue(row) for row in rows] for each in arrays}


def segmentsState(result: ResultNodes) -> list[Any]:
    """Changes whenever `segmentListing` would, and costs nothing."""
    segmentation, display = result.segmentation.GetSegmentation(), result.segmentation.GetDisplayNode()
    state = [display and display.GetVisibleSegmentIDs(), result["volumes"] and result["volumes"].GetMTime()]
    for segment in map(segmentation.GetSegment, segmentation.GetSegmentIDs()):
        state += [segment.GetName(), segment.GetColor(), segments.layerOf(segment).GetMTime()]
    return state


def segmentListing(result: ResultNodes) -> Listing:
    """The segments as they are now, hidden ones last. The run's mean is left out where a segment's size has changed."""
    node = result.segmentation
    segmentation, display = node.GetSegmentation(), node.GetDisplayNode()
    table = _columns(result["volumes"], MOST_ROWS)
    made = zip(segments.madeByRun(node), table.get("voxels", ()), table.get("mean", ()), strict=False)
    asMade = {(segmentID, voxels): mean for segmentID, voxels, mean in made if voxels}
    shown = display.GetVisibleSegmentIDs() if display else ()
    volumes, means = {}, {}
    for segmentID in sorted(segmentation.GetSegmentIDs(), key=lambda each: each not in shown):
        segment = segmentation.GetSegment(segmentID)
        voxels = int(np.count_nonzero(segments.maskInLayer(segment)))
        volumes[segmentID] = voxels * math.prod(segments.layerOf(segment).GetSpacing())
        means[segmentID] = asMade.get((segmentID, voxels), math.nan)
    unit, size = fittingUnit((volumes[each] for each in shown or volumes), "mm³")
    rows = []
    for segmentID, volume in volumes.items():
        segment = segmentation.GetSegment(segmentID)
        name = segment.GetName() if segmentID in shown else _("{name} (hidden)").format(name=segment.GetName())
        rows.append(Row((name, number(volume / size), number(means[segmentID])), segmentID, segment.GetColor()))
    return Listing((_("Segment"), _("Volume ({unit})").format(unit=unit), _("Mean intensity")), rows)


def tableListing(table: Any) -> Listing:
    """The first rows of a table node, with each quantity once and in a fitting unit."""
    columns = _columns(table, MOST_ROWS)
    positions = list(zip(*(columns.pop(name, ()) for name in POSITION), strict=True))
    header, texts = [], []
    for name, values in columns.items():
        if name in ("label", "voxels") or name.endswith("_ml") and name.removesuffix("ml") + "mm3" in columns:
            continue
        title, unit = table.GetColumnTitle(name), quantityAndUnit(name)[1]
        if not any(isinstance(each, str) for each in values):
            fitting, size = fittingUnit(values, unit)
            title = title.replace(f"({unit})", f"({fitting})")
            values = [number(each if size == 1 else each / size) for each in values]
        header.append(title)
        texts.append(values)
    rows = enumerate(zip(*texts, strict=True))
    return Listing(header, [Row(cells, position=positions[index] if positions else None) for index, cells in rows])


def summary(record: dict[str, Any]) -> list[str]:
    """A line for each figure of the whole scan."""
    lines = []
    for name, value in record.get("figures", {}).items():
        quantity, unit = quantityAndUnit(name)
        lines.append(f"{quantity}: {number(value)} {unit}".strip())
    if "pores" in record:
        if void := record.get("void_percent"):
            shares = {name: number(share) for name, share in (*void.items(), ("total", sum(void.values())))}
            porosity = _("Porosity: {total}% ({open}% open, {closed}% closed).").format(**shares)
        else:  # 0.1.0 measured the closed pores alone
            porosity = _("Closed porosity: {percent}%.").format(percent=number(record["porosity_percent"]))
        lines.append(_("Closed pores: {count}.").format(count=record["pores"]) + " " + porosity)
        if record["pores"] > MOST_ROWS:
            lines.append(_("The {count} largest are listed here, and all in the table node.").format(count=MOST_ROWS))
    return lines
