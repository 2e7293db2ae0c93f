"""Any CT in Hounsfield units, whether it is calibrated, cone-beam, clipped to a window or filled with a constant."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from ..voxels.blocks import Block, whole, widened
from ..voxels.grid import Region, Voxels
from .coarse import Expanded, block_means, bounded, interpolated, life_size, sample_of, sized_blocks
from .cone_beam import levels_of, shading
from .morphology import dilate, erode, face_range, touching

FREE_AIR, MUSCLE = -1000.0, 40.0
GAS = -400.0  # half-way from air to tissue, and so the edge of the body
CONE_BEAM_VOXEL = 0.55  # mm; a cone-beam scanner's voxels are at most 0.5, and a body scanner's slices are thicker
_PADDING = -1250.0  # below any noise on air
_CONE_BEAM_PADDING = -2000.0  # below its far louder noise, and the dark streaks of metal
_STORED_OFFSET = 1024.0  # what a file that has lost its intercept adds
_METAL = 3000.0
_OVER_BONE = 2.8  # where air is 0 and soft tissue 1, which is 1900 Hounsfield units
_SATURATED = 600.0  # what is taken to lie above a window that ends lower: cortical bone
_FLESH = 200  # either side of water, with noise
_LEAST_BONE, _MOST_FLESH = 0.25, 0.05  # of what is not gas, a dry specimen has this much bone, and less even flesh
_AIR_ERROR = 100  # by which a calibrated scanner may misplace air
_DRY_GAIN = 0.5  # cortex lies twice as far above air as above soft tissue
_CELL, _MOST_CELLS = 3.2, 3_000_000  # mm


@dataclass(frozen=True, eq=False)
class Hounsfield:
    """`Voxels` in Hounsfield units. They are NaN where nothing was measured."""

    scan: Voxels
    blocks: np.ndarray  # voxels to a cell of the coarse grid
    air: float = FREE_AIR  # in the scan's own unit
    gain: np.ndarray | None = None  # Hounsfield units to one of the scan's, for each cell; None if calibrated
    fill: tuple[float, Expanded] | None = None  # a constant, and where it stands for no measurement
    floor: float | None = None  # the ends of the window, where they cut off gas or bone
    ceiling: float | None = None
    padding: float = _PADDING
    metal: float | None = None  # the top of a scale of its own, where that cuts off metal
    dry: bool = False  # a bone without flesh
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.scan.shape)

    def __getitem__(self, region: Region) -> np.ndarray:
        region = bounded(region, self.shape)
        stored = self.scan[region]
        with np.errstate(over="ignore"):  # what single precision cannot hold counts as missing
            units = stored.astype(np.float32)
        if self.gain is not None:
            units = (units - np.float32(self.air)) * interpolated(self.gain, self.blocks, region) + np.float32(FREE_AIR)
        missing = (units < self.padding) | (units == np.inf)
        if self.fill is not None:
            missing |= (stored == self.fill[0]) & self.fill[1][region]
        if self.floor is not None:
            units[self._gas(region)] = FREE_AIR
        if self.ceiling is not None:
            units[stored == self.ceiling] = _SATURATED
        if self.metal is not None:
            units[stored == self.metal] = _METAL
        units[missing] = np.nan
        return np.minimum(units, np.float32(_METAL), out=units)

    def _gas(self, region: Region) -> np.ndarray:
        """Noise takes single voxels of fat down to the floor; gas is there with most of its neighbours."""
        block = Block(region, widened(region, 1, whole(self.shape)))
        clipped = self.scan[block.outer] == self.floor
        return (clipped & (ndimage.uniform_filter(clipped.astype(np.float32), 3) > 0.45))[block.inner]


def calibrate(scan: Voxels, spacing: Sequence[float]) -> tuple[Hounsfield, np.ndarray]:
    """The scan in Hounsfield units, and their means on the coarse grid."""
    voxel = life_size(scan.shape, spacing)
    units = Hounsfield(scan, sized_blocks(scan.shape, voxel, _CELL, _MOST_CELLS))
    sample, strides = sample_of(scan, 128)
    values = sample[np.isfinite(sample)]
    if (fill := _fill(sample)) is not None:
        units = replace(units, fill=(fill[0], Expanded(fill[1], strides, units.shape)))
        values = values[values != fill[0]]
    plain = units
    if not values.size:
        return _with_cells(units)
    if _is_dry(sample):
        # Air takes the place of soft tissue, so that the surface lies half-way between it and the bone.
        air, gain = FREE_AIR - (MUSCLE - FREE_AIR) / _DRY_GAIN, np.full((1, 1, 1), _DRY_GAIN, np.float32)
        return _with_cells(
            replace(units, air=air, gain=gain, padding=MUSCLE + _DRY_GAIN * (_PADDING - FREE_AIR), dry=True)
        )
    if is_calibrated(values):
        units = replace(units, floor=_window_end(values, values.min()), ceiling=_window_end(values, values.max()))
    elif is_calibrated(values - _STORED_OFFSET):
        units = replace(units, air=FREE_AIR + _STORED_OFFSET, gain=np.ones((1, 1, 1), np.float32))
    else:
        return _with_cells(_rescaled(plain, sample))
    units, cells = _with_cells(units)
    if voxel.max() < CONE_BEAM_VOXEL and _is_shaded(cells):
        return _with_cells(_rescaled(plain, sample))
    return units, cells


def _with_cells(units: Hounsfield) -> tuple[Hounsfield, np.ndarray]:
    return units, block_means(units, units.blocks, thinned=True)


def _is_shaded(cells: np.ndarray) -> bool:
    """Many cone-beam scanners write something like Hounsfield units, but without the narrow peaks of fat and muscle."""
    low, high = face_range(cells)
    even = cells[(low > GAS) & (high < 400) & (high - low < 150)]
    return bool(np.sum((np.abs(even - MUSCLE) < 30) | (np.abs(even + 100) < 25)) < 0.45 * even.size)


def is_calibrated(values: np.ndarray) -> bool:
    """Whether most of what is neither gas nor bone lies where fat and soft tissue do in Hounsfield units."""
    tissue, solid = values[(values > GAS) & (values < 400)].astype(float), np.count_nonzero(values > GAS)
    if solid > 5 * tissue.size or not tissue.size:
        return False
    # Without gas, what looks like tissue may be air at zero. Soft tissue then heaps up far above it, as bone does not.
    heap, tail = (np.count_nonzero((values > low) & (values < low + 500)) for low in (750, 200))
    if solid > 0.999 * values.size and (heap > 2 * tail or tissue.min() > -10):
        return False
    below, above = np.quantile(tissue[tissue > tissue.min()] if np.ptp(tissue) else tissue, (0.25, 0.75))
    return bool(-150 < below < 100 and -110 < above < 200)


def _is_dry(sample: np.ndarray) -> bool:
    """Whether a scan in Hounsfield units has much bone, no patches of flesh, and nothing even but air and bone."""
    solid, bone = np.sum(sample > GAS), np.sum(sample > _FLESH)
    flesh = erode(np.abs(sample) < _FLESH).sum()
    if bone < _LEAST_BONE * solid or flesh > _MOST_FLESH * solid or (levels := levels_of(without_fill(sample))) is None:
        return False
    return abs((levels.darkest if levels.tissue > _SATURATED else levels.tissue) - FREE_AIR) < _AIR_ERROR


def _window_end(values: np.ndarray, end: float) -> float | None:
    """An end of the range at which values heap up, short of gas and dense bone, in a scan that has noise."""
    heaped = np.mean(values == end) > 5 * np.mean((values != end) & (np.abs(values - end) <= 2)) > 0
    return float(end) if heaped and -900 < end < _SATURATED and np.count_nonzero(values == end) > 20 else None


def _fill(sample: np.ndarray) -> tuple[float, np.ndarray] | None:
    """A constant that reaches in from the edge of a noisy scan, and that is not its air."""
    pairs = [(np.moveaxis(sample, axis, 0)[1:], axis) for axis in range(3) if sample.shape[axis] > 1]
    flat = np.ones(sample.shape, bool)
    for ahead, axis in pairs:
        np.moveaxis(flat, axis, 0)[1:] &= ahead == np.moveaxis(sample, axis, 0)[:-1]
    edge = np.ones(sample.shape, bool)
    edge[tuple(slice(2, -1) if n > 3 else slice(None) for n in sample.shape)] = False
    finite = sample[np.isfinite(sample)].astype(float)
    if not (candidates := sample[flat & edge & (sample > max(finite.min(initial=np.inf), -900))]).size:
        return None
    values, counts = np.unique(candidates, return_counts=True)
    same = sample == (value := values[counts.argmax()])
    if counts.max() < 0.005 * edge.sum() or np.mean(flat[same]) < 0.3 or value == finite.max():
        return None
    if not (others := flat[~same & (sample > finite.min())]).size or others.mean() > 0.3:
        return None
    return float(value), dilate(touching(same, same & flat & edge), 2)


def without_fill(sample: np.ndarray) -> np.ndarray:
    return sample if (fill := _fill(sample)) is None else np.where(sample == fill[0], np.nan, sample)


def _rescaled(units: Hounsfield, sample: np.ndarray) -> Hounsfield:
    """Cone-beam CT has its own scale, and scatter shades it. Air and the local level of soft tissue fix both."""
    if (levels := levels_of(without_fill(sample))) is None:
        return units
    with np.errstate(over="ignore", invalid="ignore"):
        cells = block_means(units.scan, units.blocks, thinned=True)
        if units.fill is not None:
            cells[cells == np.float32(units.fill[0])] = np.nan
        relative = levels.relative(cells)
    gain = (MUSCLE - FREE_AIR) / (levels.tissue - levels.air) / shading(relative)
    top = sample[np.isfinite(sample)].max()
    metal = float(top) if np.sum(sample == top) > 1 and levels.relative(np.array(top, float)) > _OVER_BONE else None
    return replace(units, air=levels.air, gain=gain, padding=_CONE_BEAM_PADDING, metal=metal)
