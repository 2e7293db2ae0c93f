"""The constants that a scanner, a registration or a crop writes outside the field of view."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..voxels.blocks import Block, scattered, whole, widened
from ..voxels.grid import Region, Voxels, marked
from ..voxels.lattice import spread
from .patches import Patches

_BELOW_ANY_AIR = -1030  # Hounsfield units
_NOISY_AIR, _DARKEST = -1100, 0.02  # all but this share of a CT lies above this, even where its air is noisy
_MARGIN = 0.05  # of the rest's range, which its noise may pass
_STRAY = 0.01  # of the constant's solid patches may lie inside the field of view
_LEAST_SHARE = 0.001  # of the scan; a value that is rarer moves no class
_ABRUPT = 0.8  # of the step, taken at once. A scanner's blur leaves at most about half
_FILLED = 0.6  # of its box, by a field of view: a cylinder fills 0.79, and a ball or a brain 0.52
_RIM = 2  # voxels over which interpolation blends the padding with the scan
_SOME = 3000  # points that are enough to judge a whole sample by


@dataclass(frozen=True)
class Unpadded:
    """The mask of what is not padding."""

    scan: Voxels
    mask: Voxels | None  # the user's
    values: tuple[float, ...]
    low: float  # the range of the rest
    high: float
    dtype: np.dtype = np.dtype(bool)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scan.shape

    @property
    def certain(self) -> bool:
        """Otherwise it may be a background that was masked away, and be wanted as a class."""
        return min(self.values) < _BELOW_ANY_AIR

    def __getitem__(self, region: Region, /) -> np.ndarray:
        block = Block(region, widened(region, _RIM, whole(self.shape)))
        voxels = self.scan[block.outer]
        padded = np.zeros(voxels.shape, bool)
        # In the volume's outermost voxels, padding may be too thin to be solid, or show only in its blend.
        z, y, x = (
            (n > 1) & ((at == 0) | (at == n - 1)) for at, n in zip(np.ogrid[block.outer], self.shape, strict=True)
        )
        for value in self.values:
            same = voxels == value
            if self.low <= value <= self.high:  # a tissue has this value too, but not in solid patches
                same &= spread(~spread(~same, 1), 1) | z | y | x
            padded |= same
        beyond = (
            voxels < self.low
            if min(self.values) < self.low
            else voxels > (self.high if max(self.values) > self.high else np.inf)
        )
        if (beyond & ~padded).any():
            padded |= beyond & spread(padded | z | y | x, _RIM)
        return ~padded[block.inner] if self.mask is None else ~padded[block.inner] & marked(self.mask[region])


def find_padding(patches: Patches, scan: Voxels, mask: Voxels | None) -> Unpadded | None:
    """A constant is padding if it is below any air in a CT, or begins abruptly at the outline of a field of view."""
    voxels, centres = patches.channels[0][:, : patches.even], patches.centres[0]
    repeated = np.count_nonzero(voxels == centres, axis=0)
    values, counts = np.unique(centres[repeated > 2 * len(voxels) // 3], return_counts=True)
    values = values[counts > max(_LEAST_SHARE * len(centres), len(voxels))]
    varied = ~np.isin(centres, values)
    if not len(values) or not varied.any():
        return None
    inside = patches.voxels[np.isfinite(patches.nodes.spacing), : patches.even]
    found = []
    for value in values.tolist():
        own = centres == value
        clear = ~(voxels == value).any(axis=0) & (centres > min(value, _BELOW_ANY_AIR))
        in_air = (
            clear.any()
            and np.quantile(centres[clear].astype(float), _DARKEST) > _NOISY_AIR
            and value < centres[clear].min()
        )
        below_air = value < _BELOW_ANY_AIR and (in_air or not clear.any())
        solid = own & (repeated > len(voxels) // 3)
        if below_air or (_abrupt(voxels[:, ~own], value) and _frames(inside[:, varied], inside[:, solid])):
            found.append(value)
    if not found or not (clear := ~np.isin(voxels, found).any(axis=0)).any():
        return None
    inner = clear & patches.complete[: patches.even]  # at the volume's faces, a blend may show without its padding
    low, high = np.quantile(centres[inner if inner.any() else clear].astype(float), (_LEAST_SHARE, 1 - _LEAST_SHARE))
    margin = (high - low) * _MARGIN
    return Unpadded(scan, mask, tuple(found), low - margin, high + margin)


def _abrupt(patches: np.ndarray, value: float) -> bool:
    """Whether the voxels that touch the constant are as far from it as the next ones in."""
    side, point = np.nonzero((patches == value) & (patches[::-1] != value))
    first, next_in = (
        np.abs(each.astype(float) - value) for each in (patches[len(patches) // 2, point], patches[::-1][side, point])
    )
    levels = np.unique(patches[:, scattered(patches.shape[1], _SOME)])
    finest = np.diff(levels.astype(float)).min(initial=np.inf)  # such a step is only rounding
    return len(point) > 0 and np.median(first / next_in) > _ABRUPT and np.median(first) > finest


def _frames(rest: np.ndarray, constant: np.ndarray) -> bool:
    """Whether the rest is convex and nearly fills its box, with the constant outside. Both are axes × points."""
    from scipy.spatial import ConvexHull, QhullError

    try:
        hull = ConvexHull(rest.T)
    except (QhullError, ValueError):  # the points lie in one plane or line
        return False
    some = constant[:, scattered(constant.shape[1], _SOME)]
    within = (hull.equations[:, :-1] @ some + hull.equations[:, -1:]).max(axis=0) < -_RIM
    return bool(hull.volume > _FILLED * np.prod(np.ptp(rest, axis=1), dtype=float) and within.mean() < _STRAY)
