"""The first look at a scan: where its usable voxels are, its padding, its working range and its sample."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..errors import InputError
from ..voxels.blocks import Block, Runner, extent, split, whole, widened
from ..voxels.grid import Region
from ..voxels.lattice import Lattice
from .noise import rough_noise
from .padding import find_padding
from .sample import Nodes, Patches, Sample, read_patches
from .scan import Scan, marked

_SLAB_VOXELS = 4_000_000
Range = tuple[float, float]


@dataclass(frozen=True)
class Survey:
    scan: Scan  # with its padding and working range
    box: Region  # round the usable voxels
    sample: Sample
    patches: Patches
    focused: bool = False  # the sample covers a small object, not the whole box

    @classmethod
    def of(cls, scan: Scan, box: Region, patches: Patches, ranges: Sequence[Range]) -> Survey:
        """The first channel's range becomes 0 to 1. The others are scaled to the same noise, as far as is sensible."""
        scale = tuple(high - low or abs(high) or 1.0 for low, high in ranges)
        scan = replace(scan, shift=tuple(low for low, _ in ranges), scale=scale)
        sample = patches.summarised(scan)
        if len(ranges) > 1:
            noise = np.maximum(rough_noise(sample), 0.01)
            scan = replace(scan, scale=tuple((scale * np.clip(noise / noise[0], 0.5, 10)).tolist()))
            sample = patches.summarised(scan)
        return cls(scan, box, sample, patches)

    @cached_property
    def noise(self) -> float:
        return float(rough_noise(self.sample).mean())

    @property
    def featureless(self) -> bool:
        """Nearly all of the sample is one level and its noise."""
        low, high = np.quantile(self.sample.mean[:, :: len(self.sample) // 20_000 + 1], (0.02, 0.98), axis=1)
        return bool(np.all(high - low <= 2.5 * self.noise))

    def with_outliers(self) -> Survey | None:
        """The survey with a range that takes in solid objects far outside the present one, if there are any."""
        far = np.flatnonzero(np.any(np.abs(self.sample.centre - 0.5) > 1, axis=0))
        ranges, widened_any = [], False
        for patches, low, span in zip(self.patches.channels, self.scan.shift, self.scan.scale, strict=True):
            medians = np.median(patches[:, far].astype(float), axis=0) if len(far) else np.zeros(0)
            below, above = medians[medians < low - span / 2], medians[medians > low + 1.5 * span]
            ranges.append((_reach(below, 0.1, low), _reach(above, 0.9, low + span)))
            widened_any |= len(below) + len(above) > 0
        return Survey.of(self.scan, self.box, self.patches, ranges) if widened_any else None

    def on_small_object(self, runner: Runner, most: int) -> Survey | None:
        """Searches an otherwise empty volume, and samples the surroundings of what stands out."""
        level = np.median(self.sample.mean, axis=1)[:, None]
        limit = max(12 * float(np.median(np.abs(self.sample.mean - level))), 1e-9)
        tasks = [(self.scan, block, level, limit) for block in split(self.box)]
        found = [each for each in runner.map(_standing_out, tasks) if each]
        if not found:
            return None
        region = _joined([box for box, _ in found])
        if sum(count for _, count in found) < 0.002 * math.prod(extent(region)):
            region = max(found, key=lambda each: each[1])[0]
        region = widened(region, 4 + min(extent(region)) // 4, self.box)
        patches = read_patches(self.scan, Nodes.spread(region, self.scan.spacing, most))
        if not len(patches.complete):
            return None
        ranges = [_working_range(centres, tail=min(0.001, 10 / len(centres))) for centres in patches.centres]
        return replace(Survey.of(self.scan, self.box, patches, ranges), focused=region != self.box)


def survey(scan: Scan, runner: Runner, most: int, fixed_range: Range | None = None) -> Survey:
    """Samples at most about `most` usable nodes."""
    box, usable = whole(scan.grid.shape), math.prod(scan.grid.shape)
    if scan.mask is not None or any(channel.dtype.kind == "f" for channel in scan.channels):
        box, usable = _usable_box(scan, runner)
    patches = _read_enough(scan, box, usable, most)
    if (padding := find_padding(patches)) is not None:
        scan = replace(scan, padding=padding)
        patches = patches.kept(patches.centres[0] != padding, padding)
    ranges = [_working_range(centres) for centres in patches.centres]
    return Survey.of(scan, box, patches, [fixed_range or ranges[0], *ranges[1:]])


def _read_enough(scan: Scan, box: Region, usable: int, most: int) -> Patches:
    volume = math.prod(extent(box))
    patches = read_patches(scan, Nodes.spread(box, scan.spacing, most * min(volume / usable, 4)))
    if len(patches.complete) < min(usable, 1000):  # a thin mask can lie between the nodes
        patches = read_patches(scan, Nodes.spread(box, scan.spacing, 20_000_000))
    if not len(patches.complete):
        raise InputError("the usable voxels are too few and too scattered to sample; check the mask, or crop the scan")
    return patches


def _usable_box(scan: Scan, runner: Runner) -> tuple[Region, int]:
    depth, *plane = scan.grid.shape
    thickness = max(1, _SLAB_VOXELS // math.prod(plane))
    slabs = [(slice(z, min(z + thickness, depth)), *whole(plane)) for z in range(0, depth, thickness)]
    if found := [each for each in runner.map(_usable_in, [(scan, slab) for slab in slabs]) if each]:
        return _joined([box for box, _ in found]), sum(count for _, count in found)
    if scan.mask is not None and not any(marked(scan.mask[slab]).any() for slab in slabs):
        raise InputError("the mask is empty: no voxel of it is set")
    raise InputError("no voxel can be segmented: all are NaN or infinite")


def _usable_in(scan: Scan, region: Region) -> tuple[Region, int] | None:
    return _bounds(scan.read_raw(region)[1], region)


def _standing_out(scan: Scan, block: Block, level: np.ndarray, limit: float) -> tuple[Region, int] | None:
    values, usable = scan.read(block.outer)
    lattice = Lattice(usable, scan.spacing)
    smooth = lattice.blur(lattice.flatten(values) - level, [2 / 3] * len(lattice.axes), stride=2 / 3)
    return _bounds(lattice.unflatten((np.abs(smooth).max(axis=0) > limit) & lattice.usable)[block.inner], block.core)


def _bounds(chosen: np.ndarray, region: Region) -> tuple[Region, int] | None:
    """The box round the chosen voxels of a region, and their number."""
    if not (count := int(np.count_nonzero(chosen))):
        return None
    plane = np.asarray(chosen.any(axis=0))
    spans = map(np.flatnonzero, (chosen.any(axis=(1, 2)), plane.any(axis=1), plane.any(axis=0)))
    return tuple(
        slice(p.start + int(s[0]), p.start + int(s[-1]) + 1) for p, s in zip(region, spans, strict=True)
    ), count


def _joined(boxes: list[Region]) -> Region:
    return tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in zip(*boxes, strict=True))


def _reach(values: np.ndarray, quantile: float, otherwise: float) -> float:
    return float(np.quantile(values, quantile)) if len(values) else otherwise


def _working_range(centres: np.ndarray, tail: float = 0.02) -> Range:
    """The range of the bulk: what lies further from the central values than they span is left out."""
    values = np.sort(centres.astype(float))
    low, high = values[[int(tail * len(values)), -1 - int(tail * len(values))]]
    if high > low:
        values = values[slice(*np.searchsorted(values, (2 * low - high, 2 * high - low)))]
    low, high = values[[len(values) // 2000, -1 - len(values) // 2000]]
    return float(low), float(high)
