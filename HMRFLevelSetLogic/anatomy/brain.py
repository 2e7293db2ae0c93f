"""Finds the brain in an MRI of the head, without an atlas. Lengths are in millimetres."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..grid import EVERYWHERE, Voxels
from .coarse import Expanded, block_means, block_sizes, life_size, sample_of
from .head import find_core, find_middle, find_outline, has_skull, within_skull
from .intensities import Intensities
from .levels import Levels, fit_levels
from .morphology import close, dilate, erode, fill_slices, grow, large_parts
from .plausibility import doubt_about


class Brain(NamedTuple):
    mask: np.ndarray  # grey and white matter with the CSF around them
    stripped: bool  # the scan held nothing else
    doubt: str  # empty, or why the mask is implausible


def find_brain(scan: Voxels, spacing: Sequence[float], contrast: str) -> Brain:
    """The brain in a whole head or a stripped scan, in any orientation. `contrast` is "t1" or "t2".

    Where nothing like a brain is found, the mask is the whole subject and `doubt` says so.
    """
    voxel = life_size(scan.shape, spacing)
    intensities = Intensities.of(sample_of(scan, 64)[0])
    fine_blocks = block_sizes(voxel, 1)
    fine, fine_step = block_means(scan, fine_blocks, intensities.scaled), voxel * fine_blocks
    blocks = block_sizes(fine_step, 2)
    image, step = block_means(fine, blocks), fine_step * blocks

    def nothing_found() -> Brain:
        return Brain(np.isfinite(scan[EVERYWHERE]), False, "no brain was found, so the whole scan was segmented")

    middle = find_middle(image, step)
    if not middle.any():
        return nothing_found()
    levels = fit_levels(image, middle, contrast)
    outline = find_outline(image / levels.gain, step)
    skull = has_skull(image / levels.gain, levels, outline, step)
    if not skull and np.count_nonzero(image[~dilate(outline, 8, step)]) < 0.05 * outline.sum():
        mask = intensities.present(scan[EVERYWHERE])
        if not mask.all():
            if intensities.background == intensities.dark:  # the darkest CSF has the background's value
                mask |= Expanded(erode(outline, 6, step), blocks * fine_blocks, scan.shape)[EVERYWHERE]
            return Brain(mask, True, doubt_about(image / levels.gain, outline, step, contrast))

    for _ in range(2):  # the second time, with shading measured on the whole brain
        flat = image / levels.gain
        allowed = within_skull(flat, levels, middle, outline, step) if skull else outline
        core = find_core(flat, levels, allowed, step)
        if not core.any():
            return nothing_found()
        levels = fit_levels(image, close(core, 6, step), contrast)

    envelope = fill_slices(close(core, 12, step))
    box = ndimage.find_objects(dilate(core, 8, step).view(np.uint8))[0]
    box = tuple(slice(part.start * n, part.stop * n) for part, n in zip(box, blocks, strict=True))
    gain, core, deep = (
        Expanded(each, blocks, fine.shape)[box] for each in (levels.gain, core, erode(envelope, 6, step))
    )
    mask = np.zeros(fine.shape, bool)
    mask[box] = _fine_mask(fine[box] / gain, levels, core, deep, fine_step)
    if fine_blocks.max() > 1:
        mask = Expanded(mask, fine_blocks, scan.shape)[EVERYWHERE]
    return Brain(mask, False, doubt_about(image / levels.gain, envelope, step, contrast))


def _fine_mask(flat: np.ndarray, levels: Levels, core: np.ndarray, deep: np.ndarray, step: np.ndarray) -> np.ndarray:
    """The cortex's edge near `core`, and a margin of CSF. All of `deep` stays, lesions included."""
    flat = ndimage.gaussian_filter(flat, 0.5 / step, truncate=2.5)
    tissue = levels.is_tissue(flat) & dilate(core, 5, step)
    if levels.csf_is_dark:
        fluid = flat <= levels.lowest
        solid = tissue & (flat > 0.8 * levels.grey)
    else:
        # Between bright CSF and dark bone, mixed voxels look like brain.
        fluid = flat >= levels.highest
        bone = (flat <= levels.lowest) & ~deep
        tissue &= ~(dilate(bone, 2, step) & ((flat < 0.85 * levels.grey) | dilate(fluid, 1.5, step)))
        solid = tissue
    inner = large_parts(erode(solid, 1.5, step) | (deep & core), 0.01)
    reach = np.minimum(step, 1.5)  # a thick slice's neighbour holds some cortex too
    matter = grow(dilate(inner, 2.3, reach) & tissue, tissue, 1, step)
    sulci = close(matter, 6, step)
    mask = matter | deep | erode(sulci, 2, step) | (dilate(sulci, max(1.5, step.min()), step) & fluid)
    if levels.csf_is_dark:
        mask = close(mask, 1.5, step)
    return large_parts(mask, 0.01)
