"""Bends the placed atlas to one brain, in turn with the tissues' histograms and the shading that blurs them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..sampling import Axes, Sampled
from .cosines import Cosines
from .likelihood import Histograms, binned, node_weight
from .maps import CENTRE, F, Tissue, maps

_HEAD = np.array([96.0, 110.0, 92.0])  # the radii of an ellipsoid round the atlas's scalp
_SHORTEST_BEND, _SHORTEST_SHADING = 32.0, 130.0  # wavelengths
_ELASTICITY = 14.0  # nats at each point of the brain for a unit of squared strain
_BENDING = 5.0  # the length below which bending costs more than stretching
_FLATNESS = 20.0**4  # likewise for the shading: a length, to the fourth power
_NODE_STEPS = (6, 6, 6, 6, 4, 4)  # one for each iteration
_STEP_SHARE = 0.8  # the curvature is only an estimate


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes a point p of the scan to `CENTRE + matrix (p - centre) + bend(p)` in the atlas."""

    matrix: np.ndarray
    centre: np.ndarray
    weights: np.ndarray | None = None

    @property
    def reach(self) -> np.ndarray:
        """Half the sides of the box that holds the head."""
        return np.linalg.norm(np.linalg.inv(self.matrix) * _HEAD, axis=1)

    @property
    def cosines(self) -> Cosines:
        return Cosines(self.centre, self.reach, _SHORTEST_BEND)

    def bend(self, axes: Axes) -> np.ndarray:
        """3 × nodes."""
        return np.zeros((3, 1), F) if self.weights is None else self.cosines.at(self.weights, axes).reshape(3, -1)

    def points(self, axes: Axes) -> np.ndarray:
        z, y, x = (
            (column[:, None] * (nodes - middle)).astype(F)
            for column, nodes, middle in zip(self.matrix.T, axes, self.centre, strict=True)
        )
        flat = (z + CENTRE.astype(F)[:, None])[:, :, None, None] + y[:, None, :, None] + x[:, None, None, :]
        return flat.reshape(3, -1) + self.bend(axes)


class Shading:
    """The smooth gain under which the cortex and the white matter are most even, with white matter at 1."""

    def __init__(self, warp: Warp) -> None:
        self._cosines = Cosines(warp.centre, warp.reach, _SHORTEST_SHADING)
        self._weights = np.zeros((1, *self._cosines.squared_rates.shape), F)

    def gain(self, axes: Axes) -> np.ndarray:
        return np.exp(self._cosines.at(self._weights, axes)[0])

    def improve(self, image: Sampled, used: np.ndarray, posteriors: np.ndarray) -> None:
        """`posteriors` are those of the nodes whose flat indices are `used`."""
        logs = np.log((image.values / self.gain(image.axes)).ravel()[used] + F(0.01))
        pull, hold = np.zeros((2, image.values.size), F)
        for tissue in (Tissue.CORTEX, Tissue.WHITE):
            weights = np.square(posteriors[:, tissue]) + F(1e-9)
            level = np.average(logs, weights=weights)
            spread = np.average(np.abs(logs - level), weights=weights) + F(0.02)
            weights = weights / (spread**2 + np.square(logs - level) / 2)  # Student's, for lesions and vessels
            level = np.average(logs, weights=weights)
            pull[used] += weights * (logs - level)
            hold[used] += weights
        shape, total = (1, *image.values.shape), hold.sum()
        penalty = F(_FLATNESS) * np.square(self._cosines.squared_rates) + F(1e-4)
        self._weights += self._cosines.step(
            self._weights, image.axes, pull.reshape(shape) / total, np.sqrt(hold / total).reshape(shape), penalty
        )
        self._weights[0, 0, 0, 0] += level


def near_brain(points: np.ndarray) -> np.ndarray:
    """The indices of the points within the atlas's skull and scalp; never none."""
    shares = maps("coarse").nearest_bytes(points)
    outside = shares[:, Tissue.AIR].astype(np.int16) + shares[:, Tissue.FACE]
    return np.flatnonzero(outside <= max(int(0.97 * 255), outside.min()))


def bend_to(image: Sampled, warp: Warp) -> tuple[Warp, Shading, Histograms]:
    """`image` is the head at about 2 mm."""
    atlas, histograms = maps("fine"), Histograms()
    shading, cosines = Shading(warp), warp.cosines
    weights = np.zeros((3, *cosines.squared_rates.shape), F)
    penalty = F(_ELASTICITY) * cosines.squared_rates * (1 + F(_BENDING**2) * cosines.squared_rates) + F(1e-5)
    for step, size in enumerate(_NODE_STEPS):
        nodes = image.thinned(size, warp.centre)
        points = warp.points(nodes.axes)
        used = near_brain(points)
        points = points.take(used, axis=1)
        shares = atlas.nearest(points)
        if step == 0:
            shading.improve(nodes, used, shares)
        bins = binned((nodes.values / shading.gain(nodes.axes)).ravel()[used])
        posteriors = histograms.learn(shares, bins, 1 if step else 3)
        likelihood, gradient = atlas.weighted(points, histograms.at(bins))
        volume = F(node_weight(nodes.axes))
        slope = np.zeros((3, nodes.values.size), F)
        slope[:, used] = gradient / likelihood
        slope = slope.reshape(3, *nodes.values.shape)
        weights = weights + F(_STEP_SHARE) * cosines.step(
            weights, nodes.axes, slope * volume, slope * volume**0.5, penalty
        )
        warp = Warp(warp.matrix, warp.centre, weights)
        if size > 4:
            shading.improve(nodes, used, posteriors)
    return warp, shading, histograms
