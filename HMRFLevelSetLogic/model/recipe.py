"""The settings of one run, resolved once. The inner code reads nothing else."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

DataTermName = Literal["blurred", "clustering", "fuzzy"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A name that `Settings` has too means the same."""

    start: str
    data_term: DataTermName
    bias: str
    # Stage one's labels
    potts_weight: float
    denoising: float
    mixed_voxels: bool
    false_rims: bool
    # The fuzzy data term
    fuzziness: float
    membership_power: float
    spatial_power: float
    spatial_filter: str
    # Stepping
    length_weight: float
    keep_curvature: float
    curvature_reach: float
    distance_weight: float
    potential: str
    delta: str
    delta_width: float
    band_width: int
    time_step: float  # 0 adapts
    # Stopping
    iterations: int  # 0 leaves the start as it is
    tolerance: float

    @property
    def starts_far(self) -> bool:
        """Whether the start may lie anywhere, as opposed to within a voxel or two of the boundary."""
        return self.start in ("box", "labels")
