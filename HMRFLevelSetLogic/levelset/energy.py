"""What the data terms share."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from ..model.priors import prior_force
from ..model.problem import BlockData
from ..voxels.lattice import pick
from .band import Band, Front


class Assessment(NamedTuple):
    """What a front says of each voxel: how much it counts for its label's constant, with what value, at what cost."""

    weights: np.ndarray
    values: np.ndarray  # channels × voxels, without shading
    costs: np.ndarray


class DataTerm(ABC):
    """What a method adds to the evolution. Its unit at a node is the squared contrast across that boundary."""

    stiffness = 0.25  # how fast the force falls as the boundary gives way to it
    pins_boundary = False  # the force alone fixes the boundary's place within a voxel

    def __init__(self, data: BlockData, band: Band) -> None:
        self.data, self.band = data, band
        self.levels = data.problem.model.mixture.levels
        self.step = pick(self.levels, band.owner) - pick(self.levels, band.under)
        # Classes that only their priors tell apart have no contrast, but a boundary all the same.
        self.contrast = np.sqrt(np.square(self.step).sum(axis=0) + np.float32((data.problem.noise / 4) ** 2 + 1e-8))

    def prior_force(self) -> np.ndarray | float:
        """The log odds of the prior maps, in the energy's unit."""
        band = self.band
        if (priors := self.data.priors(band.voxels)) is None:
            return 0.0
        rows, nodes = np.pad(self.data.problem.model.mixture.maps, (1, 0)) * len(band), np.arange(len(band))
        odds = np.subtract(*(pick(priors.ravel(), pick(rows, labels) + nodes) for labels in (band.under, band.owner)))
        return prior_force(odds, self.data.problem.noise, self.contrast)

    @abstractmethod
    def force(self, phi: np.ndarray) -> np.ndarray:
        """At each node; positive where the function's label should grow."""

    def precision(self) -> float:
        """A movement, in voxels, that is too small to mean anything under this energy."""
        return 0.0

    def fractions(self, phi: np.ndarray) -> np.ndarray:
        """The share of each node's voxel that the function's label fills; not yet clipped to 0 and 1."""
        return self.force(phi) + np.float32(0.5)

    @abstractmethod
    def assess(self, front: Front) -> Assessment: ...
