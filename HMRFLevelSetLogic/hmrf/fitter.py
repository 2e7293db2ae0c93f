"""Fits the global model to the sample: a start, then EM from coarse to fine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ..errors import InputError
from ..model.count import count_peaks, levelness, stillness
from ..model.field import Field
from ..model.kmeans import Clustering
from ..model.mixture import Mixture, cheapest
from ..model.update import Fitting, Model
from ..prepare.sample import Sample
from ..prepare.survey import Survey
from ..settings import MAX_CLASSES, Settings
from . import em
from .potts import POTTS

_COARSE_NODES = 6000


@dataclass(frozen=True)
class Fitter:
    survey: Survey
    settings: Settings
    start: str
    shading: str  # none, multiplicative or additive
    fitting: Fitting
    on_energy: Callable[[float], None]
    _fitted: dict[bytes, Model] = field(default_factory=dict)  # coarse fits by start; counting the classes makes some

    @cached_property
    def _raw_clustering(self) -> Clustering:
        return self._clustering(None)

    def _clustering(self, model: Model | None) -> Clustering:
        """With mixed voxels modelled, edges hardly count and small classes get a fair hearing."""
        sample, mixed = self.survey.sample, self.settings.mixed_voxels
        values = sample.mean if mixed else sample.centre
        values = model.corrected(values, sample) if model else values
        weights = levelness(sample, self.survey.noise) if mixed else np.ones(len(sample))
        tempered = mixed and self.settings.anatomy == "none"
        return Clustering(values, weights, _towards_square_root if tempered else np.asarray)

    def clustered(self, count: int, model: Model | None = None) -> Mixture:
        clustering = self._clustering(model) if model else self._raw_clustering
        if len(clustering) < count:
            raise InputError(f"the image has too few different values for {count} classes; ask for fewer classes")
        if self.start == "fuzzy-c-means":
            return Mixture.at(clustering.fuzzy_c_means(count, self.settings.fuzziness))
        return Mixture.at(clustering.kmeans(count))

    def with_components(self, model: Model) -> Model:
        """Splits each class into the Gaussians of equation 16, by k-means within it."""
        if self.settings.gaussians == 1 or self.survey.scan.seeds is not None:  # seeds show their own
            return model
        sample, mixture = self.survey.sample, model.mixture
        values = model.corrected(sample.mean if self.settings.mixed_voxels else sample.centre, sample)
        labels = cheapest(mixture.costs(values, 1))
        weights = stillness(values, sample, self.survey.noise) if self.settings.mixed_voxels else np.ones(len(sample))
        means, classes = [], []
        for k, own in enumerate(mixture.classes):
            parts = mixture.means[k : k + 1]
            if (chosen := weights * (labels == k + 1)).any():
                clustering = Clustering(values, chosen)
                # Halves of one peak would only draw boundaries through its noise.
                least = 4 * np.sqrt(sample.noise_of_means.sum()) * self.settings.mixed_voxels
                splits = (
                    clustering.kmeans(count) for count in range(min(self.settings.gaussians, len(clustering)), 1, -1)
                )
                parts = next((each for each in splits if Mixture.at(each).gaps.min() > least), parts)
            means += list(parts)
            classes += [own] * len(parts)
        return replace(model, mixture=Mixture.at(np.array(means), np.array(classes)))

    def count_classes(self) -> int:
        """Counts the histogram's peaks, removes the shading that so many classes reveal, and counts again."""
        sample, noise = self.survey.sample, self.survey.noise
        count = count_peaks(sample.mean, sample, noise)
        tried: set[int] = set()
        while self.shading != "none" and len(tried) < 3 and (wanted := min(max(count, 2), MAX_CLASSES)) not in tried:
            tried.add(wanted)
            if len(self._raw_clustering) < wanted:
                break
            count = count_peaks(self.coarse(self.clustered(wanted)).corrected(sample.mean, sample), sample, noise)
        return min(count, MAX_CLASSES)

    def unshaded(self, mixture: Mixture, sample: Sample) -> list[Model]:
        """Models with a flat field, one for each way in which shading may act. The usual one comes first.

        Scanners often store air at an arbitrary offset, which gain leaves unchanged. So where the darkest class is far
        from zero, it is also tried as the origin of the gain.
        """
        if self.shading == "none":
            return [Model(mixture, None)]
        zero = -np.divide(self.survey.scan.shift, self.survey.scan.scale)
        darkest, span = mixture.means.min(axis=0), np.ptp(mixture.means, axis=0)
        negative = darkest < zero - span / 4
        origin = np.where(negative, darkest - span / 2, zero)
        unit = max(float(np.max(darkest + span - origin)), 1)  # so that a unit of shading is at most the whole range
        fields = [Field.flat(sample.nodes, 1 / unit, -origin / unit)]
        if self.shading == "additive":
            fields = [Field.flat(sample.nodes, 0, np.ones_like(zero))]
        has_air = self.settings.anatomy == "none" and not self.fitting.clustering
        if has_air and (self.shading == "additive" or np.any(darkest - origin > span / 5)):
            fields.append(Field.flat(sample.nodes, 1, -darkest))
        return [Model(mixture, field) for field in fields]

    def coarse(self, mixture: Mixture, from_clusters: bool = False) -> Model:
        """A first model with only the field's trend, by EM on few nodes.

        k-means goes by variance, so it splits a vast class before it spares one for a small object, and under strong
        shading it finds the wrong clusters. A mixture `from_clusters` is mended once the shading is known.
        """
        if (start := mixture.means.tobytes()) not in self._fitted:
            sizes = np.bincount(cheapest(mixture.costs(self.survey.sample.mean, 1)))[1:] / len(self.survey.sample)
            sample = self.survey.sample.coarser(max(_COARSE_NODES, int(100 / sizes[sizes > 0].min())))
            usual, *others = (self._stiff_then_supple(model, sample) for model in self.unshaded(mixture, sample))
            # The other origin must explain the scan clearly better.
            clearer = (each for each in others if each.mixture.sds.mean() < 0.95 * usual.mixture.sds.mean())
            self._fitted[start] = next(clearer, usual)
        model = self._fitted[start]
        if not from_clusters or not self.settings.mixed_voxels:
            return model
        for _ in range(3):
            if (better := self._better_levels(model)) is None:
                break
            model = self._supple(replace(model, mixture=better), self.survey.sample)
        return model

    def _better_levels(self, model: Model) -> Mixture | None:
        """Moves a class that explains nothing of its own, on an edge or in half a peak, to a level that has none."""
        sample, mixture = self.survey.sample, model.mixture
        values = model.corrected(sample.mean, sample)
        still = stillness(values, sample, self.survey.noise, float(np.median(mixture.gaps)))
        # By its logarithm, a small class weighs nearly as much as a vast one.
        means = Clustering(values, still, np.log1p).relocated(mixture.means, 3 * float(np.median(mixture.sds)))
        return None if means is None else Mixture.at(means)

    def _stiff_then_supple(self, model: Model, sample: Sample) -> Model:
        """First with a stiff field and wide classes, which cannot lock on to the wrong thing."""
        stiff = replace(self._fitting_in_em, degree=min(self._fitting_in_em.degree, 2), width=0, robust=False)
        return self._supple(em.fit(model, sample, self._em(stiff), 0.01).model, sample)

    def _supple(self, model: Model, sample: Sample) -> Model:
        model = em.fit(model, sample, self._em(replace(self._fitting_in_em, width=0)), 0.004).model
        return replace(model, field=model.field and model.field.moved_to(self.survey.sample.nodes))

    def fine(self, model: Model) -> em.Fit:
        return em.fit(self.with_components(model), self.survey.sample, self._em(self._fitting_in_em))

    @property
    def _fitting_in_em(self) -> Fitting:
        fitting = self.fitting if self.settings.field_in_em else replace(self.fitting, degree=0, width=0)
        return replace(fitting, clustering=False, robust=self.settings.mixed_voxels)

    def _em(self, fitting: Fitting) -> em.EmSettings:
        settings = self.settings
        weight = POTTS if settings.potts_weight is None else settings.potts_weight
        return em.EmSettings(fitting, settings.mixed_voxels, weight, settings.em_iterations, self.on_energy)


def _towards_square_root(totals: np.ndarray) -> np.ndarray:
    """Of full cells only: the many thin cells of the edges would gain most from it."""
    return totals / np.sqrt(totals + 0.002 * totals.sum())
