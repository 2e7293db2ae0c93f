"""A deterministic k-means start (Liang and Liu, step 1), and fuzzy c-means."""

from __future__ import annotations

import numpy as np

_CELLS = 160


class Clustering:
    """Ward's merging of a histogram's cells, which gives a start for every number of clusters at once.

    `values` is channels × points.
    """

    def __init__(self, values: np.ndarray, weights: np.ndarray) -> None:
        values, weights = values[:, weights > 0], weights[weights > 0]
        scores = values
        if len(values) > 1:  # the cells lie along the two principal axes
            scores = np.einsum("cd,cn->dn", np.linalg.eigh(np.cov(values, bias=True))[1][:, -2:], values)
        side = round(_CELLS ** (1 / len(scores)))
        spans = np.ptp(scores, axis=1, keepdims=True) + 1e-12
        cells = np.ravel_multi_index(
            tuple(((scores - scores.min(axis=1, keepdims=True)) / spans * (side - 0.01)).astype(int)),
            [side] * len(scores),
        )
        totals = np.bincount(cells, weights)
        filled = totals > 0
        self.points = np.array([np.bincount(cells, weights * each)[filled] for each in values]).T / totals[filled, None]
        self.weights = totals[filled]
        self._starts = _ward(self.points, self.weights)

    def __len__(self) -> int:
        """The most clusters that the values allow."""
        return len(self.points)

    def kmeans(self, count: int) -> np.ndarray:
        """Clusters × channels."""
        means = self._starts[count]
        for _ in range(100):
            nearest = self._distances(means).argmin(axis=0)
            means, before = self._averages(nearest == np.arange(count)[:, None], means), means
            if np.array_equal(means, before):
                break
        return means

    def fuzzy_c_means(self, count: int, fuzziness: float = 2.0) -> np.ndarray:
        means = self.kmeans(count)
        for _ in range(100):
            means = self._averages(memberships(self._distances(means), fuzziness) ** fuzziness, means)
        return means

    def _distances(self, means: np.ndarray) -> np.ndarray:
        return np.square(means[:, None] - self.points).sum(axis=-1)

    def _averages(self, shares: np.ndarray, before: np.ndarray) -> np.ndarray:
        shares = shares * self.weights
        totals = shares.sum(axis=1, keepdims=True)
        return np.divide(shares @ self.points, totals, out=before.copy(), where=totals > 0)


def _ward(points: np.ndarray, weights: np.ndarray) -> dict[int, np.ndarray]:
    """The cluster means after each merge, by their number."""
    points, weights, alive = points.copy(), weights.copy(), np.ones(len(points), bool)
    rise = np.square(points[:, None] - points).sum(axis=-1) / np.add.outer(1 / weights, 1 / weights)
    np.fill_diagonal(rise, np.inf)
    starts = {len(points): points.copy()}
    for count in range(len(points) - 1, 0, -1):
        a, b = divmod(int(rise.argmin()), len(points))
        points[a] = (weights[a] * points[a] + weights[b] * points[b]) / (weights[a] + weights[b])
        weights[a] += weights[b]
        alive[b] = False
        rises = np.square(points - points[a]).sum(axis=-1) / (1 / weights + 1 / weights[a])
        rise[a] = rise[:, a] = np.where(alive, rises, np.inf)
        rise[b] = rise[:, b] = rise[a, a] = np.inf
        starts[count] = points[alive]
    return starts


def memberships(errors: np.ndarray, fuzziness: float) -> np.ndarray:
    """Fuzzy memberships from squared errors, classes first (Choudhry and Kapoor, equation 57). They sum to one."""
    errors = errors + errors.dtype.type(1e-10)
    shares = (errors.min(axis=0) / errors) ** (1 / (fuzziness - 1))
    return shares / shares.sum(axis=0)
