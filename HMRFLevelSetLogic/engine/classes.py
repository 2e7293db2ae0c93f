"""Which classes there are, where their means start, and what they are called."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..anatomy.identity import Identity
from ..anatomy.record import Guidance
from ..errors import InputError
from ..hmrf.fitter import Fitter
from ..model.count import levelness
from ..model.kmeans import Clustering
from ..model.mixture import Mixture, cheapest
from ..model.priors import prior_costs
from ..model.update import Model
from ..prepare.marks import Marks, read_marks
from ..prepare.sample import Sample
from ..prepare.scan import Scan
from ..settings import MAX_CLASSES
from ..voxels.blocks import Runner
from ..voxels.grid import Region, Voxels


@dataclass(frozen=True)
class Classes:
    mixture: Mixture  # to start from
    labels: tuple[int, ...]  # of the mixture's classes; or, if `by_brightness`, from the darkest class up
    by_brightness: bool
    seeds: dict[int, Marks] = field(default_factory=dict)  # one for each class, in order
    start: Voxels | None = None
    start_values: tuple[int, ...] = ()  # the same

    def table(self, mixture: Mixture) -> np.ndarray:
        """The user's label for each of the engine's."""
        labels = np.array(self.labels)
        if self.by_brightness:
            weights = mixture.sizes + 1e-9
            means = np.bincount(mixture.classes, weights * mixture.means[:, 0]) / np.bincount(mixture.classes, weights)
            labels = labels[np.argsort(np.argsort(means, kind="stable"))]
        return np.array([0, *labels[mixture.classes]], np.uint8)

    def engine_labels(self, mixture: Mixture) -> tuple[np.ndarray, np.ndarray]:
        """The engine's label for each value of the seeds, and of the start: its class's largest component."""
        tables = np.zeros((2, 256), np.uint8)
        for table, values in zip(tables, (self.seeds, self.start_values), strict=True):
            for own, value in enumerate(values):
                table[value] = 1 + np.argmax((mixture.classes == own) * (1 + mixture.sizes))
        return tables[0], tables[1]


def choose_classes(
    fitter: Fitter, counted: int | None, guidance: Guidance, anatomy: Mapping[int, Identity], runner: Runner
) -> Classes:
    settings, survey = fitter.settings, fitter.survey
    scan = survey.scan
    seeds = {} if scan.seeds is None else read_marks(survey, scan.seeds, "the seeds", runner, with_zero=False)
    if scan.seeds is not None and not 2 <= len(seeds) <= MAX_CLASSES:
        raise InputError(f"the seeds mark {len(seeds)} classes among the usable voxels; paint 2 to {MAX_CLASSES}")
    stated = {
        "the setting classes": settings.classes or 0,
        "the means": len(settings.means or ()),
        "the seeds": len(seeds),
        "the priors": 0 if guidance.components else len(scan.priors),
        f"the anatomy {settings.anatomy}": len(anatomy),
    }
    stated = {source: count for source, count in stated.items() if count}
    found = ", ".join(f"{count} from {source}" for source, count in stated.items())
    if len(set(stated.values())) > 1:
        raise InputError(f"the numbers of classes disagree: {found}")
    if not 2 <= max(stated.values(), default=2) <= MAX_CLASSES:
        raise InputError(f"there must be 2 to {MAX_CLASSES} classes, not {found}")
    count = next(iter(stated.values()), None)
    if guidance.components:
        return _guided(guidance, scan)

    start, marks = scan.start, {}
    if fitter.start == "box":
        start = NestedBoxes(scan.grid.shape, survey.box, count or counted or max(fitter.count_classes(), 2))
    if start is not None:
        marks = _start_marks(read_marks(survey, start, "the start", runner, with_zero=True), count)
        count = len(marks)
    count = count or max(counted or fitter.count_classes(), 2)

    if seeds:
        parts = [_painted_levels(each, survey.noise) for each in seeds.values()]
        mixture = Mixture.at(np.concatenate(parts), np.repeat(range(len(parts)), [len(each) for each in parts]))
    elif marks:
        mixture = Mixture.at(np.array([each.average(each.values) for each in marks.values()]))
    elif settings.means:
        mixture = _at_given_means(fitter, (np.array(settings.means) - scan.shift[0]) / scan.scale[0])
    elif (costs := prior_costs(survey.sample.priors)) is not None:
        weights = np.exp(-2 * costs) * (levelness(survey.sample, survey.noise) + 1e-6)
        mixture = Mixture.at(weights @ survey.sample.mean.T / weights.sum(axis=1, keepdims=True))
    else:
        mixture = fitter.clustered(count)

    by_brightness = not (seeds or scan.priors)
    labels = tuple(seeds) or (by_brightness and guidance.order) or tuple(range(1, count + 1))
    return Classes(mixture, labels, by_brightness, seeds, start, tuple(marks))


def _painted_levels(marks: Marks, noise: float) -> np.ndarray:
    """One level, or several where the strokes lie on clearly different materials, as a background's often do."""
    clustering = Clustering(marks.values, marks.weights)
    for count in range(min(len(clustering), 4), 1, -1):
        parts = Mixture.at(clustering.kmeans(count))
        shares = np.bincount(cheapest(parts.costs(marks.values, 1)), marks.weights, count + 1)[1:] / marks.weights.sum()
        if parts.gaps.min() > max(5 * noise, 0.2) and shares.min() > 0.15:
            return parts.means
    return marks.average(marks.values)[None]


