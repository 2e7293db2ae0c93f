"""A smooth closed surface through the strokes that lie round an object."""

from __future__ import annotations

import itertools

import numpy as np

_GUESS = 1.25  # the radius, where nothing else tells it, over the reach of the object's own strokes
OUTSKIRTS = 1.15  # in radii: the object ends within this
# Standard deviations of the log radius: the size, the stretch and offset, local bumps, and a stroke's own wander.
_SIZE, _STRETCH, _BUMPS, _WANDER = 0.3, 0.15, 0.1, 0.1
_BUMP_CONCENTRATION = 4  # bumps are about 30° wide

# The directions to the surface of a 7³ cube: about 15° apart, and the same set after any flip or change of axes.
_CUBE = np.array([step for step in itertools.product(range(-3, 4), repeat=3) if 3 in np.abs(step)])
_DIRECTIONS = _CUBE / np.linalg.norm(_CUBE, axis=1, keepdims=True)


class Shell:
    """The log radius about the object's centre is a Gaussian process over directions.

    It is observed at the nearest foreign stroke in each direction. Rings on three planes give a close fit; where there
    are no strokes it relaxes to a sphere, and its doubt grows. Places are points × 3, in the spacing's unit.
    """

    def __init__(self, own: np.ndarray, foreign: np.ndarray, finest: float, axes: np.ndarray) -> None:
        self.centre = (own.min(axis=0) + own.max(axis=0)) / 2
        self._directions = directions = _DIRECTIONS[~_CUBE[:, ~axes].any(axis=1)]
        guess = _GUESS * _polar(own - self.centre)[0].max() + 2 * finest
        radii, towards = _polar(foreign - self.centre)
        nearest = np.argsort(radii, kind="stable")
        nearest = nearest[:: len(nearest) // 20_000 + 1]
        nearest = nearest[np.unique((towards[nearest] @ directions.T).argmax(axis=1), return_index=True)[1]]
        seen, cross = towards[nearest], _covariance(directions @ towards[nearest].T)
        gain = np.linalg.solve(_covariance(seen @ seen.T) + _WANDER**2 * np.eye(len(seen)), cross.T).T
        self._radii = guess * np.exp(gain @ np.log(np.maximum(radii[nearest], finest) / guess))
        self._doubts = np.sqrt(1 - np.sum(gain * cross, axis=1) / _covariance(np.ones(1)))
        self.radius = float(np.exp(np.log(self._radii).mean()))

    def outskirts(self) -> np.ndarray:
        return self.centre + OUTSKIRTS * self._radii[:, None] * self._directions

    def at(self, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far out each place lies, in radii, and the doubt in its direction: 1 if no stroke tells of it."""
        radii, towards = _polar((places - self.centre).astype(np.float32))
        weights = np.exp(np.maximum(60 * (towards @ self._directions.T.astype(np.float32) - 1), -30))
        radius, doubt, total = (weights @ np.c_[self._radii, self._doubts, np.ones_like(self._radii)].astype("f4")).T
        return radii * total / radius, doubt / total


def _polar(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    radii = np.linalg.norm(offsets, axis=-1)
    return radii, offsets / np.maximum(radii, 1e-30)[..., None]


def _covariance(cosines: np.ndarray) -> np.ndarray:
    """The stretch and offset are the Legendre polynomials of degree 2 and 1."""
    bumps = np.exp(_BUMP_CONCENTRATION * (cosines - 1))
    return _SIZE**2 + _STRETCH**2 * (1.5 * cosines**2 - 0.5 + cosines) + _BUMPS**2 * bumps
