"""What a run returns."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .errors import InputError
from .settings import Settings
from .voxels.blocks import split, whole
from .voxels.grid import EVERYWHERE, Grid, Region, Voxels

DEPTH_STEPS = 100  # steps of `Maps.depth` in one voxel


class Maps(NamedTuple):
    """The result in four bytes a voxel, indexed z, y, x."""

    labels: Voxels  # 0 where not segmented
    rival: Voxels  # the label across the nearest boundary
    depth: Voxels  # distance to that boundary, in 1/DEPTH_STEPS of a voxel, from 1 to 255
    share: Voxels  # the part of the voxel that `rival` fills, in 255ths


@dataclass(frozen=True)
class TissueClass:
    """One class. `mean` and `sd` describe the corrected intensity of its pure voxels."""

    label: int
    name: str
    color: tuple[float, float, float]
    terminology: str
    mean: float
    sd: float
    voxels: int
    volume_mm3: float
    fraction_volume_mm3: float


class Compartment(NamedTuple):
    """A named part of a class, such as visceral fat. `mean` is over all its voxels."""

    name: str
    volume_mm3: float
    mean: float


class Flag(NamedTuple):
    """A reason to look at the result before using it."""

    code: str
    message: str
    fix: Mapping[str, Any] | None = None  # the one change of settings, or of the preset, that it advises


@dataclass(frozen=True)
class Stage:
    """How one stage went. `energy` holds one value for each update of the global model."""

    name: str
    iterations: int
    converged: bool
    stopped_because: str
    energy: tuple[float, ...]


class Histogram(NamedTuple):
    """Corrected intensities of the segmented voxels, and each class's part of them."""

    centres: np.ndarray
    counts: np.ndarray
    fitted: np.ndarray  # classes × bins


@dataclass(frozen=True)
class Result:
    """A segmentation. Whole volumes have the input's shape; a `region` of three slices gives that 3D part alone."""

    settings: Settings  # with the values that were set from the data filled in
    grid: Grid
    classes: tuple[TissueClass, ...]
    compartments: tuple[Compartment, ...]
    figures: dict[str, float]  # what the anatomy measured, by a name that ends in its unit
    warnings: list[Flag]
    stages: tuple[Stage, ...]
    timings: dict[str, float]
    noise: float
    histogram: Histogram = field(repr=False)
    blur: tuple[float, ...]  # standard deviation in voxels, along each axis longer than one voxel
    _scan: Voxels = field(repr=False)  # the input itself, as 3D; not a copy
    _maps: Maps = field(repr=False)
    _input_shape: tuple[int, ...] = field(repr=False)
    _field: Callable[[Region], np.ndarray] | None = field(repr=False)
    _posteriors: Callable[[Voxels, Callable[[int, Region], np.ndarray], Region], np.ndarray] = field(repr=False)

    @property
    def labels(self) -> np.ndarray:
        return self._shaped(self._maps.labels[EVERYWHERE], None)

    @cached_property
    def bias(self) -> np.ndarray | None:
        """The field, or None. A multiplicative one averages 1 over the segmented voxels, an additive one 0."""
        return None if self._field is None else self._shaped(self._field(EVERYWHERE), None)

    @cached_property
    def corrected(self) -> np.ndarray:
        return self._shaped(self.corrected_in(EVERYWHERE), None)

    @property
    def has_field(self) -> bool:
        return self._field is not None

    def scan_in(self, region: Region) -> np.ndarray:
        return self._scan[region]

    def labels_in(self, region: Region) -> np.ndarray:
        return self._maps.labels[region]

    def measured_in(self, region: Region) -> np.ndarray:
        """Where `level_set` means something: in a class, or just outside one that has no class around it."""
        return (self._maps.labels[region] > 0) | (self._maps.rival[region] > 0)

    def depth_in(self, region: Region) -> np.ndarray:
        """The distance to the nearest boundary of any class, in 1/DEPTH_STEPS of a voxel, from 1 to 255."""
        return self._maps.depth[region]

    def bias_in(self, region: Region) -> np.ndarray:
        if self._field is None:
            raise InputError("no field was estimated")
        return self._field(region)

    def corrected_in(self, region: Region) -> np.ndarray:
        scan = self._scan[region].astype(np.float32)
        if self._field is None:
            return scan
        remove = np.subtract if self.settings.bias == "additive" else np.divide
        return remove(scan, self._field(region), out=scan)

    def find(self, key: int | str) -> TissueClass:
        """The class with this label or name."""
        wanted = str(key).strip().casefold()
        for naming in (lambda each: str(each.label), lambda each: each.name.casefold()):
            for each in self.classes:
                if naming(each) == wanted:
                    return each
        known = ", ".join(f"{each.label} ({each.name})" for each in self.classes)
        raise InputError(f"there is no class {key!r}; the classes are {known}")

    def level_set(self, key: int | str, region: Region | None = None) -> np.ndarray:
        """Signed distance to the class's boundary in voxels: positive inside, never 0, and flat beyond the band."""
        part = region or EVERYWHERE
        depth = self._maps.depth[part] * np.float32(1 / DEPTH_STEPS)
        return self._shaped(
            np.negative(depth, out=depth, where=self._maps.labels[part] != self.find(key).label), region
        )

    def fraction(self, key: int | str, region: Region | None = None) -> np.ndarray:
        """The share of each voxel that the class fills. Shares sum to one in every segmented voxel."""
        part, label = region or EVERYWHERE, self.find(key).label
        share = self._maps.share[part]
        own = (self._maps.labels[part] == label) * (255 - share) + (self._maps.rival[part] == label) * share
        return self._shaped(own / np.float32(255), region)

    def probability(self, key: int | str, region: Region | None = None) -> np.ndarray:
        """The posterior of the class, given the voxel's intensity and its neighbours' final labels."""
        row = self.classes.index(self.find(key))
        if region is not None:
            return self.probabilities_in(region)[row]
        result = np.empty(self.grid.shape, np.float32)
        for block in split(whole(self.grid.shape)):
            result[block.core] = self.probabilities_in(block.core)[row]
        return self._shaped(result, None)

    def probabilities_in(self, region: Region) -> np.ndarray:
        """Of all the classes, in their order, for the cost of one."""
        return self._posteriors(self._maps.labels, self.fraction, region)

    def _shaped(self, values: np.ndarray, region: Region | None) -> np.ndarray:
        return values if region else values.reshape(self._input_shape)
