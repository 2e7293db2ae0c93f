"""Guesses the kind of scan from a small sample of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..voxels.blocks import extent, whole
from ..voxels.grid import Voxels
from .brain.finding import looks_like_brain
from .coarse import block_means, box_of, interpolated, life_size, sample_of
from .cone_beam import levels_of, shading
from .hounsfield import CONE_BEAM_VOXEL, GAS, without_fill
from .intensities import Intensities
from .morphology import dilate, erode, large_parts

_BONE = 1.35  # where air is 0 and soft tissue 1
_PATCHES = 0.01  # of a scan; noise puts far fewer voxels in one tissue's range with all their neighbours
_CUT = 0.1  # of a face of the scan, filled by what goes on beyond it


def looks_hounsfield(values: np.ndarray) -> bool:
    """Whether a sample of intensities is a CT of a body: a peak around water, with gas or fat where each belongs."""
    values = np.asarray(values, np.float64).ravel()
    values = values[np.isfinite(values) & (values > -1100)]  # anything lower is padding

    def density(low: float, high: float) -> float:
        return np.count_nonzero((values >= low) & (values < high)) / (high - low)

    tissue, valley = density(-150, 100), density(-600, -250)
    if 250 * tissue < 0.01 * values.size or tissue <= 2 * max(valley, density(250, 600)):
        return False
    gas = density(-1050, -750)
    if gas > 1.5 * valley and 300 * gas > 0.002 * values.size:
        return True
    # A crop without gas: fat and soft tissue lie either side of a dip.
    return min(density(-120, -80), density(20, 80)) > max(density(-50, -20), 2 * density(-250, -170), 0.05 * tissue)


def suggest_preset(array: Voxels, spacing: Sequence[float]) -> str:
    """The name of the preset that most likely suits a 2D or 3D scan; `general` when in doubt."""
    sample, _ = sample_of(array, 96)
    solid, voxel = sample.ndim == 3 and min(sample.shape) >= 8, life_size(array.shape, spacing)
    cubic = voxel.max() < 1.5 * voxel.min()
    life_sized = solid and np.allclose(voxel, spacing)
    fine = life_sized and cubic and voxel.max() < CONE_BEAM_VOXEL
    if looks_hounsfield(sample.ravel()[::3]) or _is_crop_of_a_body(sample):
        # Many cone-beam scanners write something like Hounsfield units.
        return "ct-bone" if fine and (_bone_in_flesh(sample) or _is_part_of_a_face(sample)) else "ct-body"
    if not solid:
        return "general"
    if life_sized and voxel.min() <= 1 and _bone_in_flesh(sample):
        return "ct-bone"
    if looks_like_brain(array, spacing):
        return "brain"
    if fine and _is_part_of_a_face(sample):
        return "ct-bone"
    scaled = Intensities.of(sample[::2, ::2, ::2]).scaled(sample)
    return "industrial-ct" if cubic and _is_part_in_air(scaled) else "general"


def _is_crop_of_a_body(sample: np.ndarray) -> bool:
    """Whether a scan without gas has patches at the levels of fat and of muscle, and little that is denser.

    Where fatty muscle fills the dip between the two, the histogram is that of noisy air at zero, which has no patches.
    """
    fat, muscle = (
        erode((sample > low) & (sample < high), 1, np.ones(sample.ndim)).mean()
        for low, high in ((-200, -30), (-30, 130))
    )
    spongy, dense = np.mean((sample > 250) & (sample < 600)), np.mean(sample >= 600)
    return bool(min(fat, muscle) > _PATCHES and spongy > dense and np.mean(sample < GAS) < _PATCHES)


def _bone_in_flesh(sample: np.ndarray) -> bool:
    """Whether, on some scale, most of the object is one even tissue, which covers a far denser one of many levels.

    In MRI the bright tissue is fat, at the surface. A part's second material has one level, or that of metal.
    """
    values = ndimage.uniform_filter(np.nan_to_num(sample.astype(float), posinf=0, neginf=0).clip(-1e30, 1e30), 2)
    if (levels := levels_of(sample)) is None or not levels.has_air:  # muscle in MRI is nearly as dark as air
        return False
    relative = levels.relative(values)
    body, flesh, bone = relative > 0.5, np.abs(relative - 1) < 0.2, relative > _BONE
    inner = erode(body, 2)
    if not 0.015 * inner.sum() < np.sum(bone & inner) < 0.5 * inner.sum():
        return False
    low, high = np.quantile(relative[bone & inner], (0.25, 0.9))
    skin, around = body & ~erode(body), dilate(body, 4) & ~dilate(body, 2)
    # A part with inserts lies whole in the scan. A patient goes on beyond it, or is a head with a skull nearly as wide.
    skull, head = (max(extent(box_of(each))) for each in (large_parts(bone), body))
    return bool(
        (_is_cut(body) or skull > 0.7 * head)
        and np.mean(relative[inner] > 0.8) > 0.96
        and np.mean(flesh[inner]) > 0.45
        and np.sum(bone & skin) < 0.05 * skin.sum()
        and low < 1.7
        and high > 1.85
        and high - low > 0.3
        and np.sum(values[around] == values.min()) <= 0.9 * around.sum()  # a stripped brain has no air around it
    )


def _is_part_of_a_face(sample: np.ndarray) -> bool:
    """Whether the scan, less its shading, cuts through even flesh that holds much bone of many levels.

    A small field of view cuts bone too, and is strongly shaded. So this asks less than `_bone_in_flesh`, and suits only
    voxels that MRI seldom has. It needs some air, since bone in flesh alone looks like a part in air.
    """
    sample = without_fill(sample)
    if (levels := levels_of(sample)) is None or not levels.has_air or levels.relative(np.array(levels.cortex)) < _BONE:
        return False
    relative, cells = ndimage.uniform_filter(levels.relative(sample.astype(float)).clip(0), 2), np.full(3, 3)
    relative /= interpolated(shading(block_means(relative, cells, thinned=True)), cells, whole(sample.shape))
    inner, bone = erode(relative > 0.5, 2), relative > _BONE
    if not 0.03 * inner.sum() < np.sum(bone & inner) < 0.5 * inner.sum():
        return False
    low, high = np.quantile(relative[bone & inner], (0.25, 0.9))
    flesh = inner & ~dilate(bone)
    even = np.sum(np.abs(relative[flesh] - 1) < 0.1) > 2 / 3 * flesh.sum()
    return bool(_is_cut(inner) and even and low < 1.7 and high - low > 0.3)


def _is_cut(body: np.ndarray) -> bool:
    return bool(max(body.take(end, axis).mean() for axis in range(3) for end in (1, -2)) > _CUT)


def _is_part_in_air(scaled: np.ndarray) -> bool:
    """Air on most sides, around thin walls or a few even materials."""
    smooth = ndimage.uniform_filter(scaled, 2)
    faces = np.concatenate([smooth.take((0, -1), axis).ravel() for axis in range(3)])
    air, top = np.median(faces), np.quantile(smooth[::2, ::2, ::2], 0.995)
    material = smooth > air + 0.25 * (top - air)
    if not material.any() or np.mean(np.abs(faces - air) < 0.15 * (top - air)) < 0.7:
        return False
    inner = smooth[erode(material, 2)]
    if inner.size < 0.15 * material.sum():
        return True
    counts = np.histogram(inner, 16, (air, air + 1.2 * (top - air)))[0]
    return bool(np.sort(counts)[-4:].sum() > 0.75 * inner.size)
