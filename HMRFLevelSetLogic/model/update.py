"""The global model, and the one update of its constants and field that every method shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..prepare.sample import Sample
from ..prepare.statistics import quantile
from ..voxels.lattice import separable
from .field import Field, kernel_matrices
from .flats import flatness
from .mixture import Mixture
from .shading import basis_on, fit_trend

_OUTLIER = 3.5  # deviations from its mean at which a point's weight has fallen to a quarter; at twice that it is 0
_CONSISTENCY = 1.31  # restores the variance of a Gaussian under those weights
_UNFOUND = 0.08  # shading that the field may yet have to find; points that are off by this much are no outliers
# Neighbouring tiles err alike, so cross-validation counts each degree of freedom several times; and more where the scan
# may hold materials that no class stands for.
_CAUTION, _CAUTION_IN_GENERAL = 2, 5
_CORE = 0.65  # of a peak's width: on this scale a mean climbs its peak, and does not wander off to a larger one
_NARROWEST = 0.01  # of the gap to its neighbour: the least deviation of a component
_THIN_EVIDENCE = 0.02  # of the most anywhere: with this much, local shading is believed half-way


@dataclass(frozen=True)
class Model:
    mixture: Mixture
    field: Field | None

    def corrected(self, values: np.ndarray, sample: Sample) -> np.ndarray:
        """Values at the sample's points, channels first and points last, without their shading."""
        return values if self.field is None else self.field.corrected(values, sample.cells)


class Evidence(NamedTuple):
    """What the labels say at each point of the sample."""

    weights: np.ndarray  # components × points
    values: np.ndarray  # channels × components × points; the middle axis may have length 1


@dataclass(frozen=True)
class UpdateRule:
    degree: int  # of the field's trend
    width: float  # of the kernel for local shading; 0 for none
    robust: bool  # a point far from its component's mean counts less
    clustering: bool = False  # the papers' local clustering: the field is seen through the kernel
    exact: bool = False  # equation 30 as printed, which lets haze set the gain where there is nothing else
    exhaustive: bool = False  # every voxel is of one of the classes, so what is off their levels is shading
    fixed_means: bool = False
    ranks: tuple[tuple[float, float], ...] = ()  # for each component, the quantiles between which its mean must lie


def update(model: Model, sample: Sample, evidence: Evidence, rule: UpdateRule) -> Model:
    """New means and deviations, then a new field. The order of the components stays."""
    mixture, field = model.mixture, model.field
    weights, values = evidence
    errors = model.corrected(values, sample) - mixture.means.T[:, :, None]
    if rule.robust:
        at_a_peak = mixture.solid & np.isfinite(mixture.widths)
        if at_a_peak.any():  # it is a peak of the flat places alone
            flat = flatness(sample, min(np.ptp(mixture.means[:, 0]), 1))
            weights = np.where(at_a_peak[:, None], weights * flat, weights)
        # No weight reaches beyond half the gap, where the tail of a large neighbour would draw a small peak away.
        core = np.minimum(_CORE * mixture.widths, mixture.gaps / (4 * _OUTLIER))
        scales = np.where(at_a_peak[:, None], core[:, None], mixture.sds)
        if field is not None and rule.exhaustive:
            scales = np.maximum(scales, _UNFOUND * field.response(mixture.means))
        distance = np.minimum(np.square(errors / scales.T[:, :, None]).mean(axis=0) * np.float32(_OUTLIER**-2), 4)
        weights = np.where(distance < 4, weights / np.square(1 + distance), np.float32(0))
    totals = weights.sum(axis=1)
    # Equations 14 and 15. Where the field is seen through the kernel, the shift is equation 29's.
    trust, shift = weights[None], np.zeros_like(mixture.means.T)
    if field is not None and not rule.robust:
        trust = trust * np.square(field.stretch(sample.off_grid(field.effective)))[:, None]
    if not rule.fixed_means:
        pull, hold = np.einsum("ckn,ckn->ck", trust, errors), trust.sum(axis=-1)
        if field is not None and field.variance is not None:
            unsure = np.einsum("cn,kn->ck", sample.off_grid(field.variance), weights) * np.float32(field.gain)
            pull, hold = pull - unsure * field.response(mixture.means).T, hold + unsure
        shift = pull / (hold + np.float32(1e-20))
    errors = errors - shift[:, :, None]
    variances = np.einsum("kn,ckn->kc", weights, errors**2) / (totals[:, None] + np.float32(1e-20))
    sds = np.maximum(np.sqrt(variances * (_CONSISTENCY if rule.robust else 1)), _NARROWEST * mixture.gaps[:, None])
    mixture = replace(mixture, means=mixture.means + shift.T, sds=np.where(totals[:, None] > 0, sds, mixture.sds))
    model = Model(mixture, field)
    if field is not None and (rule.degree or rule.width):
        model = _with_new_field(mixture, field, sample, Evidence(weights, values), errors, rule)
    return within_ranks(model, sample, rule.ranks)


