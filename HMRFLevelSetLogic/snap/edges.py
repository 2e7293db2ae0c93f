"""How far each patch of the boundary lies from an edge, and what lies on the two sides of that edge."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from .levels import Levels, levels_at
from .profiles import CONTEXT, Profiles
from .surface import Surface

_SIGNIFICANT = 4.2  # the score of a pooled slope under which it soon counts for nothing; noise scores 1.5 RMS
_SATURATED = 40.0  # and above which a steeper one is no better an edge
_STEEPNESS, _CUTOFF = 2 / 3, 2.0  # the power of the squared score in the evidence, and its log odds per unit of score
_LIKENESS = 1.2  # the weight of enclosing what is like the region, which tells a wall's two sides apart
_NO_EDGE = 0.4  # the evidence that no edge is in reach, where a barely significant one has 0.5
_CONSENSUS = 0.6  # the power of the whole boundary's histogram of shifts, in each patch's prior
_CHANCE = 4.0  # noise shows edges in up to this × √patches of them; with fewer, more evidence is asked of each
_RARE = 0.002  # added to that histogram, so that a lone error is still mended
_EM_ROUNDS = 4  # of learning that histogram
_PULL = 0.5  # a patch's own estimate, per unit of precision, against the mean of its neighbours
_LEAST_VARIANCE = 0.3  # of that estimate, in squared voxels, because the offsets are whole
_RELAXATIONS = 30  # spread a shift over a few patches
_SEEN = 0.15  # the share of the patches nearby that must show an edge for the boundary to move
_RIGHT = 0.36  # voxels, root mean square: a boundary this near its edges was drawn rightly
_LEAST_WEIGHT = 0.05  # added to the share of patches with an edge, so that a chance edge shows no misfit
_HOLD, _LEAST_HOLD = 8.0, 0.2  # log odds for a voxel's drawn label where that is so, and anywhere
_OVERRULED = 1.7  # the trust in single voxels at which the hold is halved


class Edges(NamedTuple):
    """One value for each patch."""

    shifts: np.ndarray  # to the edge, in voxels outward
    hold: np.ndarray  # the log odds that a voxel was drawn rightly
    levels: Levels


def find_edges(profiles: Profiles, surface: Surface) -> Edges:
    pool, half = surface.pool, profiles.means.shape[1] // 2
    offsets = np.arange(CONTEXT - half - 1, half - CONTEXT + 2, dtype=np.float32)
    gaps = half - 1 + offsets.astype(int)  # an edge at each offset lies between this sample and the next
    shares, confidence = _posterior(_evidence(profiles, surface, gaps), offsets, surface)
    levels = levels_at(profiles, surface, gaps, shares * confidence[:, None])

    # A membrane, tied to each patch's own estimate as firmly as that is known.
    own = shares @ offsets
    pull = _PULL * confidence / (shares @ offsets**2 - own**2 + _LEAST_VARIANCE)
    shifts = np.zeros_like(own)
    for _ in range(_RELAXATIONS):
        shifts = (pull * own + pool @ shifts) / (pull + 1)

    nearby = pool @ (pool @ np.c_[confidence, confidence * own**2])
    seen = nearby[:, 0] ** 4 / (nearby[:, 0] ** 4 + _SEEN**4)
    # The misfit is 0 both where the boundary is on its edges and where it has none.
    weights, squares = (pool @ (pool @ nearby)).T
    misfit = seen * squares / (weights + _LEAST_WEIGHT) / _RIGHT**2
    hold = (_LEAST_HOLD + _HOLD * np.exp(-(misfit**2))) / (1 + (levels.trust / _OVERRULED) ** 2)
    return Edges(pool @ (seen * shifts), hold, levels)


def _evidence(profiles: Profiles, surface: Surface, gaps: np.ndarray) -> np.ndarray:
    """Patches × offsets: how much better the region's edge there explains the profile than noise does."""
    own = np.diff(profiles.compressed, axis=1)
    slopes = surface.pool @ own
    # The scatter of whole patches' slopes is local, and takes in the noise's correlation and the tissue's texture.
    noise = np.median(surface.pool @ ((own - slopes) ** 2 * surface.sizes[:, None]), axis=1) + 1e-9
    scores = np.abs(slopes[:, gaps]) * np.sqrt(surface.pooled_faces / noise)[:, None]
    strength = ((scores / _SIGNIFICANT) ** 2 / (1 + (scores / _SATURATED) ** 2)) ** _STEEPNESS
    enclosed = np.cumsum(surface.pool @ profiles.likeness, axis=1)[:, gaps]
    fit = np.exp(_LIKENESS * (enclosed - enclosed.max(axis=1, keepdims=True)))
    # An edge that leads back to the region's own intensity belongs to a look-alike beyond a wall.
    unlike = 1 + np.abs(surface.pool @ profiles.compressed)
    fit *= np.minimum(unlike[:, gaps + 2] / unlike[:, gaps - 1], 1) ** 2
    return strength * special.expit(_CUTOFF * (scores - _SIGNIFICANT)) * fit


def _posterior(evidence: np.ndarray, offsets: np.ndarray, surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each offset if the patch has an edge, and the probability that it has one.

    The prior favours near edges, and is learnt by EM from the whole boundary: one drawn too wide is so all round.
    """
    ranges = surface.ranges[:, None]
    evidence = np.where(np.abs(offsets) <= np.rint(ranges), evidence, 0) + 1e-20
    near, common = np.exp(-((offsets / ranges) ** 2) / 2), np.ones(len(offsets))
    none, by_chance = _NO_EDGE, min(_CHANCE / np.sqrt(len(evidence)), 0.5) * surface.sizes.sum()
    for _ in range(_EM_ROUNDS):
        prior = near * common**_CONSENSUS
        shares = evidence * prior / prior.sum(axis=1, keepdims=True)
        totals = shares.sum(axis=1)
        common = surface.sizes / (totals + none) @ shares
        none = _NO_EDGE * max(by_chance / common.sum(), 1)
        common = common / common.sum() + _RARE
    return (shares / totals[:, None]).astype(np.float32), (totals / (totals + none)).astype(np.float32)
