"""Finds a brain in a scan, by whether the atlas fits. Lengths are in millimetres."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...voxels.grid import Region, Voxels
from ..atlas.fit import fit_atlas, likeness, place_atlas
from ..coarse import life_size, sample_of
from ..intensities import Intensities
from ..sampling import voxel_axes
from .channel import Channel

# Of `likeness`. Heads reach 0.35 to 0.6, or 0.25 with a large tumour or hydrocephalus; other things stay under 0.1.
_FITS, _FITS_WELL = 0.2, 0.35
_ENLARGEMENTS = (1.0, 1.3)  # a young child's head is found only as if it were larger
_CLEARLY = 0.1  # the gain in likeness that is evidence for that
_WHOLE_BRAIN = (500, 2600)  # millilitres


def looks_like_brain(scan: Voxels, spacing: Sequence[float]) -> bool:
    """Whether a 3D scan is an MRI of a head or a stripped brain, of any contrast and in any orientation."""
    voxels = voxel_axes(scan.shape, life_size(scan.shape, spacing))
    placed = place_atlas(scan, voxels, Intensities.of_scan(scan).scaled)
    if placed is None or (found := likeness(*placed)) <= _FITS:
        return False
    # Nested shells match the atlas as well upside down.
    image, warp = placed
    return found > 2 * likeness(image, replace(warp, matrix=np.diag([-1, -1, 1]) @ warp.matrix))


def find_brain(scan: Voxels, spacing: Sequence[float], mask: Voxels | None) -> tuple[Channel | None, bool]:
    """The scan with the best fit of the atlas, or None if no head can be in it; and whether that fit can be trusted.

    A mask as large as a brain stands for stripping. A smaller one is only a part, and the whole scan is fitted.
    """
    step, seen = life_size(scan.shape, spacing), scan
    if mask is not None:
        marked, strides = sample_of(mask, 64)
        if _WHOLE_BRAIN[0] < np.count_nonzero(np.nan_to_num(marked)) * np.prod(step * strides) / 1000 < _WHOLE_BRAIN[1]:
            seen = _Stripped(scan, mask)
    intensities, best, most = Intensities.of_scan(seen), None, -1.0
    for enlargement in _ENLARGEMENTS:
        voxels = voxel_axes(scan.shape, step * enlargement)
        if (placed := place_atlas(seen, voxels, intensities.scaled)) is None:
            break
        fit = fit_atlas(seen, voxels, intensities.scaled, placed[1])
        if (found := likeness(fit.image.thinned(4, fit.warp.centre), fit.warp)) > most + _CLEARLY:
            best, most = Channel(scan, voxels, intensities, fit, fit.shading, fit.flat, enlargement), found
        if most > _FITS_WELL:
            break
    return best, most > _FITS


@dataclass(frozen=True, eq=False)
class _Stripped:
    """`Voxels` that are NaN outside the mask."""

    scan: Voxels
    mask: Voxels

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scan.shape

    @property
    def dtype(self) -> np.dtype:
        return np.result_type(self.scan.dtype, np.float32)

    def __getitem__(self, region: Region, /) -> np.ndarray:
        return np.where(np.abs(self.mask[region]) > 0, self.scan[region].astype(self.dtype), np.nan)
