"""Impulse noise: single voxels that no scanner's blur could have left."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..voxels.blocks import Block, whole, widened
from ..voxels.grid import Region, Voxels
from .patches import Patches, patch_offsets

_WIDTHS = 2  # an impulse lies further from its neighbours than this many times their own range
# And than this many typical ranges, by the number of axes, which Gaussian noise all but never reaches.
_TYPICAL_WIDTHS = {2: 11, 3: 3}
_LEAST_SHARE = 0.0001  # of the voxels. Fewer are more likely pores or beads, and do no harm
_TRACE = 0.02  # a real point raises its face neighbours by more than this share of its height


@dataclass(frozen=True)
class Despiked:
    """A volume whose impulses take the value of their neighbours."""

    scan: Voxels
    least: float  # height of an impulse

    @property
    def shape(self) -> tuple[int, ...]:
        return self.scan.shape

    @property
    def dtype(self) -> np.dtype:
        return self.scan.dtype

    def __getitem__(self, region: Region, /) -> np.ndarray:
        block = Block(region, widened(region, 2, whole(self.shape)))
        values = self.scan[block.outer]
        for _ in range(2):  # the second pass takes those that had others for neighbours
            framed = np.pad(values, 1, "reflect")
            shifts = [np.roll((side, 1, 1), axis) for axis in range(3) if self.shape[axis] > 1 for side in (0, 2)]
            faces = [framed[tuple(slice(i, i + n) for i, n in zip(at, values.shape, strict=True))] for at in shifts]
            low, high = _inner_range(faces)
            values = np.where(_excess(values, low, high) > self.least, np.clip(values, low, high), values)
        return values[block.inner]


def despiked(scan: Voxels, patches: Patches, channel: int) -> Voxels:
    """The channel itself, unless impulses are common in it."""
    voxels, weights = patches.channels[channel][:, patches.complete], patches.weights[patches.complete]
    steps = np.abs(patch_offsets(patches.nodes.spacing)).sum(axis=1)
    if steps.max() < 2 or not voxels.size:
        return scan
    centres, (low, high) = voxels[len(voxels) // 2], _inner_range(list(voxels[steps == 1]))
    least = _TYPICAL_WIDTHS[steps.max()] * float(np.median(high.astype(float) - low))
    spikes = voxels[:, (chosen := _excess(centres, low, high) > least)].astype(float)
    if weights[chosen].sum() <= _LEAST_SHARE * weights.sum() or spikes.shape[1] < len(voxels):
        return scan
    centre, near, far = (np.median(spikes[ring], axis=0) for ring in (steps == 0, steps == 1, steps > 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        return Despiked(scan, least) if np.median((near - far) / (centre - far)) < _TRACE else scan


def _inner_range(faces: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The second lowest and the second highest. A wire or a sheet has two neighbours like itself, and so stays."""
    lowest, highest = np.minimum(*faces[:2]), np.maximum(*faces[:2])
    low, high = highest, lowest
    for face in faces[2:]:
        low, high = np.minimum(low, np.maximum(lowest, face)), np.maximum(high, np.minimum(highest, face))
        lowest, highest = np.minimum(lowest, face), np.maximum(highest, face)
    return low, high


def _excess(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    kind = np.result_type(values.dtype, np.float32)
    values, low, high = (each.astype(kind) for each in (values, low, high))
    with np.errstate(over="ignore", invalid="ignore"):
        return np.maximum(low - values, values - high) - _WIDTHS * (high - low)
