"""Each class's intensities and the histogram, from the final labels at the sample's nodes."""

from __future__ import annotations

import numpy as np

from ..model.mixture import cheapest
from ..result import Histogram, TissueClass
from ..voxels.blocks import Block
from .finishing import Finished
from .plan import Plan

_BINS = 128
_PURE = 20  # of 255: a voxel with no more of another class than this


class Tally:
    """Sums over the finished blocks."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._voxels, self._filled = np.zeros(256, int), np.zeros(256)
        self._labels, self._shares = np.zeros((2, *plan.problem.nodes.shape), np.uint8)
        self.steps, self.settled = 0, True

    def add(self, block: Block, finished: Finished) -> None:
        self._voxels += finished.voxels
        self._filled += finished.filled
        self.steps, self.settled = max(self.steps, finished.steps), self.settled and finished.settled
        nodes = self._plan.problem.nodes.inside(block.core)
        at = self._plan.problem.nodes.voxels(nodes, block.core)
        self._labels[nodes], self._shares[nodes] = finished.maps.labels[at], finished.maps.share[at]

    def described(self) -> tuple[tuple[TissueClass, ...], Histogram]:
        labels, shares = map(self._plan.survey.sample.off_grid, (self._labels, self._shares))
        return _describe_classes(self._plan, labels, shares, self._voxels, self._filled)


def _describe_classes(
    plan: Plan, labels: np.ndarray, shares: np.ndarray, voxels: np.ndarray, filled: np.ndarray
) -> tuple[tuple[TissueClass, ...], Histogram]:
    """`labels` and `shares` are at the nodes; `voxels` and `filled` are whole-volume sums by label."""
    problem, sample = plan.problem, plan.survey.sample
    mixture, table = problem.model.mixture, plan.classes.table(problem.model.mixture)
    corrected = problem.model.corrected(sample.centre, sample)
    costs, values = mixture.costs(corrected, 1), corrected[0].astype(float)
    low, high = np.quantile(values, (0.0005, 0.9995))
    counts, edges = np.histogram(values, _BINS, (low - 0.02, high + 0.02))
    centres, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    shift, scale, size = problem.scan.shift[0], problem.scan.scale[0], problem.scan.grid.voxel_volume

    classes, curves = [], np.zeros((len(plan.classes.identities), _BINS))
    for curve, (label, identity) in zip(curves, plan.classes.identities.items(), strict=True):
        own, components = labels == label, np.flatnonzero(table[1:] == label)
        pure = own & (shares <= _PURE)
        pure = pure if pure.sum() > 10 else own
        mean, sd = mixture.means[components[0] if len(components) else 0, 0], 0.0
        if pure.any():
            mean, sd = values[pure].mean(), values[pure].std()
            nearest = cheapest(costs[components][:, pure]) if len(components) else np.ones(pure.sum())
            for part in (values[pure][nearest == k] for k in np.unique(nearest)):
                bell = np.exp(-0.5 * np.minimum(((centres - part.mean()) / max(part.std(), width / 2)) ** 2, 200))
                curve += bell / bell.sum() * own.sum() * len(part) / pure.sum()
        volumes = int(voxels[label]), float(voxels[label] * size), float(filled[label] * size)
        classes.append(TissueClass(label, *identity, float(mean) * scale + shift, float(sd) * scale, *volumes))
    each_node = voxels.sum() / len(sample)
    return tuple(classes), Histogram(centres * scale + shift, counts * each_node, curves * each_node)
