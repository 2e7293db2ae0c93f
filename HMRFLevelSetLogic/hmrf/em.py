"""HMRF-EM on the sample (paper A, steps 2 to 5), with the field estimated inside it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..model.count import levelness
from ..model.mixture import cheapest
from ..model.priors import prior_costs
from ..model.update import Evidence, Fitting, Model, change, update, within_ranks
from ..prepare.sample import Sample
from ..voxels.lattice import pick
from .potts import MapLabeller, Potts, posteriors

_FLATTEST = 0.12  # the share of each class that is taken to be pure


@dataclass(frozen=True)
class EmSettings:
    fitting: Fitting
    mixed_voxels: bool
    potts_weight: float
    iterations: int
    on_energy: Callable[[float], None] = lambda energy: None


class Fit(NamedTuple):
    model: Model
    evidence: Evidence
    labels: np.ndarray  # at the nodes
    converged: bool


def fit(model: Model, sample: Sample, settings: EmSettings, tolerance: float = 0.002) -> Fit:
    """Iterates until the modelled intensities move by less than `tolerance` of the contrast."""
    values = sample.mean if settings.mixed_voxels else sample.centre
    priors = prior_costs(sample.priors)
    voxels = np.flatnonzero(sample.lattice.usable)
    weight = settings.potts_weight / min(sample.nodes.gaps)
    labeller, potts = MapLabeller(sample.lattice, voxels, weight), Potts(sample.lattice, voxels, weight)
    grid = np.zeros(len(sample.lattice.usable), np.uint8)
    if model.field is not None and model.field.nodes != sample.nodes:
        model = replace(model, field=model.field.moved_to(sample.nodes))
    model = within_ranks(model, sample, settings.fitting.ranks)
    for iteration in range(settings.iterations):
        swapped = np.any(np.diff(model.mixture.means[:, 0]) < 0)
        model = replace(model, mixture=model.mixture.ordered())
        mixture = model.mixture
        shared_sd = float(np.sqrt(np.mean(mixture.sds**2))) if settings.mixed_voxels else None
        corrected = model.corrected(values, sample)
        costs = mixture.costs(corrected, shared_sd, priors)
        if iteration == 0 or swapped:
            grid[voxels] = cheapest(costs)
        labeller.improve(grid, costs, mixture.classes, sweeps=1)
        labels = pick(grid, voxels)
        chosen = labels == np.arange(1, len(mixture) + 1, dtype=np.uint8)[:, None]
        cliques = potts.costs(grid, mixture.classes)
        weights = posteriors(costs + cliques)
        sizes = weights.mean(axis=1)
        if settings.mixed_voxels:  # a pure voxel is of its own label alone; otherwise a vast class leaks into a small
            weights = counted = _pure(weights * chosen, sample, labels, corrected[0], mixture.steps)
        else:
            counted = chosen
        # Equation 10 for each node that counts. A clique belongs to two nodes.
        energy = float(((costs + cliques / 2) * counted).sum() / (counted.sum() + 1e-30))
        settings.on_energy(energy + (len(values) * math.log(shared_sd) if shared_sd else 0))

        evidence = Evidence(weights, values[:, None])
        before = replace(model, mixture=replace(mixture, sizes=sizes))
        model = update(before, sample, evidence, settings.fitting)
        # A few labels can flip back and forth for ever, so patience wears thin.
        if converged := change(before, model, sample, evidence) < tolerance * max(1, (iteration / 10) ** 2):
            break
    return Fit(model, evidence, labels, converged)


def _pure(weights: np.ndarray, sample: Sample, labels: np.ndarray, values: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The weights, on pure voxels only.

    Blur only ever pulls the darkest and the brightest class inwards. So when their crests lie further out than their
    plateaus, the class is mostly thin walls, and its plateaus are something else: foam, or haze.
    """
    pure = weights * purity(sample, labels, gaps)
    for k, outwards in ((0, -1), (-1, 1)):
        crests = weights[k] * levelness(sample, 0, gaps[k])
        on_crests, on_plateaus = (np.einsum("n,n", each, values) / (each.sum() + 1e-30) for each in (crests, pure[k]))
        # Gradually, or EM would swing between the two.
        thin = np.clip(outwards * (on_crests - on_plateaus) / (0.05 * gaps[k]) - 0.5, 0, 1)
        pure[k] += np.float32(thin) * (crests - pure[k])
    return pure


def purity(sample: Sample, labels: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """Near 1 at the flattest nodes of each component, and near 0 on edges, whose voxels belong to no one class."""
    structure = sample.structure.mean(axis=0)
    stride = max(1, len(labels) // 20_000)
    few_labels, few = labels[::stride], structure[::stride] + ~sample.complete[::stride] * gaps.max() ** 2
    flat = np.ones(len(gaps) + 1, np.float32)
    for label, gap in enumerate(gaps, 1):
        if len(own := few[few_labels == label]):
            ranks = [int(share * len(own)) for share in (_FLATTEST / 6, _FLATTEST)]
            flattest, usual = np.partition(own, ranks)[ranks]
            # Noise alone keeps the two within a factor of three. Beyond that, the class has few pure voxels.
            flat[label] = min(3 * flattest, usual) + (gap / 30) ** 2
    excess = np.clip(structure / pick(flat, labels) / 2, 0, 100)
    return sample.trust / np.square(1 + np.square(excess))
