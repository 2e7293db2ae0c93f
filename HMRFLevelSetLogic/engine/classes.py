"""Which classes there are, and where their means start."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..anatomy.record import Guidance
from ..errors import InputError
from ..hmrf.fitter import Fitter
from ..model.field import Field
from ..model.flats import flatness
from ..model.kmeans import Clustering
from ..model.mixture import Mixture, cheapest
from ..model.priors import prior_costs
from ..model.update import Model
from ..prepare.marks import Marks, read_marks
from ..prepare.noise import rough_noise
from ..prepare.survey import Survey
from ..settings import MAX_CLASSES, Settings
from ..voxels.blocks import Runner
from ..voxels.grid import Region, Voxels

# Strokes lie on several materials, as a background's often do, where these are so far apart and each has this share.
_MOST_PAINTED, _APART_IN_NOISE, _APART_IN_CONTRAST, _LEAST_PAINTED = 4, 5, 0.5, 0.15
_NEAREST_POINTS = 200


@dataclass(frozen=True)
class Classes:
    model: Model  # to start from
    labels: tuple[int, ...]  # of the mixture's classes; or, if `by_brightness`, from the darkest class up
    by_brightness: bool
    seeds: dict[int, Marks] = field(default_factory=dict)  # one for each class, in order
    start: Voxels | None = None
    start_marks: dict[int, Marks] = field(default_factory=dict)  # the same
    refined: bool = False  # the model's field has had its coarse fit

    def table(self, mixture: Mixture) -> np.ndarray:
        """The user's label for each of the engine's."""
        labels = np.array(self.labels)
        if self.by_brightness:
            weights = mixture.sizes + 1e-9
            means = np.bincount(mixture.classes, weights * mixture.means[:, 0]) / np.bincount(mixture.classes, weights)
            labels = labels[np.argsort(np.argsort(means, kind="stable"))]
        return np.array([0, *labels[mixture.classes]], np.uint8)


def engine_labels(marks: dict[int, Marks], mixture: Mixture) -> np.ndarray:
    """The engine's label for each value of the seeds or of the start: its class's largest component."""
    table = np.zeros(256, np.uint8)
    for own, value in enumerate(marks):
        table[value] = 1 + np.argmax((mixture.classes == own) * (1 + mixture.sizes))
    return table


def choose_classes(
    fitter: Fitter, first: Field | None, settings: Settings, start: str, guidance: Guidance, named: int, runner: Runner
) -> Classes:
    """Under a `first` field. `named` is the number of classes that the anatomy has, or 0."""
    survey, scan = fitter.survey, fitter.survey.scan
    seeds = {} if scan.seeds is None else read_marks(survey, scan.seeds, "the seeds", runner, with_zero=False)
    if scan.seeds is not None and not 2 <= len(seeds) <= MAX_CLASSES:
        raise InputError(f"the seeds mark {len(seeds)} classes among the usable voxels; paint 2 to {MAX_CLASSES}")
    count = _agreed(
        {
            "the setting classes": settings.classes,
            "the means": settings.means and len(settings.means),
            "the seeds": len(seeds),
            "the priors": len(scan.priors) * all(each.prior is None for each in guidance.components),
            f"the anatomy {settings.anatomy}": named,
        }
    )
    if guidance.components:
        owners, levels, priors = zip(*guidance.components, strict=True)
        labels, classes = np.unique(owners, return_inverse=True)
        maps = None if priors[0] is None else np.arange(len(priors))
        mixture = Mixture.at((np.array(levels) - scan.shift) / scan.scale, classes, maps)
        return Classes(Model(mixture, first), tuple(labels.tolist()), False)

    given, marks, refined = scan.start, {}, False
    if given is not None:
        marks = _start_marks(read_marks(survey, given, "the start", runner, with_zero=True), count)
        count = len(marks)
    if seeds:
        model = painted(seeds, survey, first)
    elif settings.means:
        model = Model(_at_given_means(fitter, first, np.array(settings.means)), first)
    elif (costs := prior_costs(survey.sample.priors)) is not None:
        weights = np.exp(-2 * costs) * (flatness(survey.sample, survey.edges.contrast) + 1e-6) * survey.sample.trust
        model = Model(Mixture.at(weights @ fitter.values(first).T / weights.sum(axis=1, keepdims=True)), first)
    elif start == "hmrf" and settings.mixed_voxels and not named:
        model, refined = fitter.by_evidence(first, count), True
    else:
        count = count or len(fitter.materials(first).mixture(None))
        model = fitter.clustered(first, count, settings.fuzziness if start == "fuzzy-c-means" else 0)
    count = int(model.mixture.classes.max()) + 1
    if start == "box":
        given = NestedBoxes(scan.grid.shape, survey.box, count)
        marks = _start_marks(read_marks(survey, given, "the start", runner, with_zero=True), count)
    by_brightness = not (seeds or scan.priors)
    order = tuple(seeds) or (by_brightness and guidance.order) or tuple(range(1, count + 1))
    return Classes(model, order, by_brightness, seeds, given, marks, refined)


def _agreed(stated: dict[str, Any]) -> int | None:
    """The number of classes that every source which has one gives."""
    stated = {source: count for source, count in stated.items() if count}
    found = ", ".join(f"{count} from {source}" for source, count in stated.items())
    if len(set(stated.values())) > 1:
        raise InputError(f"the numbers of classes disagree: {found}")
    if not 2 <= max(stated.values(), default=2) <= MAX_CLASSES:
        raise InputError(f"there must be 2 to {MAX_CLASSES} classes, not {found}")
    return next(iter(stated.values()), None)


def painted(seeds: dict[int, Marks], survey: Survey, shading: Field | None) -> Model:
    """The levels under the strokes: one for a class, or several where its strokes lie on different materials."""
    apart = max(_APART_IN_NOISE * rough_noise(survey.sample).mean(), _APART_IN_CONTRAST * survey.edges.contrast)
    parts = []
    for marks in seeds.values():
        if shading is not None:
            marks = marks._replace(values=shading.corrected(marks.values, shading.nodes.cells_of(marks.voxels)))
        clustering = Clustering(marks.values, marks.weights)
        splits = (Mixture.at(clustering.kmeans(count)) for count in range(min(len(clustering), _MOST_PAINTED), 1, -1))
        parts.append(next((each.means for each in splits if _distinct(each, marks, apart)), marks.average[None]))
    return Model(Mixture.at(np.concatenate(parts), np.repeat(range(len(parts)), list(map(len, parts)))), shading)


def _distinct(parts: Mixture, marks: Marks, apart: float) -> bool:
    sizes = np.bincount(cheapest(parts.costs(marks.values, 1)), marks.weights, len(parts) + 1)[1:]
    return bool(parts.gaps.min() > apart and sizes.min() > _LEAST_PAINTED * sizes.sum())


def from_start(classes: Classes, model: Model) -> Model:
    """With the constants of the start's own regions."""
    return replace(model, mixture=Mixture.at(np.array([each.average for each in classes.start_marks.values()])))


