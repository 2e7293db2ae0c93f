"""Reasons to distrust a result. A good scan raises none."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..model.flats import nearest
from ..model.materials import FOUND, Materials
from ..model.mixture import Mixture
from ..prepare.statistics import median, quantile
from ..result import Flag, Result
from ..settings import MAX_CLASSES
from .plan import Plan

_WIDEST_GAIN = 20  # a surface coil's fall-off is about tenfold
_UNEXPLAINED = 0.1  # of the strong edges, inside one class. Real scans leave up to half of that
_STEEPER = 2.2  # a real boundary is this many times as steep as the inside of a class
_ON_THE_BOUNDARY = 0.1  # of the gap between two levels, each way from their middle


def quality_flags(plan: Plan, result: Result) -> Iterator[Flag]:
    problem = plan.problem
    for stage in result.stages:
        # The published flow steepens for ever, so a fixed step means a fixed number of steps.
        if not stage.converged and not (problem.recipe.time_step and stage is result.stages[-1]):
            yield Flag("no-convergence", f"{stage.name} did not settle: {stage.stopped_because}.")
    if (field := problem.model.field) is not None:
        sample = plan.survey.sample
        shows = field.shows_in(field.response(plan.fitter.values(field).T)[:, 0], plan.survey.edges.contrast)
        low, high = quantile(field.stretch(sample.off_grid(field.values[0])), sample.weights * shows, (0.005, 0.995))
        if high > _WIDEST_GAIN * low:
            message = f"The bias field varies {high / low:.0f}-fold, and may have absorbed a class; try no field."
            yield Flag("implausible-field", message, {"bias": "none"})
    if plan.settings.anatomy == "none":
        yield from _class_flags(plan, result)


def _class_flags(plan: Plan, result: Result) -> Iterator[Flag]:
    count, steered = len(result.classes), not plan.classes.by_brightness or bool(plan.settings.means)
    fewer, more = ({"classes": n} if 2 <= n <= MAX_CLASSES and not steered else None for n in (count - 1, count + 1))
    for each in result.classes:
        if not each.voxels:
            yield Flag("empty-class", f"No voxel is {each.name}; the scan may have fewer classes.", fewer)
    if plan.problem.scan.priors:
        return  # they may be all that tells two classes apart
    mixture = plan.problem.model.mixture.ordered()
    names = {each.label: each.name for each in result.classes if each.voxels}
    labels, materials = plan.classes.table(mixture)[1:], plan.fitter.materials(plan.problem.model.field)
    levels = mixture.means[:, 0].copy()
    if levels[-2] < materials.levels[-1] < levels[-1]:  # the edges of thin walls end short of their material's level
        levels[-1] = materials.levels[-1]
    unexplained = materials.steps.joined(levels, labels)
    for gain, level in materials.steps.missing(levels, *FOUND):
        unexplained[labels[nearest(levels, np.array(level))]] += gain
    if not steered and unexplained.max() > _UNEXPLAINED and (worst := int(unexplained.argmax())) in names:
        found = f"{unexplained.max():.0%} of the scan's strong edges lie inside {names[worst]}"
        yield Flag("unexplained-edges", f"{found}, so it may hold two materials; try {count + 1} classes.", more)
    for k, (low, high) in enumerate(zip(labels.tolist(), labels[1:].tolist(), strict=False)):
        if low != high and {low, high} <= names.keys() and not _supported(plan, mixture, k, materials):
            advice = f"try {count - 1} classes" if fewer else "check that the scan shows both"
            found = f"No edge supports the boundary between {names[low]} and {names[high]}"
            yield Flag("merged-classes", f"{found}, which may cut through noise; {advice}.", fewer)


def _supported(plan: Plan, mixture: Mixture, k: int, materials: Materials) -> bool:
    """Whether component k and the next are two of the scan's materials, or a slope parts them."""
    low, high = mixture.means[k : k + 2]
    if np.abs(high - low).argmax() > 0 or np.not_equal(*nearest(materials.levels, mixture.means[k : k + 2, 0])):
        return True
    sample = plan.survey.sample
    position = (plan.fitter.values(plan.problem.model.field)[0] - low[0]) / (high[0] - low[0] + 1e-12)
    dark, between, bright = (np.abs(position - at) < _ON_THE_BOUNDARY for at in (0, 0.5, 1))
    inside = [median(sample.slope[own], sample.trust[own]) for own in (dark, bright) if own.any()]
    if not between.any() or not inside:
        return True
    # By the co-area formula, a boundary's area is the sum of the slopes near it.
    return median(sample.slope[between], (sample.trust * sample.slope)[between]) > _STEEPER * min(inside)
