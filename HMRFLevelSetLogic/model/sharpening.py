"""A first field that needs no classes: the one under which the plateaus' histogram is sharpest (Likar et al. 2001).

All of it works on logarithms, where a gain is a shift. Sharpening can settle with one material on another's level, so
it is also started from the slopes on the plateaus, which cannot.
"""

from __future__ import annotations

import numpy as np
from scipy import ndimage, special

from ..prepare.sample import Sample
from .field import Field
from .flats import plateaus
from .shading import Basis, basis_on

_DEGREES = (2, 4)
_POINTS = 8000
_KERNELS = np.geomspace(0.15, 0.04, 8)  # of the contrast, one for each step
_JUDGING_KERNELS = np.array([0.025, 0.006])  # the second sees materials that lie close together
_KERNEL_IN_NOISE = 0.3  # a kernel that is far narrower than the noise sees only the sample's chance
_TILES_ALIKE, _MOST_INDEPENDENT = 6, 100  # how many plateaus count as independent, against a unit prior on each term
_CHANCE, _CLEARLY = 0.03, 0.1  # changes in the log of the peaks' width: what sampling gives, and what it does not
_SLIGHT = 0.03  # of the contrast: a change of the field that moves no boundary
_SLOPE_STEPS, _LAST_STEPS = 8, 16
_RIPPLE = 0.08  # of its level: a plateau may vary so much, as under a tenfold fall-off across 60 voxels


def sharpest(fields: list[Field], sample: Sample, contrast: float, degree: int) -> Field:
    """The best of these flat fields, which differ in how shading acts, with its values. A tie goes to the first."""
    points, shares = sample.drawn(_on_plateaus(fields[0], 0, sample, contrast), _POINTS)
    if not degree or not len(points):
        return fields[0]
    basis = basis_on(sample.nodes, min(degree, max(_DEGREES)))
    fitted = [
        field.with_trend(np.array([_trend(field, c, sample, contrast, basis) for c in range(len(field.lift))]))
        for field in fields
    ]

    def width(field: Field) -> float:
        raw = sample.level[:, points]
        shows = field.shows_in(field.response(raw.T).T, contrast)
        values = np.where(shows, field.corrected(raw, sample.cells[points]), raw)[0]
        return _width(values, shares / shares.sum(), _judging(sample, contrast) * contrast, sample.chances[points])

    return min(fitted, key=lambda field: width(field) + _CHANCE * (field is not fitted[0]))


def absorbs(field: Field, sample: Sample, contrast: float) -> bool:
    """Whether the field has gone far from its anchor without making the plateaus' peaks any sharper."""
    if not (seen := _plateaus(field, 0, sample, contrast)):
        return False
    points, shares, logs, unit = seen
    new, old = (logs - sample.off_grid(each)[0, points] for each in (field.trend, field.anchor))
    moved = np.sqrt(np.cov(new - old, aweights=shares, bias=True))
    kernels, chances = _judging(sample, contrast) * unit, sample.chances[points]
    sharper = _width(old, shares, kernels, chances) - _width(new, shares, kernels, chances)
    return bool(moved > _SLIGHT * unit and sharper < _CLEARLY)


def _on_plateaus(field: Field, channel: int, sample: Sample, contrast: float) -> np.ndarray:
    """The points' weights. A gain makes its own slope, and that of any texture, in proportion to the level."""
    level = field.lift[channel] / field.gain + sample.level[channel] if field.gain else contrast / 2
    return sample.trust * plateaus(sample, _RIPPLE * level)


def _plateaus(
    field: Field, channel: int, sample: Sample, contrast: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, float] | None:
    """Points that show the field, their shares and logarithms, and the contrast among those logarithms."""
    values = sample.level[channel].astype(float)
    response = field.lift[channel] + field.gain * values
    # Small plateaus of a bright material say more than a vast one that is nearly dark.
    says = np.where(field.shows_in(response, contrast), response, 0)
    points, shares = sample.drawn(_on_plateaus(field, channel, sample, contrast) * says, _POINTS)
    if not len(points):
        return None
    logs = np.log(response[points]) / field.gain if field.gain else values[points]
    return points, shares / shares.sum(), logs, contrast / float(np.average(response[points], weights=shares))


