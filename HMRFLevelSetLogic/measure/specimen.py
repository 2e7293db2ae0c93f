"""A result seen as material and void, within an envelope."""

from __future__ import annotations

from collections.abc import Collection
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..result import DEPTH_STEPS
from ..voxels.blocks import whole
from ..voxels.grid import Region
from .envelope import Envelope, envelope_of
from .solid import Solid, Workers, sweep

if TYPE_CHECKING:
    from ..result import Result


class Specimen:
    """The void is the class named, or else the darkest. Where there is only one class, it is all the rest: label 0."""

    def __init__(self, result: Result, void: int | str | None, workers: Workers) -> None:
        self.result, self.workers = result, workers
        if void is not None:
            self.void = result.find(void).label
        elif len(result.classes) > 1:
            self.void = min(result.classes, key=lambda each: (not each.voxels, each.mean)).label
        else:
            self.void = 0
        self.materials = frozenset(each.label for each in result.classes) - {self.void}
        self.material_mm3 = float(sum(result.find(label).fraction_volume_mm3 for label in sorted(self.materials)))

    def void_share(self, region: Region) -> np.ndarray:
        """In whole 255ths, which add up exactly."""
        if not self.void:
            return np.rint(255 - 255 * self.result.fraction(self.result.classes[0].label, region)).astype(np.uint8)
        return np.rint(255 * self.result.fraction(self.void, region)).astype(np.uint8) * (
            self.result.labels_in(region) > 0
        )

    def solid(self, labels: Collection[int]) -> Solid:
        """These classes as one. Of the void, only what lies in the envelope."""
        whole_classes = Solid.of_classes(self.result, labels)
        if self.void not in labels:
            return whole_classes
        envelope = self.envelope

        def read(region: Region) -> tuple[np.ndarray, np.ndarray]:
            (inside, depth), enclosed = whole_classes.read(region), envelope.depth(region) * DEPTH_STEPS
            cut = (self.result.labels_in(region) == self.void) & (enclosed < np.where(depth > 0, depth, np.inf))
            depth[cut] = np.abs(enclosed[cut]).clip(1, 255)
            return inside & ~(cut & (enclosed <= 0)), depth

        return Solid(self.result.grid, read)

    @cached_property
    def envelope(self) -> Envelope:
        return envelope_of(Solid.of_classes(self.result, self.materials), self.workers)

    @cached_property
    def void_mm3(self) -> float:
        """Within the envelope."""
        envelope = self.envelope

        def voxels(region: Region) -> float:
            depth = envelope.depth(region)
            if not (depth > 0).any():
                return 0.0
            share = self.void_share(region) * np.float32(1 / 255)
            # A voxel that the envelope cuts loses void first.
            return float((share - (0.5 - depth).clip(0, 1)).clip(0).sum(dtype=float))

        cores = sweep(whole(self.result.grid.shape))
        return sum(self.workers.map(voxels, cores)) * self.result.grid.voxel_volume