def _with_new_field(
    mixture: Mixture, field: Field, sample: Sample, evidence: Evidence, errors: np.ndarray, rule: UpdateRule
) -> Model:
    """A Gauss-Newton step on the trend, and then the papers' kernel average of what that leaves."""
    components, points = np.nonzero(evidence.weights)
    weights, cells = evidence.weights[components, points], sample.cells[points]
    means, trends = mixture.means.copy(), np.zeros_like(field.values)
    if rule.degree and not field.held:
        basis = basis_on(sample.nodes, rule.degree)
        for channel, response in enumerate(field.response(mixture.means).T.astype(float)):
            totals, misfits = basis.pooled(len(means), components, cells, weights, errors[channel, components, points])
            totals[~field.shows_in(response, min(np.ptp(means[:, channel]), 1))] = 0
            if rule.robust:  # a class that varies in itself, as grey matter does, says less about the field
                totals /= mixture.sds[:, channel, None] ** 2
            now = basis.tile_means((field.trend - field.anchor)[channel])
            caution = _CAUTION if rule.exhaustive else _CAUTION_IN_GENERAL
            trends[channel], shifts = fit_trend(basis, totals, misfits, response, now, caution, not rule.fixed_means)
            means[:, channel] += shifts
    shading = field.with_trend(trends + field.anchor).values
    values = np.broadcast_to(evidence.values, errors.shape)
    for channel, response in enumerate(field.response(means)[components].T if rule.width else ()):
        # Equation 30's J⁽²⁾, and I J⁽¹⁾ less what is explained. Bright classes weigh most: air says nothing about gain.
        left = (
            values[channel, components, points] - means[components, channel] - response * shading[channel].flat[cells]
        )
        sums = np.array([np.bincount(cells, weights * response * each, shading[0].size) for each in (left, response)])
        pulled, nearby = separable(sums.reshape(2, *sample.nodes.shape), kernel_matrices(sample.nodes, rule.width))
        shading[channel] += pulled / (nearby + (1e-6 if rule.exact else _THIN_EVIDENCE) * nearby.max() + 1e-30)
    field, level = field.levelled(shading, sample)
    means += level * field.response(means)
    return Model(replace(mixture, means=means), field.through_kernel(rule.width) if rule.clustering else field)


def within_ranks(model: Model, sample: Sample, ranks: Sequence[tuple[float, float]]) -> Model:
    """Moves each mean to between its two quantiles of the corrected sample."""
    if not ranks:
        return model
    bounds = quantile(model.corrected(sample.level, sample)[0], sample.weights, np.array(ranks))
    means = model.mixture.means.copy()
    means[:, 0] = np.clip(means[:, 0], *bounds[model.mixture.maps].T)
    return replace(model, mixture=replace(model.mixture, means=means))


def change(before: Model, after: Model, sample: Sample, evidence: Evidence) -> float:
    """How far the modelled intensities moved, as a share of the contrast: RMS over a component's points, at worst."""
    mixture, weights = after.mixture, evidence.weights
    moved = (mixture.means - before.mixture.means).T[:, :, None]
    if before.field is not None and after.field is not None:
        old, new = (sample.off_grid(each.effective)[:, None] for each in (before.field, after.field))
        moved = moved + after.field.response(mixture.means).T[:, :, None] * ((new - old) / after.field.stretch(new))
    squares = (np.square(moved).sum(axis=0) * weights).sum(axis=1) / (weights.sum(axis=1) + np.float32(1e-20))
    return float(np.max(np.sqrt(squares) / np.maximum(mixture.steps, mixture.contrast)))