def _trend(field: Field, channel: int, sample: Sample, contrast: float, basis: Basis) -> np.ndarray:
    if not (seen := _plateaus(field, channel, sample, contrast)):
        return np.zeros(sample.nodes.shape, np.float32)
    points, shares, logs, unit = seen
    cells = sample.cells[points]
    design, kernels, judging = basis.at(cells), _KERNELS * unit, _judging(sample, contrast) * unit
    design -= (centre := shares @ design)
    slopes = sample.gradient[channel][:, points] / (field.lift[channel] + field.gain * sample.level[channel, points])
    slope_design = np.vstack([basis.at(cells, along=axis) for axis in sample.lattice.axes])
    independent = min(1 / np.square(np.bincount(basis.tile_of[cells], shares)).sum() / _TILES_ALIKE, _MOST_INDEPENDENT)
    normal, prior = design.T * shares @ design, np.eye(design.shape[1]) / independent

    def sharpened(terms: np.ndarray, widths: np.ndarray, free: np.ndarray) -> np.ndarray:
        terms, own = terms.copy(), np.ix_(free, free)
        for kernel in widths:  # Fisher scoring on the entropy
            scores = _scores(logs - design @ terms, shares, kernel)
            pull = shares * scores @ design - prior @ terms
            terms[free] += np.linalg.solve((shares @ scores**2 * normal + prior)[own], pull[free])
        return terms

    def score(terms: np.ndarray) -> float:
        return _width(logs - design @ terms, shares, judging, sample.chances[points]) + terms @ prior @ terms / 2

    terms = np.zeros(len(prior))
    for step, degree in enumerate(_DEGREES, 1):  # each higher one must be sharper by a wider margin
        free = basis.degrees <= degree
        prior /= 1 + terms @ terms  # a strong fall-off has strong higher terms too
        sloped = np.zeros(len(prior))
        sloped[free] = _from_slopes(slopes.ravel(), slope_design[:, free])
        # Each goes on to the optimum under the kernel that judges, which depends less on chance than the way there.
        starts = sharpened(terms, kernels, free), sharpened(sloped, kernels[len(kernels) // 2 :], free)
        rival = min(sloped, *(sharpened(start, np.full(_LAST_STEPS, judging[0]), free) for start in starts), key=score)
        terms = rival if score(rival) < score(terms) - step * _CHANCE else terms
    return basis.on_nodes(terms, basis.tile_of[cells]) - np.float32(centre @ terms)


def _scores(values: np.ndarray, shares: np.ndarray, kernel: float) -> np.ndarray:
    """Minus the slope of the log density at each value, under a Gaussian kernel."""
    places = np.clip((values - np.median(values)) / (kernel / 4), -_POINTS, _POINTS)
    bins = np.rint(places - places.min()).astype(int)
    counts = np.bincount(bins + 1, shares, bins.max() + 3)
    density, slope = (ndimage.gaussian_filter1d(counts, 4, order=n, mode="constant")[bins + 1] for n in (0, 1))
    return -slope / density / (kernel / 4)


def _judging(sample: Sample, contrast: float) -> np.ndarray:
    """The kernels' widths over the contrast."""
    noise = (sample.usual_structure / 3 ** sample.gradient.shape[1]) ** 0.5  # of a patch's mean
    return np.maximum(_JUDGING_KERNELS, _KERNEL_IN_NOISE * noise / contrast)


def _width(values: np.ndarray, shares: np.ndarray, kernels: np.ndarray, chances: np.ndarray) -> float:
    """The log of the peaks' width, from Fisher's information. Unlike the entropy, it gains nothing by merging two."""
    jitter = special.ndtri((chances * _POINTS**2 % 1).clip(1e-6, 1))  # a peak of one value has no slope to measure
    scores = (_scores(values + kernel * jitter, shares, kernel) for kernel in kernels)
    return -0.5 * float(np.mean([np.log(shares @ each**2 + 1e-30) for each in scores]))


def _from_slopes(slopes: np.ndarray, design: np.ndarray) -> np.ndarray:
    """A fit under Cauchy's loss, to which the foot of an edge is an outlier."""
    terms = np.zeros(design.shape[1])
    for _ in range(_SLOPE_STEPS):
        left = slopes - design @ terms
        weights = 1 / (np.square(left) + np.median(np.square(left)) + 1e-12)
        terms = np.linalg.solve(design.T * weights @ design + np.eye(len(terms)), weights * slopes @ design)
    return terms
