"""The smooth part of the field: one polynomial, under a bending penalty whose weight the data choose."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre

from ..prepare.nodes import Nodes
from ..voxels.lattice import separable

_TILES = 3000  # the residuals are pooled in about this many tiles, which is twice the resolution of degree 8
_FULL_TILE = 0.25  # of a class's usual weight in a tile. Its points share most of their error, so more add little
_TENSION = 1.0  # the penalty on slope beside that on bending, across half the scan
_EVEN = 0.06  # of its level: one material varies less than this from tile to tile, shading apart
_MARGIN = 0.15  # of the field's range, for the half tile beyond the evidence
_WEIGHTS = np.logspace(4, -8, 73)  # of the penalty, relative to the evidence for the best-known term


class Basis:
    """Polynomials without a constant, averaged over each tile of nodes, mixed so that their penalty is Σ a²."""

    def __init__(self, nodes: Nodes, degree: int) -> None:
        lengths = np.array([n * gap if n > 1 else 0 for n, gap in zip(nodes.shape, nodes.gaps, strict=True)])
        side = (np.prod(lengths[lengths > 0]) / _TILES) ** (1 / max(int(np.count_nonzero(lengths)), 1))
        odd = lengths / side // 2 * 2 + 1  # so that the tiles are the same from either end
        self.shape = tuple(np.minimum(odd, nodes.shape).astype(int).tolist())
        along = [(2 * np.arange(n) + 1) * tiles // (2 * n) for n, tiles in zip(nodes.shape, self.shape, strict=True)]
        self.tile_of = np.ravel_multi_index(np.ix_(*along), self.shape).ravel()  # for each node
        members = (tile == np.arange(tiles)[:, None] for tile, tiles in zip(along, self.shape, strict=True))
        self._averaging = [each / each.sum(axis=1, keepdims=True) for each in members]
        powers = np.indices((degree + 1,) * 3).reshape(3, -1)
        powers = powers[:, np.argsort(powers.sum(axis=0), kind="stable")]  # mixing adds only earlier terms to each
        powers = powers[:, (powers.sum(axis=0) <= degree) & (np.array(self.shape)[:, None] > powers).all(axis=0)][:, 1:]
        self._terms, self.degrees = tuple(powers), powers.sum(axis=0)
        self._axes = [legendre.legvander(np.linspace(-1, 1, n), degree) for n in nodes.shape]
        rarity = np.maximum(self.degrees / 2, 1)  # shading is mostly a slope and a bowl
        self._mixing = np.linalg.inv(np.linalg.cholesky(self._penalty(degree, lengths) * np.outer(rarity, rarity))).T
        z, y, x = (mean @ axis for mean, axis in zip(self._averaging, self._axes, strict=True))
        self.at_tiles = self._products((z[:, None, None], y[:, None], x))
        self._strides = [along.step for along in nodes.indices]

    def pooled(
        self, count: int, components: np.ndarray, cells: np.ndarray, weights: np.ndarray, values: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The weight and the mean of these points' values, as `count` components × tiles."""
        rows, size = components * len(self.at_tiles) + self.tile_of[cells], count * len(self.at_tiles)
        totals, sums = (np.bincount(rows, each, size).reshape(count, -1) for each in (weights, weights * values))
        usual = np.square(totals).sum(axis=1, keepdims=True) / (totals.sum(axis=1, keepdims=True) + 1e-30)
        return totals / (totals + _FULL_TILE * usual + 1e-30), sums / (totals + 1e-30)

    def at(self, cells: np.ndarray, along: int | None = None) -> np.ndarray:
        """Cells × terms: their values, or their change over one voxel `along` an axis."""
        axes, places = list(self._axes), np.unravel_index(cells, [len(axis) for axis in self._axes])
        if along is not None:
            axes[along] = (
                np.gradient(axes[along], self._strides[along], axis=0) if len(axes[along]) > 1 else 0 * axes[along]
            )
        return self._products(axis[place] for axis, place in zip(axes, places, strict=True))

    def _products(self, factors: Iterable[np.ndarray]) -> np.ndarray:
        """The terms, from the polynomials along z, y and x, which come last."""
        z, y, x = (factor[..., term] for factor, term in zip(factors, self._terms, strict=True))
        terms = z * y * x
        return terms.reshape(np.prod(terms.shape[:-1]), -1) @ self._mixing

    def tile_means(self, grid: np.ndarray) -> np.ndarray:
        return separable(grid, self._averaging).ravel()

    def _penalty(self, degree: int, lengths: np.ndarray) -> np.ndarray:
        """∫ |∇∇u|² + tension |∇u|² for each two terms, with the longest side running from −1 to 1."""
        places, weights = legendre.leggauss(degree + 1)
        grams = []  # by axis and derivative
        for length, term in zip(lengths, self._terms, strict=True):
            rate = lengths.max() / length if length else 0
            derived = (legendre.legval(places, legendre.legder(np.eye(degree + 1), n, rate)) for n in range(3))
            grams.append([(each * weights @ each.T)[np.ix_(term, term)] for each in derived])
        orders = [order for order in np.ndindex(3, 3, 3) if sum(order) in (1, 2)]
        factors = [_TENSION if sum(order) == 1 else 3 - max(order) for order in orders]
        return np.sum(
            [f * grams[0][z] * grams[1][y] * grams[2][x] for f, (z, y, x) in zip(factors, orders, strict=True)], axis=0
        )

    def on_nodes(self, coefficients: np.ndarray, tiles: np.ndarray) -> np.ndarray:
        """A polynomial diverges where no data hold it, so it is kept near the range that it has in these tiles."""
        cube = np.zeros((self._axes[0].shape[1],) * 3)
        cube[self._terms] = self._mixing @ coefficients
        held = self.at_tiles[tiles] @ coefficients if len(tiles) else np.zeros(1)
        margin = _MARGIN * np.ptp(held)
        return np.clip(separable(cube, self._axes), held.min() - margin, held.max() + margin).astype(np.float32)


