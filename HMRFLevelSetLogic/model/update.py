"""The global model, and the one update of its constants and field that every method shares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..prepare.sample import Sample
from .field import Field
from .mixture import Mixture
from .shading import fit_trend, local_shading, tamed

_OUTLIER = 3.5  # deviations from its mean at which a node's weight has fallen to a quarter
_CONSISTENCY = 1.31  # restores the variance of a Gaussian under those weights
_EVEN = 0.06  # an even class varies by less than this share of the brightest level, noise apart
_MOST_LOCAL = 0.12
_INDEPENDENT = (
    1800  # the model's errors are alike over such distances that a scan holds about this many samples of them
)


@dataclass(frozen=True)
class Model:
    mixture: Mixture
    field: Field | None

    def corrected(self, values: np.ndarray, sample: Sample) -> np.ndarray:
        """Values at the sample's nodes, channels first and nodes last, without their shading."""
        if self.field is None:
            return values
        shading = sample.off_grid(self.field.effective)
        return self.field.correct(values, shading[:, None] if values.ndim == 3 else shading)


class Evidence(NamedTuple):
    """What the labels say at each node of the sample."""

    weights: np.ndarray  # components × nodes
    values: np.ndarray  # channels × components × nodes; the middle axis may have length 1


@dataclass(frozen=True)
class Fitting:
    degree: int
    width: float
    robust: bool  # a node far from its component's mean counts less
    clustering: bool = False  # the papers' local clustering: the field is seen through the kernel
    exact: bool = False  # equation 30 as printed, which lets haze set the gain where there is nothing else
    stiffness: float = 1.0  # how much harder than usual the field is held to flat
    fixed_means: bool = False
    ranks: tuple[tuple[float, float], ...] = ()  # for each class, the quantiles between which its mean must lie


def update(model: Model, sample: Sample, evidence: Evidence, fitting: Fitting) -> Model:
    """New means and deviations, then a new field. The order of the components stays."""
    mixture, field = model.mixture, model.field
    weights, values = evidence
    errors = model.corrected(values, sample) - mixture.means.T[:, :, None]
    if fitting.robust:
        distance = np.square(errors / mixture.sds.T[:, :, None]).mean(axis=0)
        weights = weights / np.square(1 + distance * np.float32(_OUTLIER**-2))
    totals = weights.sum(axis=1) + np.float32(1e-20)
    # Equations 14 and 15. Without a field, or with `stretch`, the shift is also equation 29's.
    trust, shift = weights[None], np.zeros_like(mixture.means.T)
    if field is not None:
        trust = trust * np.square(field.stretch(sample.off_grid(field.effective)))[:, None]
    if not fitting.fixed_means:
        pull, hold = np.einsum("ckn,ckn->ck", trust, errors), trust.sum(axis=-1)
        if field is not None and field.variance is not None:
            unsure = np.einsum("cn,kn->ck", sample.off_grid(field.variance), weights) * np.float32(field.gain)
            pull, hold = pull - unsure * field.response(mixture.means).T, hold + unsure
        shift = pull / (hold + np.float32(1e-20))
    errors = errors - shift[:, :, None]
    variances = np.einsum("kn,ckn->kc", weights, errors**2) / totals[:, None] * (_CONSISTENCY if fitting.robust else 1)
    sds = np.maximum(np.sqrt(variances), mixture.gaps[:, None] / 100)
    mixture = replace(mixture, means=mixture.means + shift.T, sds=sds)
    model = Model(mixture, field)
    if field is not None and (fitting.degree or fitting.width):
        model = _with_new_field(mixture, field, sample, Evidence(weights, values), fitting)
    return within_ranks(model, sample, fitting.ranks)


