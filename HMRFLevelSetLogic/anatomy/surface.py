"""The local levels between which the engine draws the surface of bone. Lengths are in millimetres."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..voxels.blocks import HALO, Block, split, whole, widened
from ..voxels.grid import Region
from .coarse import Expanded, bounded
from .cortex import local_peak, reach_of, sheet_height, smoothed, surface_level
from .hounsfield import MUSCLE, Hounsfield
from .morphology import blurred, box_maximum

F = np.float32
_SPECK = 40.0  # mm³; a smaller piece cannot be printed
_SPECK_CORE = 10.0  # what the rounding leaves of it. A smaller core breaks off the bone that it hangs on
_PORE, _PORE_SHARE = 1.5, 0.58  # within this distance, a pore has more bone round it than this, and a joint has less
_HOLE = 2.0  # a hole of about this radius, or of a voxel, lies on the crest of its wall once both are blurred so
_WALL_SHARES = (0.1, 0.45)  # of the solid there: a thicker wall would show in the scan, so its holes are real
_WALL_REACH = 1.3  # from that crest to its foot, over the blur
_WALL_HEIGHT = 0.1  # of that crest, over its share; the steps of the voxels in a disc make lower ones
_TRACE, _TRACE_SHARE = 60, 0.2  # in a real defect, the level is a muscle's, or a small share of its rim's peak
_ROUNDING = 0.8  # of the solid, in millimetres or in larger voxels: enough to join voxels that meet at an edge
_THINNEST = 0.3  # the share of the solid at the crest of a wall one voxel thick, after that rounding
_THIN_LEVEL, _THICK_LEVEL = 0.4, 0.64  # of its crest: a wall is kept whole, and a thick bone is left to its cortex
_LEEWAY = 4  # the surface lies where the solid's share is over a half of 1 / this
_PEAK_SMOOTHING = 1.4  # or the surface would ripple with the peak's noise
_FAINTEST_PEAK = 160  # Hounsfield units; the surface of a lower peak would lie in soft tissue


def printable(solid: np.ndarray, smooth: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """The solid without pores and holes in its thin walls, and without what its surface would leave as specks."""
    filled, core = solid.copy(), np.zeros_like(solid)
    margin = max(HALO, int(2.5 * _HOLE / spacing.min()))
    for region, _ in split(whole(solid.shape)):  # which stay in the processor's cache
        if solid[region].any():
            block = Block(region, widened(region, margin, whole(solid.shape)))
            part = solid[block.outer]
            around = blurred(part, _PORE / spacing)
            part = part | (around > _PORE_SHARE) | _holes(part, around, smooth[block.outer], spacing)
            filled[block.core] = part[block.inner]
            core[block.core] = _least_position(_share(part, spacing), spacing)[block.inner] > 0.5
    core = _without_specks(core, _SPECK_CORE, spacing)
    return filled & _without_specks(core | filled & box_maximum(core, (1, 1, 1)), _SPECK, spacing)


def _without_specks(mask: np.ndarray, least: float, spacing: np.ndarray) -> np.ndarray:
    pieces = ndimage.label(mask)[0][mask]
    # A piece in a thin slab is taken to go on beyond it.
    voxel_volume = np.maximum(spacing, np.cbrt(least) / np.array(mask.shape)).prod()
    mask[mask] = (np.bincount(pieces) * voxel_volume >= least)[pieces]
    return mask


def _holes(solid: np.ndarray, around: np.ndarray, smooth: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Where a thin wall would go on, and the scan shows a trace of it. `around` is the blurred solid."""
    scale = np.maximum(_HOLE, spacing)
    share = blurred(around, np.sqrt(scale**2 - _PORE**2) / spacing)
    trace = (smooth > _TRACE) & (smooth > F(_TRACE_SHARE) * local_peak(smooth, spacing))
    holes = trace & ~solid & (share > _WALL_SHARES[0]) & (share < _WALL_SHARES[1])
    places = np.nonzero(holes)
    holes[places] = (
        sheet_height(share, places, reach_of(spacing, tuple(_WALL_REACH * scale))) > _WALL_HEIGHT * share[places]
    )
    return holes


def _share(solid: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    return blurred(solid, _ROUNDING / np.minimum(spacing, 1))


def _least_position(share: np.ndarray, spacing: np.ndarray) -> np.ndarray:
    """Over a half inside marrow and faint walls, whatever their level."""
    crest = np.maximum(box_maximum(share, reach_of(spacing)), F(_THINNEST))
    level = F(_THIN_LEVEL) + F(_THICK_LEVEL - _THIN_LEVEL) * crest
    return F(0.5) + share / crest - level


@dataclass(frozen=True, eq=False)
class BonePosition:
    """`Voxels` that are 0 at the level of soft tissue and 1 at the local peak of bone, so the surface is at a half.

    Dense bone is then not inflated, nor thin bone holed, as they are by one threshold.
    """

    units: Hounsfield
    solid: Expanded
    spacing: np.ndarray
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.units.shape

    def __getitem__(self, region: Region) -> np.ndarray:
        region = bounded(region, self.shape)
        block = Block(region, widened(region, int(1 / self.spacing.min()) + 1, whole(self.shape)))
        solid, smooth = self.solid[block.outer], smoothed(self.units[block.outer], self.spacing)
        peak, around = local_peak(smooth * solid, self.spacing), _PEAK_SMOOTHING / self.spacing
        peak = np.maximum(blurred(peak, around) / (blurred(peak > 0, around) + F(1e-3)), F(_FAINTEST_PEAK))
        position = (smooth - F(MUSCLE)) / (2 * (surface_level(peak) - F(MUSCLE)))
        share = _share(solid, self.spacing)
        least = np.maximum(_least_position(share, self.spacing), 0)
        return np.clip(position, least, np.minimum(_LEEWAY * share, 1))[block.inner]
