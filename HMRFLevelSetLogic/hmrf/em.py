"""HMRF-EM on the sample (Liang and Liu, steps 2 to 5), with the field estimated inside it."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..model.mixture import cheapest
from ..model.priors import prior_costs
from ..model.update import Evidence, Model, UpdateRule, change, update, within_ranks
from ..prepare.sample import Sample
from ..prepare.statistics import quantile
from ..voxels.lattice import pick
from .potts import MapLabeller, Potts, posteriors

_FLATTEST = 0.12  # the share of each class that is taken to be pure
_PURE_ENOUGH = 30  # structure under this fraction of the gap to the next class is as good as none
_POINTS_FOR_A_QUANTILE = 5000
_PRIOR_POWER = 3  # a pure point counts by this power of its prior: where the maps are unsure, tissue is often mixed
_STRICT_ITERATIONS = 10  # then the tolerance grows, since a few labels can flip back and forth for ever


class Fit(NamedTuple):
    model: Model
    evidence: Evidence
    labels: np.ndarray  # at the points
    converged: bool


@dataclass(frozen=True)
class Em:
    rule: UpdateRule
    mixed_voxels: bool
    potts_weight: float
    iterations: int
    on_energy: Callable[[float], None] = lambda energy: None

    def fit(self, model: Model, sample: Sample, tolerance: float) -> Fit:
        """Iterates until the modelled intensities move by less than `tolerance` of the contrast."""
        values = sample.level if self.mixed_voxels else sample.centre
        priors, even = prior_costs(sample.priors), np.s_[..., : sample.even]
        # The even points have the cells' neighbours; the few others have none.
        voxels = sample.lattice.flat_indices(np.unravel_index(sample.cells[even], sample.nodes.shape))
        weight = self.potts_weight / min(sample.nodes.gaps)
        labeller, potts = MapLabeller(sample.lattice, voxels, weight), Potts(sample.lattice, voxels, weight)
        grid = np.zeros(len(sample.lattice.usable), np.uint8)
        model = within_ranks(model, sample, self.rule.ranks)
        for iteration in range(self.iterations):
            swapped = np.any(np.diff(model.mixture.means[:, 0]) < 0)
            mixture = model.mixture.ordered()
            shared_sd = mixture.shared_sd if self.mixed_voxels else None
            costs = mixture.costs(model.corrected(values, sample), shared_sd, priors)
            labels, cliques = cheapest(costs), np.zeros_like(costs)
            if iteration == 0 or swapped:
                grid[voxels] = labels[even]
            labeller.improve(grid, costs[even], mixture.classes, sweeps=1)
            labels[even], cliques[even] = pick(grid, voxels), potts.costs(grid, mixture.classes)
            chosen = labels == np.arange(1, len(mixture) + 1, dtype=np.uint8)[:, None]
            weights = posteriors(costs + cliques) * sample.weights
            sizes, counted = weights.sum(axis=1) / weights.sum(), chosen * sample.weights
            if self.mixed_voxels:  # a pure voxel is of its own label alone; otherwise a vast class leaks into a small
                weights = counted = (chosen & mixture.solid[:, None]) * purity(sample, labels, mixture.steps)
                if priors is not None:
                    weights = counted = weights * np.exp(-_PRIOR_POWER * priors[mixture.maps])
            # Equation 10 for each point that counts. A clique belongs to two points.
            energy = float(((costs + cliques / 2) * counted).sum() / (counted.sum() + 1e-30))
            self.on_energy(energy + (len(values) * math.log(shared_sd) if shared_sd else 0))

            evidence = Evidence(weights, values[:, None])
            before = replace(model, mixture=replace(mixture, sizes=sizes))
            model = update(before, sample, evidence, self.rule)
            slack = max(1, (iteration / _STRICT_ITERATIONS) ** 2)
            if converged := change(before, model, sample, evidence) < tolerance * slack:
                break
        return Fit(model, evidence, labels, converged)


def purity(sample: Sample, labels: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """The points' weights at the flattest places of each component, and 0 on edges, which belong to no one class."""
    structure, flat = sample.structure.mean(axis=0), np.ones(len(gaps) + 1, np.float32)
    for label, gap in enumerate(gaps, 1):
        if len(own := np.flatnonzero(labels == label)):
            own = own[sample.chances[own] < _POINTS_FOR_A_QUANTILE / len(own)]
            flattest, usual = quantile(structure[own], sample.trust[own], (_FLATTEST / 6, _FLATTEST))
            # Noise alone keeps the two within a factor of three. Beyond that, the class has few pure voxels.
            flat[label] = min(3 * flattest, usual) + (gap / _PURE_ENOUGH) ** 2
    excess = structure / pick(flat, labels) / 2
    return np.where(excess < 10, sample.trust / np.square(1 + np.square(np.minimum(excess, 10))), np.float32(0))
