"""Guesses the kind of scan from a small sample of it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..voxels.blocks import extent
from ..voxels.grid import Voxels
from .brain.finding import looks_like_brain
from .coarse import box_of, life_size, sample_of
from .hounsfield import CONE_BEAM_VOXEL, air_and_tissue
from .intensities import Intensities
from .morphology import dilate, erode, large_parts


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
    if looks_hounsfield(sample.ravel()[::3]):
        # Many cone-beam scanners write something like Hounsfield units.
        return "ct-bone" if solid and cubic and max(spacing) < CONE_BEAM_VOXEL and _bone_in_flesh(sample) else "ct-body"
    if not solid:
        return "general"
    if np.allclose(voxel, spacing) and voxel.min() <= 1 and _bone_in_flesh(sample):
        return "ct-bone"
    if looks_like_brain(array, spacing):
        return "brain"
    scaled = Intensities.of(sample[::2, ::2, ::2]).scaled(sample)
    return "industrial-ct" if cubic and _is_part_in_air(scaled) else "general"


def _bone_in_flesh(sample: np.ndarray) -> bool:
    """Whether, on some scale, most of the object is one even tissue, which covers a far denser one of many levels.

    In MRI the bright tissue is fat, at the surface. A part's second material has one level, or that of metal.
    """
    values = ndimage.uniform_filter(np.nan_to_num(sample.astype(float), posinf=0, neginf=0).clip(-1e30, 1e30), 2)
    if (levels := air_and_tissue(values[::2, ::2, ::2])) is None:
        return False
    relative = (values - levels[0]) / (levels[1] - levels[0])
    body, flesh, bone = relative > 0.5, np.abs(relative - 1) < 0.2, relative > 1.35
    inner = erode(body, 2, one := np.ones(3))
    if not 0.015 * inner.sum() < np.sum(bone & inner) < 0.5 * inner.sum():
        return False
    low, high = np.quantile(relative[bone & inner], (0.25, 0.9))
    around = dilate(body, 4, one) & ~dilate(body, 2, one)
    # A part with inserts lies whole in the scan. A patient goes on beyond it, or is a head with a skull nearly as wide.
    cut = max(body.take(end, axis).mean() for axis in range(3) for end in (1, -2)) > 0.1
    skull, head = (max(extent(box_of(each))) for each in (large_parts(bone), body))
    return bool(
        (cut or skull > 0.7 * head)
        and np.mean(relative[inner] > 0.8) > 0.96
        and np.mean(flesh[inner]) > 0.45
        and np.mean(bone[body & ~erode(body, 1, one)]) < 0.05
        and low < 1.7
        and high > 1.85
        and high - low > 0.3
        and np.sum(values[around] == values.min()) <= 0.9 * around.sum()  # a stripped brain has no air around it
    )


def _is_part_in_air(scaled: np.ndarray) -> bool:
    """Air on most sides, around thin walls or a few even materials."""
    smooth = ndimage.uniform_filter(scaled, 2)
    faces = np.concatenate([smooth.take((0, -1), axis).ravel() for axis in range(3)])
    air, top = np.median(faces), np.quantile(smooth[::2, ::2, ::2], 0.995)
    material = smooth > air + 0.25 * (top - air)
    if not material.any() or np.mean(np.abs(faces - air) < 0.15 * (top - air)) < 0.7:
        return False
    inner = smooth[erode(material, 2, np.ones(3))]
    if inner.size < 0.15 * material.sum():
        return True
    counts = np.histogram(inner, 16, (air, air + 1.2 * (top - air)))[0]
    return bool(np.sort(counts)[-4:].sum() > 0.75 * inner.size)
