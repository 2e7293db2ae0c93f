"""What there is to compute, from one message to another. The same code runs in the worker and in a blocking call.

Each task imports what it needs, so that neither Slicer's start-up nor a quick task waits for the whole engine.
"""

from collections.abc import Callable

import numpy as np

from HMRFLevelSetLogic import InputError

from .exchange import Message, gridIn

Progress = Callable[[float, str], None]


def segmentScan(request: Message, progress: Progress) -> Message:
    from . import segmenting

    return segmenting.segmentScan(request, progress)


def growSegments(request: Message, progress: Progress) -> Message:
    from HMRFLevelSetLogic.grow import grow

    return {"labels": grow(request["scan"], request["spacing"], request["seeds"], progress=progress)}


def makeSurface(request: Message, progress: Progress) -> Message:
    from HMRFLevelSetLogic.measure.surfaces import surface_of

    progress(0, "Making the surface")
    return surface_of(request["inside"], request["depth"], gridIn(request), tolerance=request["tolerance"])._asdict()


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
        (score,) = evaluate(maskOf(ours, partner).view(np.uint8), truth.view(np.uint8), gridIn(request))
        rows.append({"reference": wanted["name"], "segment": partner["name"], **score._asdict()})
    if not rows:
        raise InputError("the reference has no segment inside the volume")
    return {"rows": rows}


def maskOf(segments: Message, segment: Message) -> np.ndarray:
    """One segment of what `segments.onGrid` returns."""
    return segments["layers"][segment["layer"]] == segment["value"]


TASKS = {
    "segment": segmentScan,
    "grow": growSegments,
    "snap": snapSegment,
    "surface": makeSurface,
    "compare": compareSegments,
}
