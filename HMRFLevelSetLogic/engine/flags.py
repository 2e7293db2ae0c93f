"""Reasons to distrust a result. A good scan raises none."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..anatomy.record import Guidance
from ..result import Flag, Result, TissueClass
from .plan import Plan

_WIDEST_GAIN = 4.0


def quality_flags(plan: Plan, guidance: Guidance, result: Result) -> Iterator[Flag]:
    for stage in result.stages:
        # The published flow steepens for ever, so a fixed step means a fixed number of steps.
        if not stage.converged and not (plan.problem.recipe.time_step and stage is result.stages[-1]):
            yield Flag("no-convergence", f"{stage.name} did not settle: {stage.stopped_because}.")
    if not guidance.components:
        yield from _class_flags(plan, result.classes)
    if (field := plan.problem.model.field) is not None:
        low, high = np.quantile(plan.survey.sample.off_grid(field.values[0]), (0.005, 0.995))
        if (1 + high) > _WIDEST_GAIN * (1 + low):
            yield Flag("implausible-field", "The bias field varies more than fourfold, and may have absorbed a class.")


def _class_flags(plan: Plan, classes: Sequence[TissueClass]) -> Iterator[Flag]:
    problem = plan.problem
    for each in classes:
        if not each.voxels:
            yield Flag("empty-class", f"No voxel is {each.name}; the scan may have fewer classes.")
    if problem.scan.priors:
        return  # they may be all that tells two classes apart
    mixture, names = problem.model.mixture, {each.label: each.name for each in classes if each.voxels}
    labels = plan.classes.table(mixture)[1:].tolist()
    merged = set()
    for a, b in itertools.combinations(range(len(mixture)), 2):
        pair = (labels[a], labels[b])
        # Two Gaussians make one peak until their means are two deviations apart; half of one has less than that.
        apart = np.linalg.norm((mixture.means[a] - mixture.means[b]) / (mixture.sds[a] + mixture.sds[b]))
        if pair[0] != pair[1] and set(pair) <= names.keys() and apart < (1.5 if plan.fitting.robust else 1):
            merged.add(pair)
    advice = "try fewer classes" if plan.settings.anatomy == "none" else "check the preset"
    for a, b in sorted(merged):
        yield Flag("merged-classes", f"{names[a]} and {names[b]} can hardly be told apart; {advice}.")
