"""Local intensity clustering (Li et al. 2011; Liang and Liu, equations 18 to 24); without a field, Chan-Vese."""

from __future__ import annotations

import numpy as np

from ..model.problem import BlockData
from ..voxels.lattice import pick
from .band import Band, Front
from .energy import Assessment, DataTerm

_CREEP = 0.03  # voxels in a step


class LocalClustering(DataTerm):
    def __init__(self, data: BlockData, band: Band) -> None:
        super().__init__(data, band)
        field = data.problem.model.field
        self._variance = None
        if field is not None and field.variance is not None:
            self._variance = data.lattice.flatten(field.nodes.interpolate(field.variance, data.region))
        if data.stretch is not None:
            self.contrast = self.contrast * pick(data.stretch, band.voxels)
        self._force = self._fitting_force() + self.prior_force()

    def errors(self, labels: np.ndarray, voxels: np.ndarray | None = None) -> np.ndarray:
        """eᵢ of equation 20 for these labels, rearranged as (I − cᵢ b∗K)² + cᵢ² (b²∗K − (b∗K)²)."""

        def there(values: np.ndarray) -> np.ndarray:
            return values if voxels is None else pick(values, voxels)

        field, means = self.data.problem.model.field, pick(self.levels, labels)
        errors = np.square(there(self.data.values) - means).sum(axis=0)
        if self.data.stretch is not None:
            errors *= np.square(there(self.data.stretch))
        if field is not None and self._variance is not None:
            errors += (np.square(field.response(means.T).T) * there(self._variance)).sum(axis=0)
        return errors

    def _fitting_force(self) -> np.ndarray:
        """−(e₁ − e₂) of equation 28. An adaptive step cannot bear outliers; the published one takes them whole."""
        band = self.band
        force = (self.errors(band.under, band.voxels) - self.errors(band.owner, band.voxels)) / (2 * self.contrast**2)
        return force if self.data.problem.recipe.time_step else np.clip(force, -2, 2)

    def force(self, phi: np.ndarray) -> np.ndarray:
        return self._force

    def precision(self) -> float:
        """From a start that is already close, slower movement in 3D is only the wearing away of thin sheets."""
        recipe = self.data.problem.recipe
        close = not recipe.starts_far and not recipe.time_step
        return _CREEP if close and len(self.data.lattice.axes) == 3 else 0.0

    def assess(self, front: Front) -> Assessment:
        return Assessment(self.data.lattice.usable.astype(np.float32), self.data.values, self.errors(front.labels))
