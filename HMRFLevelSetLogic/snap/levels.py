"""The intensities on the two sides of each patch's edge, and how far one voxel's intensity tells its side."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .profiles import Profiles
from .surface import Surface

_TRUST = 0.2  # of the Gaussian log odds, because neighbouring voxels share their noise and are mixed
_MOST_TRUST = 80.0  # keeps the log odds finite in a scan without noise
_RAMP = 3  # further samples that a blurred edge may take to level out
_TWO_MATERIALS = 3.6  # the squared step over its variance along the whole boundary, at which shared levels count as 1
_BOTH = 0.1  # of the squared step: the variance of a patch that holds both materials


class Levels(NamedTuple):
    """One value for each patch, in the scan's own units."""

    middles: np.ndarray
    steps: np.ndarray  # the inside less the outside
    trust: np.ndarray  # the log odds of being inside, per step above the middle

    def odds(self, values: np.ndarray, patches: np.ndarray) -> np.ndarray:
        """The log odds, by their intensities alone, that voxels beside these patches are inside."""
        heights = values - self.middles[patches]
        return self.trust[patches] * np.clip(heights / self.steps[patches], -1, 1)


def levels_at(profiles: Profiles, surface: Surface, gaps: np.ndarray, shares: np.ndarray) -> Levels:
    """`shares` is patches × gaps: the probability that the edge follows each of these samples."""
    pool = surface.pool
    means = pool @ profiles.means
    variances = np.maximum(pool @ profiles.squares - means**2, 0)
    confidence = pool @ shares.sum(axis=1) + 1e-20
    sides = _plateaus(means, gaps)
    inner, outer, inner_variance, outer_variance = (
        pool @ np.sum(shares * np.take_along_axis(each, side, 1), axis=1) / confidence
        for each in (means, variances)
        for side in sides
    )
    variance = inner_variance + outer_variance + 1e-12
    trust = confidence * np.minimum(_TRUST * (inner - outer) ** 2 / (variance / 2), _MOST_TRUST)

    # Where the same two materials meet all along the boundary, as round a lung, their levels also serve the patches
    # that are too intricate to show their own. A patch that holds only one of the two has no edge, and is left alone.
    weights = surface.sizes * confidence
    inside, outside = (float(np.average(each, weights=weights)) for each in (inner, outer))
    scatter = float(np.average((inner - inside) ** 2 + (outer - outside) ** 2 + variance, weights=weights))
    contrast = (inside - outside) ** 2
    holds_both = np.minimum((variances.mean(axis=1) + means.var(axis=1)) / (contrast * _BOTH + 1e-12), 1) ** 2
    shared = min((contrast / scatter / _TWO_MATERIALS) ** 2, _MOST_TRUST) * holds_both
    share = shared / (shared + trust * (1 + trust) + 1e-12)
    inner, outer = inner + share * (inside - inner), outer + share * (outside - outer)
    steps = np.where(inner == outer, np.float32(1e-20), inner - outer)
    trust += share * np.maximum(shared - trust, 0)
    middles, steps = (each.astype(float) * profiles.spread for each in ((inner + outer) / 2, steps))
    return Levels(profiles.typical + middles, steps, trust)


def _plateaus(means: np.ndarray, gaps: np.ndarray) -> list[np.ndarray]:
    """The samples that stand for each side: from 1.5 voxels off the edge, as far on as the slope keeps its sign."""
    rising, sides = means[:, gaps + 2] > means[:, gaps - 1], []
    for first, way in ((gaps - 1, -1), (gaps + 2, 1)):
        side, sloping = np.tile(first, (len(means), 1)), np.ones(rising.shape, bool)
        for step in range(_RAMP):
            near, far = (np.clip(first + way * n, 0, means.shape[1] - 1) for n in (step, step + 1))
            sloping &= (way * (means[:, far] - means[:, near]) > 0) == rising
            side += sloping * (far - near)
        sides.append(side)
    return sides