basis_on = lru_cache(maxsize=4)(Basis)


def ridge(
    normal: np.ndarray, pull: np.ndarray, squares: float, rows: float, signal: float, caution: float
) -> np.ndarray:
    """Ridge regression, averaged over its weights by generalised cross-validation (Golub, Heath and Wahba 1979).

    `squares` is the weighted sum of the squared targets, and `signal` that of the levels whose errors they are.
    Each degree of freedom counts `caution` times.
    """
    strengths, directions = np.linalg.eigh(normal)
    if not len(pull) or strengths[-1] <= 0 or squares <= 0:
        return np.zeros_like(pull)
    strengths, along = strengths.clip(0), pull @ directions
    inverses = 1 / (strengths + strengths[-1] * _WEIGHTS[:, None])
    kept = strengths * inverses
    residuals = np.maximum(squares - ((2 - kept) * inverses) @ along**2, 1e-9 * squares)
    spare = np.maximum(1 - caution * kept.sum(axis=1) / rows, 1e-9)
    scores = np.log(residuals / spare**2) * rows / (2 * caution)
    # No weight is under that of a unit prior on each term. A class that stays uneven is several materials, each in its
    # own place, and the field would only absorb them.
    least = residuals * caution / rows * (1 + np.square(residuals / signal / _EVEN**2))
    scores[1:][(strengths[-1] * _WEIGHTS < least)[1:]] = np.inf
    votes = np.exp(scores.min() - scores)
    return directions @ (votes @ inverses / votes.sum() * along)


def fit_trend(
    basis: Basis,
    weights: np.ndarray,
    misfits: np.ndarray,
    response: np.ndarray,
    now: np.ndarray,
    caution: float,
    free: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The polynomial u and the shifts dₖ of the means that minimise Σ weights (misfits − responseₖ (u − now) − dₖ)².

    `weights` and `misfits` are components × tiles. Solved in turn, u and d would creep wherever a class keeps to one
    place. Unless the means are `free`, they shift only together, as a constant in u would move them.
    """
    seen = np.flatnonzero(weights.any(axis=0))
    design, weights, targets = basis.at_tiles[seen], weights[:, seen], (misfits + np.outer(response, now))[:, seen]
    rooted = design * np.sqrt(response**2 @ weights)[:, None]
    normal = rooted.T @ rooted  # in this form, half the work
    pull, squares = response @ (weights * targets) @ design, float(np.sum(weights * targets**2))
    moves = np.eye(len(response)) if free else response[None]
    holds, pulls = moves**2 @ weights.sum(axis=1) + 1e-30, moves @ (weights * targets).sum(axis=1)
    coupling = moves @ (response[:, None] * weights) @ design
    says = (response[:, None] ** 2 * weights).ravel()
    coefficients = ridge(
        normal - coupling.T / holds @ coupling,
        pull - pulls / holds @ coupling,
        squares - float(pulls / holds @ pulls),
        says.sum() ** 2 / (says @ says + 1e-300) + 1,  # Kish's effective number
        says.sum(),
        caution,
    )
    # The constant that keeps the field's level, or it would leave behind the classes that say nothing.
    level = response**2 @ weights @ (now[seen] - design @ coefficients) / (says.sum() + 1e-300)
    shifts = (pulls - coupling @ coefficients) / holds @ moves - response * level
    return basis.on_nodes(coefficients, seen) + np.float32(level), np.where(weights.any(axis=1) | (not free), shifts, 0)
