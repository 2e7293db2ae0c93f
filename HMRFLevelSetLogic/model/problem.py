"""All that a block needs to know, and the block's own data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..prepare.marks import read_labels
from ..prepare.noise import NoiseMap
from ..prepare.scan import Scan
from ..voxels.grid import Region
from ..voxels.lattice import Lattice, pick
from .mixture import Mixture
from .priors import prior_costs, prior_weight
from .recipe import Recipe
from .update import Model

_MODEL_ERROR = 0.08  # of the contrast
_VISIBLE = 2.5  # deviations of the noise: a weaker step between two classes is left to their priors
_NOISE_REACH, _OVERSHOOT = 3, 0.1  # deviations, and share of the contrast, by which a class's voxels pass its level


@dataclass(frozen=True)
class Problem:
    """Small and picklable, provided that the scan's volumes are."""

    scan: Scan
    recipe: Recipe
    model: Model
    noise: float
    blur: tuple[float, ...]  # variances in squared voxels, along the axes that the scan has
    seed_labels: np.ndarray  # the engine's label for each value of the seeds, or 0
    start_labels: np.ndarray  # the same for the start
    noise_map: NoiseMap | None = None

    @property
    def contrast(self) -> float:
        return weakest_contrast(self.model.mixture, self.noise, bool(self.scan.priors))

    @property
    def shared_sd(self) -> float:
        """The noise that denoising leaves, and a little for what the model leaves out."""
        return float(np.hypot(self.noise / (1 + self.recipe.denoising), _MODEL_ERROR * self.contrast))


def weakest_contrast(mixture: Mixture, noise: float, has_priors: bool) -> float:
    """The weakest step that the scan itself has to show. With priors, two classes may have none between them."""
    return max(mixture.contrast, _VISIBLE * noise if has_priors else 0)


class BlockData:
    """A region of the scan on a lattice: flat arrays, channels first."""

    def __init__(self, problem: Problem, region: Region) -> None:
        self.problem, self.region = problem, region
        values, usable = problem.scan.read(region)
        self.lattice = Lattice(usable, problem.scan.spacing)
        self.stretch: np.ndarray | None = None  # the field's factor on contrast
        if (field := problem.model.field) is not None:
            shading = field.nodes.interpolate(field.effective, region)
            values = field.correct(values, shading)
            self.stretch = self.lattice.flatten(field.stretch(shading[0]))
        self.values = self.lattice.flatten(values)  # without their shading

    @cached_property
    def noise_ratio(self) -> np.ndarray:
        """The noise of each voxel's corrected value, over the problem's."""
        ratio = np.ones(len(self.lattice.usable), np.float32)
        if self.problem.noise_map is not None:
            self.lattice.unflatten(ratio)[:] = self.problem.noise_map(self.region)
        return ratio if self.stretch is None else np.divide(ratio, self.stretch, out=ratio, where=self.lattice.usable)

    def priors(self, voxels: np.ndarray | None = None) -> np.ndarray | None:
        """Costs, classes × these voxels or all."""
        problem = self.problem
        if (costs := prior_costs(self._maps if voxels is None else pick(self._maps, voxels))) is not None:
            costs *= prior_weight(problem.scan.tissue_spread * problem.model.mixture.contrast, problem.shared_sd)
        return costs

    @cached_property
    def _maps(self) -> np.ndarray:
        maps = np.zeros((len(self.problem.scan.priors), len(self.lattice.usable)), np.float32)
        for flat, prior in zip(maps, self.problem.scan.priors, strict=True):
            self.lattice.unflatten(flat)[:] = prior[self.region]
        return maps

    @cached_property
    def seeds(self) -> np.ndarray | None:
        """The label that each voxel must keep, or 0."""
        if self.problem.scan.seeds is None:
            return None
        painted = read_labels(self.problem.scan.seeds, self.region, "the seeds")
        return self.lattice.flatten(self.problem.seed_labels[painted]) * self.lattice.usable

    def within_classes(self) -> np.ndarray:
        """The values without what is far beyond every class, such as metal, whose blur would push boundaries away."""
        means = self.problem.model.mixture.means
        margin = _NOISE_REACH * self.problem.noise + _OVERSHOOT * self.problem.contrast
        return np.clip(self.values, means.min(axis=0)[:, None] - margin, means.max(axis=0)[:, None] + margin)

    def with_seeds(self, labels: np.ndarray) -> np.ndarray:
        if self.seeds is not None:
            np.copyto(labels, self.seeds, where=self.seeds > 0)
        return labels