def _start_marks(marks: dict[int, Marks], count: int | None) -> dict[int, Marks]:
    """Zero is a class of its own, unless the other values are as many as the classes."""
    if count == len(marks) - 1:
        marks.pop(0, None)
    if len(marks) != (count or len(marks)) or not 2 <= len(marks) <= MAX_CLASSES:
        wanted = count or f"2 to {MAX_CLASSES}"
        raise InputError(f"the start marks {len(marks)} classes among the usable voxels, but {wanted} are needed")
    return marks


def _at_given_means(fitter: Fitter, first: Field | None, means: np.ndarray) -> Mixture:
    """The means are the first channel's. The others start at what the nearest points hold."""
    scan, values = fitter.survey.scan, fitter.values(first)
    means = np.clip((means - scan.shift[0]) / scan.scale[0], values[0].min() - 1, values[0].max() + 1)
    if len(set(means)) < len(means):
        low, span = scan.shift[0], scan.scale[0]
        raise InputError(f"the means lie far outside the image's intensities, {low:g} to {low + span:g}")
    nearest = [np.argsort(np.abs(values[0] - mean))[:_NEAREST_POINTS] for mean in means]
    levels = [[mean, *values[1:, own].mean(axis=1)] for mean, own in zip(means, nearest, strict=True)]
    return Mixture.at(np.array(levels))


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
