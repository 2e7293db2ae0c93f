"""Fits the global model to the sample: a first field, the classes, then EM from coarse to fine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import InputError
from ..model.field import Field
from ..model.flats import flatness
from ..model.kmeans import Clustering
from ..model.materials import Materials
from ..model.mixture import Mixture, cheapest
from ..model.sharpening import absorbs, sharpest
from ..model.update import Model
from ..prepare.noise import rough_noise
from ..prepare.sample import Sample
from ..prepare.statistics import quantile
from ..prepare.survey import Survey
from .em import Em, Fit

_COARSE_POINTS = 16_000
_COARSE_TOLERANCE, _TOLERANCE = 0.005, 0.002
_UNEVEN = 0.04  # of its level: a peak this much wider than its noise may be several materials
_NOISE_IN_A_WIDTH = 0.2  # white noise's variance in a peak's width, over its usual structure
_DARKEST = 0.02  # the quantile of the flat places that stands for air
_OFF_ZERO = 0.2  # of the range: air that lies further from zero has an offset, which gain may leave alone


@dataclass(frozen=True)
class Fitter:
    survey: Survey
    em: Em

    def first_field(self, bias: str, degree: int, may_have_air: bool) -> Field | None:
        """Scanners often store air at an offset, so the darkest level is also tried as the origin of the gain."""
        if bias == "none":
            return None
        sample, scan = self.survey.sample, self.survey.scan
        zero = -np.divide(scan.shift, scan.scale)
        darkest = np.array([quantile(each, self._flat_weights + 1e-9, _DARKEST) for each in sample.level])
        origin = np.minimum(zero, darkest + _OFF_ZERO)
        unit = max(float(np.max(1 - origin)), 1)  # so that a unit of shading is at most the whole range
        gain, lift = (0, np.ones_like(zero)) if bias == "additive" else (1 / unit, -origin / unit)
        fields = [Field.flat(sample.nodes, gain, lift)]
        if may_have_air and (bias == "additive" or np.any(np.abs(darkest - zero) > _OFF_ZERO)):
            fields.append(Field.flat(sample.nodes, 1, -darkest))
        field = sharpest(fields, sample, self.survey.edges.contrast, degree)
        field = field.levelled(field.values, sample)[0]
        return replace(field, anchor=field.trend)

    def values(self, field: Field | None) -> np.ndarray:
        """At the sample's points, without their shading."""
        sample = self.survey.sample
        values = sample.level if self.em.mixed_voxels else sample.centre
        return field.corrected(values, sample.cells) if field else values

    @cached_property
    def _flat_weights(self) -> np.ndarray:
        sample = self.survey.sample
        return sample.trust * flatness(sample, self.survey.edges.contrast) if self.em.mixed_voxels else sample.weights

    def materials(self, field: Field | None) -> Materials:
        return Materials(self.survey.sample, self.survey.edges, field)

    def by_evidence(self, field: Field | None, count: int | None) -> Model:
        """Finds the materials, refines the field with them, and finds them again under the better field."""
        model = Model(self.materials(field).mixture(count), field)
        if field is None:
            return model
        field = self.coarse(model).field
        return Model(self.materials(field).mixture(count), field)

    def clustered(self, field: Field | None, count: int, fuzziness: float = 0) -> Model:
        """By k-means (Liang and Liu, step 1) or, given a `fuzziness`, fuzzy c-means."""
        clustering = Clustering(self.values(field), self._flat_weights + 1e-3 * self.survey.sample.weights)
        if len(clustering) < count:
            raise InputError(f"the image has too few different values for {count} classes; ask for fewer classes")
        means = clustering.fuzzy_c_means(count, fuzziness) if fuzziness else clustering.kmeans(count)
        return Model(Mixture.at(means), field)

    def with_components(self, model: Model, gaussians: int) -> Model:
        """Splits each class that has only one into the Gaussians of equation 16, by k-means within it."""
        mixture, values, sample = model.mixture, self.values(model.field), self.survey.sample
        if gaussians == 1:
            return model
        labels, weights = cheapest(mixture.costs(values, 1)), self._flat_weights
        # Halves of one peak would only draw boundaries through its noise.
        least = np.linalg.norm(rough_noise(sample)) if self.em.mixed_voxels else 0
        means, sources = [], []
        for k, own in enumerate(mixture.classes):
            parts = mixture.means[k : k + 1]
            if np.count_nonzero(mixture.classes == own) == 1 and (chosen := weights * (labels == k + 1)).any():
                clustering = Clustering(values, chosen)
                splits = map(clustering.kmeans, range(min(gaussians, len(clustering)), 1, -1))
                parts = next((each for each in splits if Mixture.at(each).gaps.min() > least), parts)
            means += list(parts)
            sources += [k] * len(parts)
        return replace(model, mixture=Mixture.at(np.array(means), mixture.classes[sources], mixture.maps[sources]))

    def coarse(self, model: Model) -> Model:
        """With only the field's trend, by EM on few points."""
        em = replace(self.em, rule=replace(self.em.rule, width=0))
        return self._fitted(em, model, self.survey.sample.thinned(_COARSE_POINTS), _COARSE_TOLERANCE).model

    def fine(self, model: Model, on_energy: Callable[[float], None]) -> Fit:
        return self._fitted(replace(self.em, on_energy=on_energy), model, self.survey.sample, _TOLERANCE)

    def _fitted(self, em: Em, model: Model, sample: Sample, tolerance: float) -> Fit:
        """Where a class is several materials, each in its own place, EM lets the field absorb them. Then it is held."""
        fit = em.fit(model, sample, tolerance)
        if (field := fit.model.field) is None or field.held or em.rule.exhaustive or not em.rule.robust:
            return fit
        response, widths = field.response(model.mixture.means)[:, 0], model.mixture.widths
        uneven = widths**2 > sample.usual_structure * _NOISE_IN_A_WIDTH + np.square(_UNEVEN * response)
        uneven = uneven & field.shows_in(response, self.survey.edges.contrast)
        if not uneven.any() or not absorbs(field, self.survey.sample, self.survey.edges.contrast):
            return fit
        return em.fit(replace(model, field=replace(field.with_trend(field.anchor), held=True)), sample, tolerance)
