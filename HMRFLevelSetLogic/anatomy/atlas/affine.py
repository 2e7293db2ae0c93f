"""Places the atlas on a head: a search through all orientations, then an affine fit. Lengths are in millimetres."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..sampling import Sampled, points_of, smoothed, steps_of
from .likelihood import Histograms, binned, node_weight
from .maps import CENTRE, F, maps

USUAL_SCALE = 1.1  # the template is this much longer than a usual brain
_BELOW_CROWN = 72  # where the brain's centre lies: between a bare brain's depth and a whole head's
_STIFFNESS = 4.0  # nats at each point of the brain for a unit of squared strain
_SEARCH_STIFFNESS = 30 * _STIFFNESS  # or a wrong orientation would stretch to fit
_NOD = 0.35  # radians; heads differ most in pitch
_DAMPING = np.diag(np.tile([0.1, 0.1, 0.1, 1e-4], 3))  # for what a thin slab leaves undetermined
_LONGEST_STEP = np.array([0.2, 0.2, 0.2, 20])
_SHADING_WIDTH = 30.0
_MOST_POINTS = 200_000  # for all the starts together; a head and shoulders stay under it
_AIR_KEPT = 12.0  # round the head; the rest says nothing


class Points(NamedTuple):
    positions: np.ndarray  # 3 × points
    bins: np.ndarray
    weight: float  # of each, so that a brain's points sum to about 1


@dataclass(frozen=True)
class Placements:
    """Each takes a point p of the scan to `CENTRE + matrix (p - centre)` in the atlas."""

    matrices: np.ndarray
    centres: np.ndarray
    histograms: Histograms
    scores: np.ndarray

    @classmethod
    def at(cls, matrices: np.ndarray, centres: np.ndarray) -> Placements:
        return cls(matrices, centres, Histograms(len(centres)), np.zeros(len(centres)))

    def best(self, count: int) -> Placements:
        chosen = np.argsort(-self.scores, kind="stable")[:count]
        kept = Placements(self.matrices[chosen], self.centres[chosen], Histograms(), self.scores[chosen])
        kept.histograms.ratios = self.histograms.ratios[chosen]
        return kept

    def improved(self, points: Points, steps: int, stiffness: float = _STIFFNESS) -> Placements:
        """By Gauss-Newton steps, in turn with the histograms."""
        atlas, count, matrices, centres = maps("coarse"), len(self.centres), self.matrices, self.centres
        gains, change = np.full((count, 3, 4), 0.7), np.zeros((count, 3, 4))
        for _ in range(steps):
            arms = matrices.astype(F) @ (points.positions - centres.astype(F)[:, :, None])
            at = arms.swapaxes(0, 1).reshape(3, -1) + CENTRE.astype(F)[:, None]
            self.histograms.learn(atlas.nearest(at), points.bins)
            likelihood, gradient = atlas.weighted(at, self.histograms.at(points.bins))
            gradient = (gradient / likelihood).reshape(3, count, -1).swapaxes(0, 1)
            # The unknowns are a small affine map applied in the atlas: three rows of a matrix and a shift.
            levers = np.concatenate([arms, np.ones_like(arms[:, :1])], axis=1)
            jacobian = (gradient[:, :, None] * levers[:, None]).reshape(count, 12, -1)
            strain, by_unknown = _strain(matrices)
            curvature = points.weight * (jacobian @ jacobian.swapaxes(1, 2)) + stiffness * by_unknown.T @ by_unknown
            slope = points.weight * jacobian.sum(axis=2) - stiffness * strain @ by_unknown
            step = np.linalg.solve(curvature + _DAMPING, slope[..., None]).reshape(count, 3, 4)
            # The gradients' outer product only estimates the curvature, so a step that swings back is shortened.
            gains = np.minimum(gains * np.select([step * change > 0, step * change < 0], [1.5, 0.5], 1), 3)
            change = np.clip(gains * step, -_LONGEST_STEP, _LONGEST_STEP)
            matrices = (np.eye(3) + change[..., :3]) @ matrices
            centres = centres - np.linalg.solve(matrices, change[..., 3:])[..., 0]
        scores = points.weight * np.log(likelihood).reshape(count, -1).sum(axis=1)
        return Placements(matrices, centres, self.histograms, scores - stiffness / 2 * np.square(strain).sum(axis=1))


def _strain(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logarithmic strain from a usual brain, and its derivative by the unknowns."""
    squares, axes = np.linalg.eigh(matrices @ matrices.swapaxes(1, 2) / USUAL_SCALE**2)
    strain = (axes * np.log(np.maximum(squares, 1e-6))[:, None] / 2) @ axes.swapaxes(1, 2)
    unit = np.eye(12).reshape(12, 3, 4)[..., :3]
    return strain.reshape(-1, 9), ((unit + unit.swapaxes(1, 2)) / 2).reshape(12, 9).T


