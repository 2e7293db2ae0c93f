"""The first look at a scan: its usable voxels, padding and impulses, its working range, its sample and its edges."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..voxels.blocks import Runner, bounds, extent, split, whole
from ..voxels.grid import Region, marked
from .edges import Edges, find_edges
from .impulses import despiked
from .landmark import find_landmark
from .nodes import Nodes
from .noise import rough_noise
from .padding import find_padding
from .patches import Patches, even_patches, with_tails
from .sample import Sample
from .scan import Scan

Range = tuple[float, float]
_OUTLYING = 0.02  # the share at each end of the intensities that may lie anywhere
_STRAY = 2000  # of the rest, one value in this many at each end is left out too
_SPARSEST = 4  # times as many cells as points, in a mask that fills little of its box
_FEWEST_POINTS, _MOST_CELLS = 1000, 2_000_000  # so many cells take about 200 MB while they are sampled
_SCALING = (0.5, 10)  # of a further channel, to give it the first one's noise
_LEAST_NOISE = 0.01  # of the range, for that purpose


@dataclass(frozen=True)
class Survey:
    scan: Scan  # without padding and impulses, and with its working range
    box: Region  # round the usable voxels
    sample: Sample
    edges: Edges


def survey(scan: Scan, runner: Runner, most: int, fixed_range: Range | None = None, padded: bool = True) -> Survey:
    """Samples about `most` voxels. `padded` looks for padding.

    The first channel's range becomes 0 to 1. The others are scaled to the same noise, as far as is sensible.
    """
    box, patches = _evenly(scan, runner, most)
    if padded and (unpadded := find_padding(patches, scan.channels[0], scan.mask)):
        box, patches = _evenly(scan := replace(scan, mask=unpadded), runner, most)
    patches = with_tails(patches, scan, box, runner)
    channels = tuple(despiked(each, patches, channel) for channel, each in enumerate(scan.channels))
    if any(new is not old for new, old in zip(channels, scan.channels, strict=True)):
        box, patches = _evenly(scan := replace(scan, channels=channels), runner, most)
        patches = with_tails(patches, scan, box, runner)
    if not any(each.min() < each.max() for each in patches.channels):
        raise InputError("the image is constant: every usable voxel has the same value")
    ranges = list(map(_working_range, patches.centres, patches.channels))
    ranges[0] = fixed_range or ranges[0]
    scale = tuple(high - low or abs(high) or 1.0 for low, high in ranges)
    sample = Sample.of(patches, scan := replace(scan, shift=tuple(low for low, _ in ranges), scale=scale))
    if len(ranges) > 1:
        noise = np.maximum(rough_noise(sample), _LEAST_NOISE)
        scaling = np.clip(noise / noise[0], *_SCALING) / (scan.channel_weights or 1)
        scan = replace(scan, scale=tuple((scale * scaling).tolist()))
        sample = Sample.of(patches, scan)
    return Survey(scan, box, sample, find_edges(scan, box, sample, runner))


def _evenly(scan: Scan, runner: Runner, most: int) -> tuple[Region, Patches]:
    box, usable = whole(scan.grid.shape), math.prod(scan.grid.shape)
    if scan.mask is not None or any(channel.dtype.kind == "f" for channel in scan.channels):
        box, usable = _usable_box(scan, runner)
    landmark = find_landmark(scan, box, runner)
    cells = most * min(math.prod(extent(box)) / usable, _SPARSEST)
    nodes = Nodes.spread(box, scan.spacing, cells, landmark.ranks.ravel().tolist())
    patches = even_patches(scan, box, nodes, landmark, runner)
    if not patches or patches.even < min(usable, _FEWEST_POINTS, most // _SPARSEST):  # a thin mask in a large box
        patches = even_patches(scan, box, Nodes.spread(box, scan.spacing, _MOST_CELLS), landmark, runner)
    if not patches:
        raise InputError("the usable voxels are too few and too scattered to sample; check the mask, or crop the scan")
    return box, patches


def _usable_box(scan: Scan, runner: Runner) -> tuple[Region, int]:
    """The box round the usable voxels, and their number."""
    regions = [block.core for block in split(whole(scan.grid.shape))]
    if found := [each for each in runner.map(_usable_in, [(scan, region) for region in regions]) if each]:
        boxes, counts = zip(*found, strict=True)
        axes = zip(*boxes, strict=True)
        return tuple(slice(min(p.start for p in parts), max(p.stop for p in parts)) for parts in axes), sum(counts)
    if scan.mask is not None and not any(marked(scan.mask[region]).any() for region in regions):
        raise InputError("the mask is empty: no voxel of it is set")
    raise InputError("no voxel can be segmented: all are NaN or infinite")


def _usable_in(scan: Scan, region: Region) -> tuple[Region, int] | None:
    usable = scan.read_raw(region)[1]
    if (box := bounds(usable)) is None:
        return None
    moved = tuple(slice(by.start + at.start, by.start + at.stop) for by, at in zip(region, box, strict=True))
    return moved, int(np.count_nonzero(usable))


def _working_range(centres: np.ndarray, patches: np.ndarray) -> Range:
    """The range of the bulk: what lies further from the central values than they span is left out."""
    values = np.sort(centres.astype(float))
    low, high = values[[int(_OUTLYING * len(values)), -1 - int(_OUTLYING * len(values))]]
    if high == low:
        return float(patches.min()), float(patches.max())
    values = values[slice(*np.searchsorted(values, (2 * low - high, 2 * high - low)))]
    return float(values[len(values) // _STRAY]), float(values[-1 - len(values) // _STRAY])
