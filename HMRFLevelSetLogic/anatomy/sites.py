"""A sparse lattice over a part of a CT, and the least cut through it."""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from .morphology import box_maximum

_APART = 1.55  # mm at least. A marrow cavity is several times as wide, and a cut takes longer than in proportion
_CAPACITY_STEPS = 64  # to the unit, since SciPy's flows are whole numbers


class Sites:
    """Some of the voxels. They are counted from the brightest one, so that a flip or a trim picks the same."""

    def __init__(self, levels: np.ndarray, spacing: np.ndarray) -> None:
        self._shape, self._strides = levels.shape, np.ceil(_APART / spacing).astype(int)
        anchor = np.unravel_index(levels.argmax(), levels.shape)
        self.at = tuple(slice(index % n, None, n) for index, n in zip(anchor, self._strides, strict=True))
        self.places = np.ix_(*[np.arange(n)[at] for n, at in zip(levels.shape, self.at, strict=True)])
        self.step = spacing * self._strides

    def near(self, mask: np.ndarray) -> np.ndarray:
        """The sites whose cells hold some of the mask."""
        return np.ascontiguousarray(box_maximum(mask, self._strides // 2)[self.at])

    def voxels(self, sites: np.ndarray) -> np.ndarray:
        mask = np.zeros(self._shape, bool)
        mask[self.at] = sites
        return mask

    def around(self, sites: np.ndarray) -> np.ndarray:
        """The voxels between these sites and their neighbours."""
        return box_maximum(self.voxels(sites), self._strides - 1)

    def highest_between(self, values: np.ndarray, axis: int) -> np.ndarray:
        """The largest value on the link from each site to the next. No wall, however thin, slips between them."""
        lines = (*self.at[:axis], slice(self.at[axis].start, None), *self.at[axis + 1 :])
        along_lines, stride = np.moveaxis(values[lines], axis, 0), self._strides[axis]
        links = (len(along_lines) - 1) // stride
        return np.moveaxis(np.maximum.reduce([along_lines[k::stride][:links] for k in range(stride + 1)]), 0, axis)

    def claimed(self, sites: np.ndarray, rivals: np.ndarray, space: np.ndarray) -> np.ndarray:
        """The voxels that these sites reach before their rivals do, without leaving the space."""
        own, others = self.voxels(sites), self.voxels(rivals)
        for distance in range(1, self._strides.max()):
            for line in np.eye(3, dtype=int)[self._strides > distance]:
                own |= box_maximum(own, line) & space & ~others
                others |= box_maximum(others, line) & space & ~own
        return own


def least_cut(gains: np.ndarray, first: np.ndarray, second: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The fewest nodes that have the largest sum of gains, less the costs of the links from them to the rest."""
    source, sink = len(gains), len(gains) + 1
    nodes = np.arange(len(gains))
    tails = np.concatenate([first, second, np.where(gains > 0, source, nodes)], dtype=np.int32)
    heads = np.concatenate([second, first, np.where(gains > 0, nodes, sink)], dtype=np.int32)
    capacities = np.rint(_CAPACITY_STEPS * np.concatenate([costs, costs, np.abs(gains)])).astype(np.int32)
    graph = sparse.csr_array((capacities, (tails, heads)), (sink + 1, sink + 1))
    graph.eliminate_zeros()
    unsaturated = graph - csgraph.maximum_flow(graph, source, sink).flow > 0
    chosen = np.zeros(sink + 1, bool)
    chosen[csgraph.breadth_first_order(unsaturated, source, return_predecessors=False)] = True
    return chosen[:source]
