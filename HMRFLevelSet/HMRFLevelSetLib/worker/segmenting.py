"""Segments a scan, and turns the result and its outputs into a message."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from HMRFLevelSetLogic import Result, Settings, segment
from HMRFLevelSetLogic.run.products import Item, Products
from HMRFLevelSetLogic.voxels.grid import EVERYWHERE

from .exchange import Message, gridIn

_SEGMENTING = 0.9  # of the progress bar; the outputs take the rest


def segmentScan(request: Message, progress: Callable[[float, str], None]) -> Message:
    result = segment(
        request["scan"],
        gridIn(request),
        settings=Settings(**request["settings"]),
        names={label: each.get("name", "") for label, each in enumerate(request["identities"], 1)},
        progress=lambda share, stage: progress(_SEGMENTING * share, stage),
        **request["steering"],
    )
    result = _asPainted(result, request)
    products = Products(result, request["outputs"], request["title"])
    items, outputs = list(products.items()), []
    for done, item in enumerate(items):
        progress(_SEGMENTING + (1 - _SEGMENTING) * done / len(items), "Making the outputs")
        described = {"key": item.key, "label": item.label, **item.output._asdict()}
        outputs.append(described | {"value": _packed(products, item)})
    record: Message = {
        "settings": result.settings.applicable(),
        "timings": result.timings,
        "warnings": [flag._asdict() for flag in result.warnings],
        "figures": result.figures,
        "surface_tolerance_mm": products.surface_tolerance,
    }
    if porosity := products.porosity:
        record |= {"pores": porosity.count, "porosity_percent": porosity.percent}
        record["void_percent"] = {"open": porosity.open_percent, "closed": porosity.closed_percent}
    return {
        "labels": result.labels,
        "depth": np.where(result.measured_in(EVERYWHERE), result.depth_in(EVERYWHERE), np.uint8(0)),
        "classes": [asdict(each) for each in result.classes],
        "surroundings": _surroundings(result),
        "histogram": result.histogram._asdict(),
        "outputs": outputs,
        "record": record,
    }


def _packed(products: Products, item: Item) -> Any:
    """An output as arrays and plain values, or None."""
    if (value := products.compute(item)) is None:
        return None
    match item.output.kind:
        case "volume" | "labelmap":
            return value[EVERYWHERE]
        case "surface":
            mesh = {"points": value.vertices, "triangles": value.triangles, "normals": value.normals()}
            if "thickness" in products.names and item.label is not None:
                mesh["thickness"] = products.thickness_of(item.label).at(value.vertices)
            return mesh
        case "points":
            return dict(zip(("points", "normals"), value, strict=True))
        case "table":
            rows = list(value.rows)
            return {name: [row[index] for row in rows] for index, name in enumerate(value.header)}
    return value


def _asPainted(result: Result, request: Message) -> Result:
    """Gives the classes the names, colours and terminology of the user's segments."""
    identities = dict(enumerate(request["identities"], 1))
    if painted := request["startIdentities"]:
        from scipy.optimize import linear_sum_assignment

        # Classes are numbered by brightness, so each takes after the start segment that it overlaps most.
        labels, start = [each.label for each in result.classes], request["steering"]["start"]
        overlaps = [np.bincount(start[result.labels == label], minlength=len(painted) + 1) for label in labels]
        pairs = zip(*linear_sum_assignment(overlaps, maximize=True), strict=True)
        identities = {labels[row]: painted[column - 1] for row, column in pairs if column}
    return replace(result, classes=tuple(replace(each, **identities.get(each.label, {})) for each in result.classes))


def _surroundings(result: Result) -> int | None:
    """The label of the air or mounting medium around the subject, which would hide it in 3D."""
    if result.settings.anatomy != "none":
        return next((each.label for each in result.classes if each.name == "air"), None)
    rim = np.concatenate([result.labels[:, [0, -1]].ravel(), result.labels[:, :, [0, -1]].ravel()])
    return next((each.label for each in result.classes if np.mean(rim == each.label) > 2 / 3), None)
