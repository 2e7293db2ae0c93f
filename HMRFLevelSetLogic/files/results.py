"""A result's volumes as they are saved."""

from __future__ import annotations

import math
import os
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..result import Result
from ..voxels.blocks import default_threads
from ..voxels.grid import Region, Voxels
from ..voxels.slabs import Computed
from .headers import NIFTI_MAX_SIZE
from .segments import segment_fields
from .staging import whole_file
from .write import write_volume

_FLOAT_BITS = 23  # after a float32's leading one
_LEAST_BITS = 9  # these hold any value to 0.1%, and the 14 zeros after them are what compresses
_NOISE_BITS = 4  # a step of a sixteenth of the noise adds under 0.02% to it


def write_labels(path: str | os.PathLike, result: Result) -> None:
    """Saves the labels on the scan's grid, whole or not at all, in place of any file of that name.

    The name ends in `.seg.nrrd` or `.nrrd`, which keep the classes' names and colours, or in `.nii.gz` or `.nii`.
    """
    path, grid = Path(path), result.grid
    if not path.name.lower().endswith((".nrrd", ".nii", ".nii.gz")):
        raise InputError(f"cannot write {path}: labels are saved as .seg.nrrd, .nrrd, .nii.gz or .nii")
    if path.suffix.lower() != ".nrrd" and max(grid.shape) > NIFTI_MAX_SIZE:
        raise InputError(f"cannot write {path}: NIfTI holds up to {NIFTI_MAX_SIZE:,} voxels along an axis. Use .nrrd")
    labels = Computed(grid.shape, result.labels_in, np.dtype(np.uint8))
    with whole_file(path) as temporary:
        write_volume(
            temporary, labels, grid, fields=segment_fields(result.classes, grid.shape), threads=default_threads()
        )


def rounded_bias(result: Result) -> Voxels:
    """The field, without the bits that are far below the noise."""
    bits = _bits_needed(result)
    return Computed(result.grid.shape, lambda region: _rounded(result.bias_in(region), bits))


def rounded_corrected(result: Result) -> Voxels:
    """The scan, corrected by `rounded_bias` so that the two roundings do not add up, with one more bit than that."""
    bias, bits = rounded_bias(result), _bits_needed(result) + 1
    remove = np.subtract if result.settings.bias == "additive" else np.divide

    def compute(region: Region) -> np.ndarray:
        return _rounded(remove(result.scan_in(region), bias[region], dtype=np.float32), bits)

    return Computed(result.grid.shape, compute)


def _bits_needed(result: Result) -> int:
    """More than the least where the noise is small beside the values, as in a scan with a large offset."""
    level = max((abs(each.mean) for each in result.classes if each.voxels), default=0)
    if not (result.noise > 0 and 0 < level < math.inf):
        return _FLOAT_BITS
    return max(_LEAST_BITS, math.floor(math.log2(level) - math.log2(result.noise)) + _NOISE_BITS)


def _rounded(values: np.ndarray, bits: int) -> np.ndarray:
    """To the nearest float32 that has this many bits after its leading one."""
    if (dropped := _FLOAT_BITS - bits) <= 0:
        return values
    pattern = np.asarray(values, np.float32).view(np.uint32) + np.uint32(1 << dropped - 1)
    pattern &= np.uint32(0xFFFFFFFF >> dropped << dropped)
    return pattern.view(np.float32)