def _with_new_field(mixture: Mixture, field: Field, sample: Sample, evidence: Evidence, fitting: Fitting) -> Model:
    grids, means = [], mixture.means.copy()
    for channel, response in enumerate(field.response(mixture.means).T):
        variances, weights = mixture.sds[:, channel] ** 2, evidence.weights
        shares = weights.sum(axis=1) * response**2 + 1e-30
        if fitting.robust:  # a class that varies in itself, as grey matter does, says less about the field
            trust = 1 / (variances + variances.min() / 10)
            weights = weights * (trust / np.average(trust, weights=shares))[:, None]
        scatter = max(len(sample) / _INDEPENDENT, 3) * fitting.stiffness * float(np.average(variances, weights=shares))
        weights, misfits = sample.on_grid(weights), sample.on_grid(evidence.values[channel] - means[:, channel, None])
        free = bool(fitting.degree) and not fitting.fixed_means
        shading, shifts = fit_trend(weights, misfits, response, fitting.degree, scatter, free)
        means[:, channel] += shifts
        # Equation 30's J⁽²⁾, and I J⁽¹⁾ less what is explained. Bright classes weigh most: air says nothing about gain.
        weight = np.einsum("k,kzyx->zyx", response**2, weights)
        if fitting.width:
            pull = np.einsum("k,kzyx->zyx", response, weights * (misfits - shifts[:, None, None, None]))
            local = local_shading(pull - weight * shading, weight, sample.nodes, fitting.width, fitting.exact)
            # Local shading is slight. Unbounded, ours would lift haze to the level of the part, and then feed on it.
            shading += (
                local if fitting.clustering else np.clip(local / fitting.stiffness**0.5, -_MOST_LOCAL, _MOST_LOCAL)
            )
        grids.append(np.clip(shading if fitting.clustering else tamed(shading, weight), -0.7, 2))
    # The field's level and the means trade off exactly. Give the level to the means.
    shading = np.array(grids)
    level = sample.off_grid(shading).mean(axis=1)
    means += level * field.response(mixture.means)
    level = level[:, None, None, None]
    field = Field(field.nodes, (shading - level) / field.stretch(level), field.gain, field.lift)
    return Model(replace(mixture, means=means), field.through_kernel(fitting.width) if fitting.clustering else field)


def stiffness_for(model: Model, sample: Sample) -> float:
    """Shading, once removed, leaves some bright class even. Where none is, the field is only chasing anatomy."""
    if model.field is None:
        return 1.0
    response, variances = model.field.response(model.mixture.means)[:, 0], model.mixture.sds[:, 0] ** 2
    uneven = (variances - sample.noise_of_means[0]).clip(0) / (_EVEN * np.abs(response).max() + 1e-6) ** 2
    return (
        1
        + float(
            np.average(uneven, weights=model.mixture.sizes * response**2 / (variances + variances.max() / 30) + 1e-30)
        )
        ** 3
    )


def within_ranks(model: Model, sample: Sample, ranks: Sequence[tuple[float, float]]) -> Model:
    """Moves each class's mean to between its two quantiles of the corrected sample."""
    if not ranks:
        return model
    bounds = np.quantile(model.corrected(sample.mean, sample)[0, :: len(sample) // 8000 + 1], ranks)
    means = model.mixture.means.copy()
    means[:, 0] = np.clip(means[:, 0], *bounds[model.mixture.classes].T)
    return replace(model, mixture=replace(model.mixture, means=means))


def change(before: Model, after: Model, sample: Sample, evidence: Evidence) -> float:
    """How far the modelled intensities moved, as a share of the contrast: RMS over a component's nodes, at worst."""
    mixture, weights = after.mixture, evidence.weights
    moved = (mixture.means - before.mixture.means).T[:, :, None]
    if before.field is not None and after.field is not None:
        shading = sample.off_grid(after.field.effective - before.field.effective)[:, None]
        moved = moved + after.field.response(mixture.means).T[:, :, None] * shading
    squares = (np.square(moved).sum(axis=0) * weights).sum(axis=1) / (weights.sum(axis=1) + np.float32(1e-20))
    return float(np.max(np.sqrt(squares) / np.maximum(mixture.steps, mixture.contrast)))
