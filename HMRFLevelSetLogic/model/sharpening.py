"""A first field that needs no classes: the one under which the plateaus' histogram is sharpest (Likar et al. 2001).

All of it works on logarithms, where a gain is a shift. Sharpening can settle with one material on another's level, so
it is also started from the slopes between neighbouring plateaus, which cannot.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ..prepare.sample import Sample
from ..prepare.statistics import drawn
from .field import Field
from .shading import Basis, basis_on

_DEGREES = (2, 4)
_POINTS = 5000
_KERNELS = np.geomspace(0.15, 0.025, 10)  # of the contrast, one for each step
_JUDGING_KERNELS = np.array([0.025, 0.006])  # the second sees materials that lie close together
_INDEPENDENT = 100  # plateaus that a scan is taken to hold, against a unit prior on each term
_SLOPE_STEPS = 8


def sharpest(fields: list[Field], sample: Sample, weights: np.ndarray, contrast: float, degree: int) -> Field:
    """The best of these flat fields, which differ in how shading acts, with its values. `weights` mark plateaus."""
    if not degree or not weights.any():
        return fields[0]
    basis = basis_on(sample.nodes, min(degree, max(_DEGREES)))
    fitted = [
        field.with_trend(np.array([_trend(field, c, sample, weights, contrast, basis) for c in range(len(field.lift))]))
        for field in fields
    ]
    points, shares = drawn(weights, _POINTS)

    def width(field: Field) -> float:
        raw = sample.level[:, points]
        shows = field.shows_in(field.response(raw.T).T, contrast)
        values = np.where(shows, field.corrected(raw, sample.cells[points]), raw)[0]
        return _width(values, shares / shares.sum(), contrast)

    return min(fitted, key=width)


def _trend(
    field: Field, channel: int, sample: Sample, weights: np.ndarray, contrast: float, basis: Basis
) -> np.ndarray:
    values = sample.level[channel].astype(float)
    response = field.lift[channel] + field.gain * values
    weights = weights * field.shows_in(response, contrast)
    if not weights.any():
        return np.zeros(sample.nodes.shape, np.float32)
    # Small plateaus of a bright material say more than a vast one that is nearly dark.
    points, shares = drawn(weights * response, _POINTS)
    logs = np.log(response[points]) / field.gain if field.gain else values[points]
    tiles, shares = basis.tile_of[sample.cells[points]], shares / shares.sum()
    unit = contrast / (shares @ response[points])  # the contrast, among the logarithms
    design, kernels = (
        basis.at_tiles[tiles] - shares @ basis.at_tiles[tiles],
        _KERNELS * unit,
    )
    normal, prior = design.T * shares @ design, np.eye(design.shape[1]) / _INDEPENDENT

    def sharpened(terms: np.ndarray, widths: np.ndarray, free: np.ndarray) -> np.ndarray:
        terms, own = terms.copy(), np.ix_(free, free)
        for kernel in widths:  # Fisher scoring on the entropy
            scores = _scores(logs - design @ terms, shares, kernel)
            pull = shares * scores @ design - prior @ terms
            terms[free] += np.linalg.solve((shares @ scores**2 * normal + prior)[own], pull[free])
        return terms

    rivals, fine = [np.zeros(len(prior))], kernels[len(kernels) // 2 :]
    for degree in _DEGREES:
        free = basis.degrees <= degree
        rivals += [sharpened(rivals[0], kernels, free), sharpened(_from_slopes(logs, tiles, basis, free), fine, free)]
    terms = min(rivals, key=lambda each: _width(logs - design @ each, shares, unit) + each @ prior @ each / 2)
    return basis.on_nodes(terms) - np.float32(shares @ basis.at_tiles[tiles] @ terms)


def _scores(values: np.ndarray, shares: np.ndarray, kernel: float) -> np.ndarray:
    """Minus the slope of the log density at each value, under a Gaussian kernel."""
    places = np.clip((values - np.median(values)) / (kernel / 4), -_POINTS, _POINTS)
    bins = np.rint(places - places.min()).astype(int)
    counts = np.bincount(bins + 1, shares, bins.max() + 3)
    density, slope = (ndimage.gaussian_filter1d(counts, 4, order=n, mode="constant")[bins + 1] for n in (0, 1))
    return -slope / density / (kernel / 4)


def _width(values: np.ndarray, shares: np.ndarray, contrast: float) -> float:
    """The log of the peaks' width, from Fisher's information. Unlike the entropy, it gains nothing by merging two."""
    jitter = np.random.default_rng(0).standard_normal(len(values))  # a peak of one value has no slope to measure
    scores = (_scores(values + kernel * jitter, shares, kernel) for kernel in _JUDGING_KERNELS * contrast)
    return -0.5 * float(np.mean([np.log(shares @ each**2 + 1e-30) for each in scores]))


def _from_slopes(logs: np.ndarray, tiles: np.ndarray, basis: Basis, free: np.ndarray) -> np.ndarray:
    """A fit under Cauchy's loss to the steps between neighbouring tiles; a step between materials is an outlier."""
    grid = np.full(basis.shape, -1)
    grid.flat[tiles] = np.arange(len(tiles))
    pairs = np.hstack([[(ahead := np.moveaxis(grid, axis, 0))[1:].ravel(), ahead[:-1].ravel()] for axis in range(3)])
    pairs = pairs[:, (pairs >= 0).all(axis=0)]
    design, steps = np.subtract(*basis.at_tiles[tiles[pairs]]) * free, np.subtract(*logs[pairs])
    terms = np.zeros(design.shape[1])
    for _ in range(_SLOPE_STEPS * bool(len(steps))):
        left = steps - design @ terms
        weights = 1 / (np.square(left) + np.median(np.square(left)) + 1e-12)
        terms = np.linalg.solve(design.T * weights @ design + np.eye(len(terms)), weights * steps @ design)
    return terms
