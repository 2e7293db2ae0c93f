"""The patient in a CT, without table, head rest or blankets. Lengths are in millimetres."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from ..voxels.grid import Voxels
from .coarse import Expanded, life_size
from .hounsfield import GAS, Hounsfield, calibrate
from .morphology import box_maximum, dilate, erode, fill_slices, grow, large_parts, touching

OUTSIDE, AT_SKIN, UNDER_SKIN = range(3)
_SHELL = 4.0  # half the thickness of the thickest table top or head rest, with its blur
_SOFT = 150  # Hounsfield units either side of water
_DRY_BONE = 600  # a cell of a dry specimen is this bright somewhere, and none of a table's thin shell is
_APPENDAGE = 30.0  # how far an ear, a nose or a finger stands out; a table goes on


@dataclass(frozen=True, eq=False)
class Patient:
    """The arrays lie on the coarse grid of `units`."""

    units: Hounsfield
    voxel: np.ndarray  # the size of the scan's voxels
    cells: np.ndarray  # mean Hounsfield units
    body: np.ndarray  # the tissues
    envelope: np.ndarray  # the body with the gas inside it

    @property
    def step(self) -> np.ndarray:
        return self.voxel * self.units.blocks

    @cached_property
    def zones(self) -> Expanded:
        """`OUTSIDE`, `AT_SKIN` or `UNDER_SKIN`. The skin is somewhere in the two cells of the middle zone."""
        reach, deep = box_maximum(self.envelope, (1, 1, 1)), erode(self.envelope | np.isnan(self.cells))
        return self.expanded(reach.astype(np.uint8) + (deep & self.envelope))

    def expanded(self, cells: np.ndarray) -> Expanded:
        return Expanded(cells, self.units.blocks, self.units.shape)


def find_patient(scan: Voxels, spacing: Sequence[float]) -> Patient:
    units, cells = calibrate(scan, spacing)
    voxel = life_size(scan.shape, spacing)
    step, solid = voxel * units.blocks, cells > GAS
    core = erode(solid | np.isnan(cells), _SHELL, step) & solid
    if units.dry:
        body = box_maximum(touching(cells > _SOFT, cells > min(_DRY_BONE, np.nanmax(cells) - 1)), (1, 1, 1))
    elif core.any():
        thick = dilate(_living(core, cells), 1.5 * _SHELL, step) & solid
        thin = solid & ~thick  # sheets and covers are too thin to reach the level of soft tissue anywhere
        equipment = touching(thin, ~(grow(thick, solid, _APPENDAGE, step) | fill_slices(thick)))
        body = touching(thick | touching(thin & ~equipment, cells > -_SOFT), thick)
    else:
        body = large_parts(solid, 0.05)
    return Patient(units, voxel, cells, body, fill_slices(body))


def _living(core: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The part with the most soft tissue, and those like it that hold fat or bone: limbs, but no rail or water bag."""
    parts, count = ndimage.label(core)
    flesh = erode(np.abs(cells) < _SOFT)
    size, soft, varied = (
        np.bincount(parts[core & chosen], minlength=count + 1)
        for chosen in (core, flesh, (cells < -40) | (cells > 200))
    )
    main = np.argmax(soft + 0.1 * size)
    living = (soft >= 0.4 * size * soft[main] / size[main]) & (varied > 0.02 * size) & (size > 0.002 * size[main])
    living[main] = True
    return living[parts]
