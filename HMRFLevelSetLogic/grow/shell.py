"""A smooth closed surface through the strokes that lie round an object."""

from __future__ import annotations

import itertools

import numpy as np

_OUTSKIRTS = 1.15  # in radii: the object's box holds this much
# Relative standard deviations of the radius: the size, the stretch and offset, local bumps, and a stroke's own wander.
_SIZE, _STRETCH, _BUMPS, _WANDER = 0.3, 0.3, 0.2, 0.1
_BUMP_CONCENTRATION = 6  # bumps are about 25° wide
_OVERSHOOT = 1.4  # how far the shell may reach past the furthest stroke
_NEAREST = 3  # a stroke counts as no nearer than the usual radius over this, since its inverse square would swamp all
_BLEND_CONCENTRATION = 60  # about 7° wide, to blend neighbouring directions

# The directions to the surface of a 7³ cube: about 15° apart, and the same set after any flip or change of axes.
_CUBE = np.array([step for step in itertools.product(range(-3, 4), repeat=3) if 3 in np.abs(step)])
_DIRECTIONS = _CUBE / np.linalg.norm(_CUBE, axis=1, keepdims=True)


class Shell:
    """The inverse square of the radius is a Gaussian process over directions, in which an ellipsoid is smooth.

    It is observed at the nearest of the `strokes` in each direction. Rings on three planes give a close fit. Away from
    strokes it relaxes to a sphere, and its doubt grows; with none, the radius is `guess`. Places are points × 3, in the
    spacing's unit, and `axes` tells which axes the scan has.
    """

    def __init__(self, centre: np.ndarray, guess: float, strokes: np.ndarray, axes: np.ndarray) -> None:
        self.centre = centre
        self._directions = directions = _DIRECTIONS[~_CUBE[:, ~axes].any(axis=1)]
        radii, towards = _polar(strokes - centre)
        nearest = np.argsort(radii, kind="stable")
        nearest = nearest[np.unique((towards[nearest] @ directions.T).argmax(axis=1), return_index=True)[1]]
        radii, seen = radii[nearest], towards[nearest]
        usual = np.median(radii) if len(radii) else guess
        cross = _covariance(directions @ seen.T)
        gain = np.linalg.solve(_covariance(seen @ seen.T) + _WANDER**2 * np.eye(len(seen)), cross.T).T
        mean = 1 / (guess * usual)
        inverse_squares = mean + gain @ (np.maximum(radii, usual / _NEAREST) ** -2 - mean)
        self._radii = np.maximum(inverse_squares, (_OVERSHOOT * radii.max(initial=guess)) ** -2) ** -0.5
        self._doubts = np.sqrt(1 - np.sum(gain * cross, axis=1) / _covariance(np.ones(1)))
        self.radius = float(np.exp(np.log(self._radii).mean()))

    def outskirts(self) -> np.ndarray:
        return self.centre + _OUTSKIRTS * self._radii[:, None] * self._directions

    def towards(self, places: np.ndarray) -> np.ndarray:
        """2 × points: the radius in each place's direction, and its doubt, which is 1 if no stroke tells of it."""
        cosines = np.einsum("pa,da->pd", _polar(places - self.centre)[1], self._directions)
        weights = np.exp(_BLEND_CONCENTRATION * cosines.astype(np.float32))
        return np.einsum("pd,kd->kp", weights, [self._radii, self._doubts]) / weights.sum(axis=1)


def _polar(offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    radii = np.linalg.norm(offsets, axis=-1)
    return radii, offsets / np.maximum(radii, 1e-30)[..., None]


def _covariance(cosines: np.ndarray) -> np.ndarray:
    """The stretch and offset are the Legendre polynomials of degree 2 and 1."""
    bumps = np.exp(_BUMP_CONCENTRATION * (cosines - 1))
    return _SIZE**2 + _STRETCH**2 * (1.5 * cosines**2 - 0.5 + cosines) + _BUMPS**2 * bumps
