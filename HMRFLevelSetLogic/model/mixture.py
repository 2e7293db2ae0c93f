"""The Gaussian components of the classes (Liang and Liu, equations 3, 16 and 17)."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np


@dataclass(frozen=True)
class Mixture:
    """Components in order of rising mean. Inside the engine, component k has the label k + 1."""

    means: np.ndarray  # components × channels
    sds: np.ndarray  # components × channels
    sizes: np.ndarray  # the share of the sample that each holds
    classes: np.ndarray  # the class that each belongs to, counted from 0
    maps: np.ndarray  # the prior map that each reads, where there are any
    # The width of the peak that each was found at, within which its mean stays. 0 for a material without an interior,
    # such as bone: its mean is fixed, and it says nothing of the field or the noise.
    widths: np.ndarray

    @classmethod
    def at(cls, means: np.ndarray, classes: np.ndarray | None = None, maps: np.ndarray | None = None) -> Mixture:
        """Components with these means, each wide enough to reach its nearest neighbour."""
        means = np.array(means, np.float32)
        count = len(means)
        classes = np.arange(count) if classes is None else np.array(classes)
        mixture = cls(
            means,
            np.ones_like(means),
            np.full(count, 1 / count),
            classes,
            classes if maps is None else maps,
            np.full(count, np.inf, np.float32),
        )
        return replace(mixture, sds=mixture.sds * mixture.gaps[:, None] / 4).ordered()

    def __len__(self) -> int:
        return len(self.means)

    def ordered(self) -> Mixture:
        order = np.argsort(self.means[:, 0], kind="stable")
        return Mixture(*(getattr(self, each.name)[order] for each in fields(self)))

    @property
    def solid(self) -> np.ndarray:
        return self.widths > 0

    @property
    def gaps(self) -> np.ndarray:
        """The distance from each component to its nearest neighbour, up to the working range."""
        distances = np.linalg.norm(self.means[:, None] - self.means, axis=-1)
        np.fill_diagonal(distances, np.inf)
        return np.clip(distances.min(axis=1), 1e-4, 1)

    @property
    def steps(self) -> np.ndarray:
        """The gaps, as a scale for each component: no smaller than its own spread, where a neighbour overlaps it."""
        return np.maximum(self.gaps, 4 * self.sds.max(axis=1))

    @cached_property
    def weakest(self) -> np.ndarray:
        """The two means that have the smallest step between classes: 2 × channels."""
        distances = np.linalg.norm(self.means[:, None] - self.means, axis=-1)
        distances[self.classes[:, None] == self.classes] = np.inf
        return self.means[list(np.unravel_index(distances.argmin(), distances.shape))]

    @cached_property
    def contrast(self) -> float:
        """That step."""
        return max(float(np.linalg.norm(self.weakest[1] - self.weakest[0])), 1e-4)

    @property
    def shared_sd(self) -> float:
        return float(np.sqrt(np.mean(self.sds**2)))

    @property
    def levels(self) -> np.ndarray:
        """Channels × labels: the mean of each label, and 0 for label 0."""
        return np.pad(self.means.T, ((0, 0), (1, 0)))

    def cost(self, k: int, values: np.ndarray, shared_sd: float | None) -> np.ndarray:
        """Minus the log likelihood of component k at `values`, channels × voxels (equation 9).

        With a shared deviation the boundary between two components falls half-way, where a mixed voxel is half of
        each. With their own, a wide component would swallow the blurred edge of a narrow one.
        """
        sds = self.sds[k] if shared_sd is None else np.full_like(self.sds[k], shared_sd)
        scaled = values - self.means[k][:, None]
        scaled *= (np.float32(0.5**0.5) / sds)[:, None]
        cost, *others = np.square(scaled, out=scaled)
        for other in others:
            cost += other
        if shared_sd is None:
            weight = (self.sizes[k] + 1e-9) / (self.sizes + 1e-9)[self.classes == self.classes[k]].sum()
            cost += np.float32(np.log(sds).sum() - np.log(weight))
        return cost

    def costs(self, values: np.ndarray, shared_sd: float | None, priors: np.ndarray | None = None) -> np.ndarray:
        """Components × voxels. `priors` are costs too, maps × voxels."""
        costs = np.array([self.cost(k, values, shared_sd) for k in range(len(self))])
        return costs if priors is None else costs + priors[self.maps]


def cheapest(costs: np.ndarray) -> np.ndarray:
    """`argmin(costs, axis=0) + 1` as uint8, several times faster when there are few rows."""
    labels, least = np.ones(costs.shape[1], np.uint8), costs[0].copy()
    for label, cost in enumerate(costs[1:], 2):
        np.maximum(labels, (cost < least).view(np.uint8) * np.uint8(label), out=labels)
        np.minimum(least, cost, out=least)
    return labels
