"""Estimates the field on the node grid: a polynomial trend, then the papers' kernel average of what is left."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from numpy.polynomial import legendre

from ..prepare.sample import Nodes
from ..voxels.lattice import separable
from .field import kernel_matrices

# What shading is like before any data: linear terms of this size, and each further degree smaller by this factor.
_TERM_SIZE, _TERM_DECAY = 0.1, 0.4


def fit_trend(
    weights: np.ndarray, misfits: np.ndarray, response: np.ndarray, degree: int, scatter: float, free_means: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The polynomial f and the shifts dₖ of the means that minimise Σ weights (misfits − responseₖ f − dₖ)².

    `weights` and `misfits` are components × node grid. `scatter` is the variance of a misfit at unit weight; terms
    that it would drown stay near zero. Solved in turn, f and d would creep wherever a class keeps to one place.
    """
    bases, products, terms, normal_terms = _polynomials(weights.shape[1:], degree)
    size, moments = degree + 1, [basis.T for basis in bases]
    weight = np.einsum("k,kzyx->zyx", response**2, weights, dtype=float)
    normal = separable(weight, products).reshape((size,) * 6)[normal_terms]
    expected = _TERM_SIZE * _TERM_DECAY ** (np.sum(terms, axis=0) - 1.0)
    normal += np.diag(scatter / expected**2 + 1e-9 * normal[0, 0] + 1e-30)
    # The first term is the constant, so its moments are plain sums.
    held, pulled = (separable(each, moments)[(..., *terms)] for each in (weights, weights * misfits))
    freedom = free_means / (held[:, 0] + 1e-30)
    coupling = response[:, None] * held
    normal -= coupling.T @ (freedom[:, None] * coupling)
    solution = np.linalg.solve(normal, response @ pulled - coupling.T @ (freedom * pulled[:, 0]))
    coefficients = np.zeros((size,) * 3)
    coefficients[terms] = solution
    shifts = freedom * (pulled[:, 0] - coupling @ solution)
    return separable(coefficients, bases).astype(np.float32), shifts.astype(np.float32)


def local_shading(pull: np.ndarray, weight: np.ndarray, nodes: Nodes, width: float, exact: bool) -> np.ndarray:
    """(pull ∗ K) / (weight ∗ K): equation 30 if `exact`, and otherwise held back where the evidence is thin."""
    pulled, nearby = separable(np.array([pull, weight]), kernel_matrices(nodes, width))
    return pulled / (nearby + (1e-6 if exact else 0.02) * nearby.max() + 1e-30)


def tamed(shading: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """A polynomial runs wild where nothing holds it, so it is kept near the range that it has on the evidence."""
    held = shading[weight > 0.05 * np.mean(weight**2) / max(weight.mean(), 1e-30)]
    if not held.size:
        return shading
    margin = 0.15 * np.ptp(held)
    return np.clip(shading, held.min() - margin, held.max() + margin)


@lru_cache(maxsize=16)
def _polynomials(shape: tuple[int, ...], degree: int) -> tuple[list, list, tuple, tuple]:
    """Orthonormal Legendre bases and their products along each axis, and the terms of total degree at most `degree`."""
    powers = np.arange(degree + 1)
    bases = [legendre.legvander(np.linspace(-1, 1, n), degree) * np.sqrt(2 * powers + 1) * (powers < n) for n in shape]
    products = [np.einsum("na,nb->abn", basis, basis).reshape(-1, len(basis)) for basis in bases]
    terms = np.nonzero(np.indices((degree + 1,) * 3).sum(axis=0) <= degree)
    return bases, products, terms, tuple(index for term in terms for index in (term[:, None], term))
