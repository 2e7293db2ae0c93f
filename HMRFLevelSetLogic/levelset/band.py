"""The level-set functions of one block, on the voxels near their boundaries.

N labels take N − 1 functions, painted in order: label k is where φₖ > 0 and no later function is positive. Every voxel
so has exactly one label. For N = 2 this is Liang and Liu's H(φ) and 1 − H(φ).
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..voxels.lattice import Lattice, pick


class Front(NamedTuple):
    """The functions at rest. A node is one function at one voxel; the nodes of a function are consecutive."""

    labels: np.ndarray  # of every voxel on the lattice
    parts: list[tuple[int, slice]]  # each function's label and nodes
    voxels: np.ndarray
    under: np.ndarray  # the label that shows where the function is negative
    phi: np.ndarray  # in voxels along the boundary's normal
    velocity: np.ndarray

    def base(self) -> np.ndarray:
        """The labels with every function negative."""
        base = self.labels.copy()
        for _, nodes in reversed(self.parts):
            base[self.voxels[nodes]] = self.under[nodes]
        return base

    def painted(self) -> Front:
        """With the labels that the functions now give."""
        labels = self.base()
        for label, nodes in self.parts:
            labels[self.voxels[nodes][self.phi[nodes] > 0]] = label
        return self._replace(labels=labels)


class Band:
    """The nodes within `width` voxels of each boundary, or everywhere for width 0, and who neighbours whom.

    With `touching`, what lies under a label is the darker label that it touches, so no other can grow between them.
    Otherwise it is the next darker one.
    """

    def __init__(self, labels: np.ndarray, lattice: Lattice, count: int, width: int, touching: bool) -> None:
        self.lattice, self.labels = lattice, labels
        self.parts: list[tuple[int, slice]] = []
        found, total = [], 0
        for label in range(2, count + 1):
            own = labels == label
            if width and not own.any():
                continue
            lower = (labels < label) & lattice.usable
            near = lattice.grow(own, width) & lower | lattice.grow(lower, width) & own if width else own | lower
            if len(voxels := np.flatnonzero(near)):
                self.parts.append((label, slice(total, total := total + len(voxels))))
                found.append(voxels)
        self.voxels = np.concatenate([np.zeros(0, int), *found])
        self.owner = np.zeros(total, np.uint8)
        self._link(found)
        self.under = pick(labels, self.voxels)
        self.inside = self.under == self.owner
        self.under *= ~self.inside
        self.clear = (self.around(self.inside) == self.inside).all(axis=0)  # no neighbour lies across the boundary
        self.outermost = self.clear & (width > 1)  # the layer that keeps its sign, so that no boundary leaves the band
        for _ in range(width - 2):
            self.outermost &= self.around(self.outermost).all(axis=0)
        for _ in range(width * touching):
            self.under += self.around(self.under).max(axis=0) * (self.under == 0)
        self.under += (self.owner - 1) * (self.under == 0)

    def __len__(self) -> int:
        return len(self.voxels)

    def _link(self, found: list[np.ndarray]) -> None:
        """A node without a neighbour on some side has itself there, so nothing flows across the band's edge."""
        self.neighbours = np.empty((2 * len(self.lattice.axes), len(self)), int)
        self.linked = np.empty(self.neighbours.shape, bool)
        for (label, nodes), voxels in zip(self.parts, found, strict=True):
            self.owner[nodes] = label
            own = np.arange(nodes.start, nodes.stop, dtype=np.int32)
            node_at = np.full(len(self.labels), -1, np.int32)
            node_at[voxels] = own
            own += 1
            for side, step in enumerate(sign * step for step in self.lattice.steps for sign in (1, -1)):
                other = pick(node_at, voxels + step)
                missing = other < 0
                self.linked[side, nodes] = ~missing
                self.neighbours[side, nodes] = other + own * missing

    def around(self, values: np.ndarray) -> np.ndarray:
        """Sides × nodes: for each axis, the next neighbour's value and then the previous one's."""
        return pick(values, self.neighbours)

    def front(self, phi: np.ndarray, velocity: np.ndarray | None = None) -> Front:
        velocity = np.zeros_like(phi) if velocity is None else velocity
        return Front(self.labels, self.parts, self.voxels, self.under, phi, velocity)

    def stepped(self, height: float) -> np.ndarray:
        """The start of equation 31."""
        return (self.inside * np.float32(2) - 1) * np.float32(height)

    def resumed(self, front: Front, height: float) -> Front:
        """The functions of an earlier front on this band. New nodes start at ± `height`."""
        phi, velocity = self.stepped(height), np.zeros(len(self), np.float32)
        before = dict(front.parts)
        for label, nodes in self.parts:
            if old := before.get(label):
                node_at = np.zeros(len(self.labels), np.int32)
                node_at[front.voxels[old]] = np.arange(old.start + 1, old.stop + 1, dtype=np.int32)
                source = pick(node_at, self.voxels[nodes])
                known = source > 0
                source = source.astype(int) - known
                np.copyto(phi[nodes], pick(front.phi, source), where=known)
                np.multiply(pick(front.velocity, source), known, out=velocity[nodes])
        return self.front(phi, velocity)
