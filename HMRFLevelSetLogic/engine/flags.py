"""Reasons to distrust a result. A good scan raises none."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from ..result import Flag, Stage, TissueClass
from .plan import Plan

_BRAIN_SHARES = ((0.02, 0.42), (0.28, 0.68), (0.17, 0.58))  # CSF, grey and white, from infancy's end to old age
_WIDEST_GAIN = 4.0


def quality_flags(plan: Plan, classes: Sequence[TissueClass], stages: Sequence[Stage]) -> Iterator[Flag]:
    problem, anatomy = plan.problem, plan.problem.settings.anatomy
    for stage in stages:
        # The published flow steepens for ever, so a fixed step means a fixed number of steps.
        if not stage.converged and not (problem.settings.time_step and stage is stages[-1]):
            yield Flag("no-convergence", f"{stage.name} did not settle: {stage.stopped_because}.")
    if anatomy == "ct-body":
        from ..anatomy.suggest import looks_hounsfield

        if not looks_hounsfield(plan.survey.patches.centres[0]):
            yield Flag("not-hounsfield", "The intensities do not look like a body in Hounsfield units; try general.")
        return
    yield from _class_flags(plan, classes)
    if (field := problem.model.field) is not None:
        low, high = np.quantile(plan.survey.sample.off_grid(field.values[0]), (0.005, 0.995))
        if (1 + high) > _WIDEST_GAIN * (1 + low):
            yield Flag("implausible-field", "The bias field varies more than fourfold, and may have absorbed a class.")
    if anatomy != "none":
        from ..anatomy.plausibility import apparent_contrast

        sample = plan.survey.sample
        inside = (
            problem.model.corrected(sample.mean, sample)[0, sample.complete] * problem.scan.scale[0]
            + problem.scan.shift[0]
        )
        if (seen := apparent_contrast(inside)) and f"brain-{seen}" != anatomy:
            yield Flag(
                "wrong-contrast", f"The scan looks {seen.upper()}-weighted, which swaps the tissues; try brain-{seen}."
            )
        total = max(sum(each.voxels for each in classes), 1)
        for each, (low, high) in zip(classes, _BRAIN_SHARES, strict=True):
            if not low <= (share := each.voxels / total) <= high:
                usual = f"{low:.0%} to {high:.0%} is usual; check the mask and the preset"
                yield Flag("implausible-share", f"{share:.0%} of the brain is {each.name}, where {usual}.")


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
    advice = "try fewer classes" if problem.settings.anatomy == "none" else "check the preset"
    for a, b in sorted(merged):
        yield Flag("merged-classes", f"{names[a]} and {names[b]} can hardly be told apart; {advice}.")
