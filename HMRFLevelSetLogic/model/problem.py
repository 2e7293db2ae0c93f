"""All that a block needs to know, and the block's own data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..prepare.marks import read_labels
from ..prepare.sample import Nodes
from ..prepare.scan import Scan
from ..voxels.grid import Region
from ..voxels.lattice import Lattice
from .priors import prior_costs
from .recipe import Recipe
from .update import Model


@dataclass(frozen=True)
class Problem:
    """Small and picklable, provided that the scan's volumes are."""

    scan: Scan
    recipe: Recipe
    model: Model
    nodes: Nodes
    noise: float
    blur: tuple[float, ...]  # variances in squared voxels, along the axes that the scan has
    seed_labels: np.ndarray  # the engine's label for each value of the seeds, or 0
    start_labels: np.ndarray  # the same for the start

    @property
    def contrast(self) -> float:
        """The weakest step that the scan itself has to show. With priors, two classes may have none between them."""
        return max(self.model.mixture.contrast, 4 * self.noise if self.scan.priors else 0)


class BlockData:
    """A region of the scan on a lattice: flat arrays, channels first."""

    def __init__(self, problem: Problem, region: Region) -> None:
        self.problem, self.region = problem, region
        values, usable = problem.scan.read(region)
        self.lattice = Lattice(usable, problem.scan.spacing)
        self.stretch: np.ndarray | None = None  # the field's factor on contrast
        if (field := problem.model.field) is not None:
            shading = field.interpolate(field.effective, region)
            values = field.correct(values, shading)
            self.stretch = self.lattice.flatten(field.stretch(shading[0]))
        self.values = self.lattice.flatten(values)  # without their shading

    @cached_property
    def priors(self) -> np.ndarray | None:
        """Costs, classes × voxels."""
        costs = prior_costs(np.array([prior[self.region] for prior in self.problem.scan.priors]))
        return None if costs is None else self.lattice.flatten(costs)

    @cached_property
    def seeds(self) -> np.ndarray | None:
        """The label that each voxel must keep, or 0."""
        if self.problem.scan.seeds is None:
            return None
        painted = read_labels(self.problem.scan.seeds, self.region, "the seeds")
        return self.lattice.flatten(self.problem.seed_labels[painted]) * self.lattice.usable

    def within_classes(self) -> np.ndarray:
        """The values without what is far beyond every class, such as metal, whose blur would push boundaries away."""
        mixture = self.problem.model.mixture
        margin = 3 * self.problem.noise + 0.1 * self.problem.contrast
        return np.clip(
            self.values, mixture.means.min(axis=0)[:, None] - margin, mixture.means.max(axis=0)[:, None] + margin
        )

    def with_seeds(self, labels: np.ndarray) -> np.ndarray:
        if self.seeds is not None:
            np.copyto(labels, self.seeds, where=self.seeds > 0)
        return labels
