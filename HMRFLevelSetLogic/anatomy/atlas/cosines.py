"""Smooth functions on a box, as sums of cosines, and their penalised least squares."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...voxels.lattice import separable
from ..sampling import Axes
from .maps import F

_SOLVER_STEPS = 8


class Cosines:
    """The products of cosines that turn no faster than once in `shortest` millimetres, about the box's middle."""

    def __init__(self, centre: np.ndarray, reach: np.ndarray, shortest: float) -> None:
        self._starts = centre - reach
        self._rates = [np.pi / (2 * half) * np.arange(round(4 * half / shortest) + 1) for half in reach]
        z, y, x = np.ix_(*self._rates)
        self.squared_rates = (z**2 + y**2 + x**2).astype(F)

    def _tables(self, axes: Axes) -> list[np.ndarray]:
        """Nodes × cosines, each with a mean square of 1."""
        return [
            (np.cos(np.outer(nodes - start, rates)) * np.where(rates > 0, 2**0.5, 1)).astype(F)
            for nodes, start, rates in zip(axes, self._starts, self._rates, strict=True)
        ]

    def at(self, weights: np.ndarray, axes: Axes) -> np.ndarray:
        return separable(weights, self._tables(axes))

    def step(
        self, weights: np.ndarray, axes: Axes, slope: np.ndarray, root: np.ndarray, penalty: np.ndarray
    ) -> np.ndarray:
        """The Newton step that raises a likelihood less Σ penalty × weight² / 2, by conjugate gradients.

        `slope` is the likelihood's derivative by each function at each node, and its curvature is `root` ⊗ `root`.
        """
        tables = self._tables(axes)
        back = [np.ascontiguousarray(table.T) for table in tables]

        def curved(direction: np.ndarray) -> np.ndarray:
            along = np.einsum("czyx,czyx->zyx", root, separable(direction, tables))
            return separable(root * along, back) + penalty * direction

        diagonal = separable(np.square(root), [np.square(table) for table in back]) + penalty + F(1e-12)
        return _solved(curved, separable(slope, back) - penalty * weights, diagonal)


def _solved(apply: Callable[[np.ndarray], np.ndarray], residual: np.ndarray, diagonal: np.ndarray) -> np.ndarray:
    solution, direction, before = np.zeros_like(residual), np.zeros_like(residual), 1.0
    for _ in range(_SOLVER_STEPS):
        scaled = residual / diagonal
        if (size := float((residual * scaled).sum())) < 1e-20:
            break
        direction, before = scaled + F(size / before) * direction, size
        applied = apply(direction)
        length = F(size / float((direction * applied).sum()))
        solution, residual = solution + length * direction, residual - length * applied
    return solution