def _start_marks(marks: dict[int, Marks], count: int | None) -> dict[int, Marks]:
    """Zero is a class of its own, unless the other values are as many as the classes."""
    if count == len(marks) - 1:
        marks.pop(0, None)
    if len(marks) != (count or len(marks)) or not 2 <= len(marks) <= MAX_CLASSES:
        wanted = count or f"2 to {MAX_CLASSES}"
        raise InputError(f"the start marks {len(marks)} classes among the usable voxels, but {wanted} are needed")
    return marks


def _at_given_means(fitter: Fitter, means: np.ndarray) -> Mixture:
    """The means are the first channel's. The others start at what the nearest nodes hold."""
    means = np.clip(means, -2, 3)  # as the scan is
    if len(set(means)) < len(means):
        low, span = fitter.survey.scan.shift[0], fitter.survey.scan.scale[0]
        raise InputError(f"the means lie far outside the image's intensities, {low:g} to {low + span:g}")
    values = fitter.survey.sample.mean
    nearest = [np.argsort(np.abs(values[0] - mean))[:200] for mean in means]
    return Mixture.at(
        np.array([[mean, *values[1:, nodes].mean(axis=1)] for mean, nodes in zip(means, nearest, strict=True)])
    )


def _guided(guidance: Guidance, scan: Scan) -> Classes:
    owners, levels, priors = zip(*guidance.components, strict=True)
    labels, classes = np.unique(owners, return_inverse=True)
    maps = None if priors[0] is None else np.arange(len(priors))
    return Classes(
        Mixture.at((np.array(levels) - scan.shift) / scan.scale, classes, maps), tuple(labels.tolist()), False
    )


def held_to_seeds(model: Model, classes: Classes, sample: Sample, noise: float) -> Model:
    """Seeds define the classes: a mean may leave theirs only as far as their noise excuses."""
    mixture, means = model.mixture, model.mixture.means.copy()
    for own, marks in enumerate(classes.seeds.values()):
        components = np.flatnonzero(mixture.classes == own)
        if len(components) > 1:
            continue
        values = marks.values
        if model.field is not None:
            along = zip(marks.voxels, sample.nodes.indices, strict=True)
            nearest = [
                np.clip(np.rint((at - nodes.start) / nodes.step), 0, len(nodes) - 1).astype(int) for at, nodes in along
            ]
            values = model.field.correct(values, model.field.values[(..., *nearest)])
        painted, slack = (
            marks.average(values),
            2 * noise / math.sqrt(len(marks.weights)) + 0.05 * mixture.gaps[components],
        )
        means[components] = np.clip(means[components], painted - slack, painted + slack)
    return replace(model, mixture=replace(mixture, means=means))


@dataclass(frozen=True)
class NestedBoxes:
    """A start that knows nothing of the scan: label 1 outside, and each further label in a smaller central box."""

    shape: tuple[int, ...]
    box: Region
    count: int
    dtype: np.dtype = np.dtype(np.uint8)

    def __getitem__(self, region: Any, /) -> np.ndarray:
        reach = np.zeros((1, 1, 1))
        for at, part in zip(np.ogrid[region], self.box, strict=True):
            reach = np.maximum(reach, np.abs(2 * at + 1 - part.start - part.stop) / (part.stop - part.start))
        return np.clip(self.count - np.floor(reach * self.count), 1, self.count).astype(np.uint8)