def _orientations() -> np.ndarray:
    """The 24 ways to take up and front along the array's axes. The atlas is symmetric, so left is as good as right."""
    sides = [sign * axis for axis in np.eye(3) for sign in (1, -1)]
    return np.array(
        [[up, front, np.cross(up, front)] for up, front in itertools.product(sides, sides) if up @ front == 0]
    )


def _under_crown(signal: np.ndarray, up: np.ndarray) -> np.ndarray:
    """The brain's centre if this way is up. A slab too thin for that is taken to pass through the centre."""
    heights = up @ signal
    crown = np.quantile(heights, 0.997)
    centre = signal[:, heights >= crown - 1.3 * _BELOW_CROWN].mean(axis=1)
    return centre + up * (max(crown - _BELOW_CROWN, (crown + heights.min()) / 2) - up @ centre)


def _pitched(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), np.sin(angle), 0], [-np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def _signal_and_level(image: Sampled) -> tuple[np.ndarray, np.ndarray]:
    """Where there is more than noise, and its local mean, which has the worst of the shading."""
    signal = image.values > 0.25 * np.average(image.values, weights=image.values)
    total, weight = smoothed(np.array([image.values * signal, signal], F), image.axes, _SHADING_WIDTH)
    return signal, total / weight


def find_head(image: Sampled) -> Placements:
    """The best placement. `image` is the whole scan at about 4 mm, with 0 for no signal; its header is not read."""
    signal, level = _signal_and_level(image)
    near = ndimage.maximum_filter(signal, 2 * np.floor(_AIR_KEPT / steps_of(image.axes)).astype(int) + 1)
    bins = Sampled(np.where(near, binned(image.values / level), -1), image.axes)

    def points(step: float, starts: int) -> Points:
        step = max(step, (max(starts, 6) * near.sum() * steps_of(image.axes).prod() / _MOST_POINTS) ** (1 / 3))
        values, axes = bins.thinned(step)
        if not (values >= 0).any():  # a speck between the nodes
            values, axes = bins
        used = values.ravel() >= 0
        return Points(points_of(axes)[:, used], values.ravel()[used], node_weight(axes))

    solid = points_of(image.axes)[:, signal.ravel()]
    turns = _orientations()
    centres = {tuple(up): _under_crown(solid, up) for up in turns[::4, 0]}
    found = Placements.at(USUAL_SCALE * turns, np.array([centres[tuple(up)] for up in turns[:, 0]]))
    found = found.improved(points(16, 24), 4, _SEARCH_STIFFNESS).best(6)
    found = found.improved(points(12, 6), 4, _SEARCH_STIFFNESS / 5).best(2)
    nods = np.array([_pitched(angle) for angle in (0, -_NOD, _NOD)])
    found = Placements.at((nods[:, None] @ found.matrices).reshape(-1, 3, 3), np.tile(found.centres, (3, 1)))
    return found.improved(points(12, 6), 6).best(1).improved(points(8, 1), 10)
