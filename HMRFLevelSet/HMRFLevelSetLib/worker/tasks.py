"""What there is to compute, from one message to another. The same code runs in the worker and in a blocking call."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import numpy as np

from HMRFLevelSetLogic import InputError, Settings
from HMRFLevelSetLogic.voxels.grid import Grid

from .exchange import Message

if TYPE_CHECKING:
    from HMRFLevelSetLogic import Result

Progress = Callable[[float, str], None]
_SEGMENTING = 0.9  # of the progress bar; the outputs take the rest

# The engine is imported in each task, so that Slicer's start-up does not wait for it.


def segmentScan(request: Message, progress: Progress) -> Message:
    from HMRFLevelSetLogic import segment

    result = segment(
        request["scan"],
        _grid(request),
        settings=Settings(**request["settings"]),
        names={label: each.get("name", "") for label, each in enumerate(request["identities"], 1)},
        progress=lambda share, stage: progress(_SEGMENTING * share, stage),
        **request["steering"],
    )
    result = _asPainted(result, request)
    answer: Message = {
        "labels": result.labels,
        "classes": [asdict(each) for each in result.classes],
        "surroundings": _surroundings(result),
        "histogram": result.histogram._asdict(),
    }
    wanted = [name for name in _OUTPUTS if name in request["outputs"]]
    for done, name in enumerate(wanted):
        progress(_SEGMENTING + (1 - _SEGMENTING) * done / len(wanted), "Making the outputs")
        answer[name] = _OUTPUTS[name](result, request)
    answer["record"] = {
        "settings": result.settings.applicable(),
        "timings": result.timings,
        "warnings": [flag._asdict() for flag in result.warnings],
    }
    return answer


def _grid(request: Message) -> Grid:
    return Grid(**{name: tuple(values) for name, values in request["grid"].items()})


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


def _surfaces(result: Result, request: Message) -> list[Message | None]:
    from HMRFLevelSetLogic.measure.surfaces import surface

    meshes = (surface(result, each.label) if each.voxels else None for each in result.classes)
    return [
        mesh and {"points": mesh.vertices, "triangles": mesh.triangles, "normals": mesh.normals()} for mesh in meshes
    ]


def _points(result: Result, request: Message) -> list[Message | None]:
    from HMRFLevelSetLogic.measure.surfaces import point_pieces

    def cloud(label: int) -> Message:
        points, normals = map(np.concatenate, zip(*point_pieces(result, label), strict=True))
        return {"points": points, "normals": normals}

    return [cloud(each.label) if each.voxels else None for each in result.classes]


def _pores(result: Result, request: Message) -> Message:
    from HMRFLevelSetLogic.measure.pores import find_pores

    request["porosity"] = porosity = find_pores(result)  # the report, which comes later, shows it too
    return {"rows": [pore._asdict() for pore in porosity.pores], "percent": porosity.percent}


def _report(result: Result, request: Message) -> str:
    from HMRFLevelSetLogic.report.page import report_html

    return report_html(result, request["title"], request.get("porosity"))


_OUTPUTS: dict[str, Callable[[Result, Message], object]] = {
    "bias": lambda result, request: result.bias,
    "corrected": lambda result, request: result.corrected if result.has_field else None,
    "fractions": lambda result, request: [result.fraction(each.label) for each in result.classes],
    "probabilities": lambda result, request: [result.probability(each.label) for each in result.classes],
    "surfaces": _surfaces,
    "points": _points,
    "pores": _pores,
    "report": _report,
}
OUTPUTS = tuple(_OUTPUTS)


def snapSegment(request: Message, progress: Progress) -> Message:
    from HMRFLevelSetLogic.snap import snap

    return {
        "region": snap(request["scan"], request["spacing"], request["region"], request["distance"], progress=progress)
    }


def compareSegments(request: Message, progress: Progress) -> Message:
    """Scores each reference segment against the segment of the same name, or else the one that overlaps it best."""
    from HMRFLevelSetLogic.measure.scores import evaluate

    ours, reference = request["segments"], request["reference"]
    sizes = [np.count_nonzero(maskOf(ours, each)) for each in ours["segments"]]
    rows = []
    for done, wanted in enumerate(reference["segments"]):
        progress(done / len(reference["segments"]), "Comparing")
        truth = maskOf(reference, wanted)
        if not (size := np.count_nonzero(truth)):
            continue
        under = [layer[truth] for layer in ours["layers"]]
        ranks = [
            (
                each["name"].strip().casefold() == wanted["name"].strip().casefold(),
                np.count_nonzero(under[each["layer"]] == each["value"]) / (size + own),
            )
            for each, own in zip(ours["segments"], sizes, strict=True)
        ]
        partner = ours["segments"][ranks.index(max(ranks))]
        (score,) = evaluate(maskOf(ours, partner).view(np.uint8), truth.view(np.uint8), _grid(request))
        rows.append({"reference": wanted["name"], "segment": partner["name"], **score._asdict()})
    if not rows:
        raise InputError("the reference has no segment inside the volume")
    return {"rows": rows}


def maskOf(segments: Message, segment: Message) -> np.ndarray:
    """One segment of what `segments.onGrid` returns."""
    return segments["layers"][segment["layer"]] == segment["value"]


TASKS = {"segment": segmentScan, "snap": snapSegment, "compare": compareSegments}
