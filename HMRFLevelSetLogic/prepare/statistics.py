"""Robust statistics of weighted points."""

from __future__ import annotations

import numpy as np

SD_PER_MAD = 1.4826  # of a Gaussian


def quantile(values: np.ndarray, weights: np.ndarray, share: float | tuple[float, ...] | np.ndarray) -> np.ndarray:
    """The least values at or below which these shares of the weight lie."""
    order = np.argsort(values)
    below = np.cumsum(weights[order], dtype=float)
    return values[order[np.minimum(np.searchsorted(below, np.multiply(share, below[-1])), len(order) - 1)]]


def median(values: np.ndarray, weights: np.ndarray) -> float:
    return float(quantile(values, weights, 0.5))
