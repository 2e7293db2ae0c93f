"""Finds the brain in an MRI of the head, without an atlas. Lengths are in millimetres."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..result import Flag, Result
from ..settings import Settings
from ..voxels.grid import EVERYWHERE, Voxels
from .coarse import Expanded, block_means, block_sizes, life_size, sample_of
from .head import find_head
from .identity import BOTH_SIDES, STRUCTURE, Identity, terminology
from .intensities import Intensities
from .levels import Levels
from .morphology import close, dilate, erode, grow, large_parts
from .plausibility import apparent_contrast
from .record import Anatomy, Guidance, Subject

_TISSUES = (
    Identity("CSF", (0.33, 0.74, 1.0), terminology(STRUCTURE, "SCT^65216001^Cerebrospinal Fluid", BOTH_SIDES)),
    Identity("grey matter", (0.78, 0.55, 0.45), terminology(STRUCTURE, "SCT^389081007^Gray Matter")),
    Identity("white matter", (0.98, 0.98, 0.82), terminology(STRUCTURE, "SCT^389080008^White Matter")),
)
_BRAIN_SHARES = ((0.02, 0.42), (0.28, 0.68), (0.17, 0.58))  # CSF, grey and white, from infancy's end to old age
# Where in a brain's histogram each tissue's mean can lie, darkest first. CSF is mostly too thin to be pure anywhere,
# and unbounded, its class settles on mixed voxels and takes the cortex with it.
_RANKS = {"t1": ((0, 0.03), (0.15, 0.65), (0.7, 1)), "t2": ((0.12, 0.35), (0.45, 0.75), (0.975, 1))}


def _contrast(settings: Settings) -> str:
    return "t2" if settings.anatomy == "brain-t2" else "t1"


def _guide(subject: Subject, settings: Settings) -> Guidance:
    contrast, mask, flags = _contrast(settings), None, []
    if subject.mask is None:
        brain = find_brain(subject.channels[0], subject.grid.spacing, contrast)
        mask = brain.mask if brain.mask.any() else None
        flags = [Flag("implausible-mask", f"Check the brain mask: {brain.doubt}.")] if brain.doubt else []
    return Guidance(
        mask=mask,
        order=(3, 2, 1) if contrast == "t2" else (1, 2, 3),
        ranks=() if subject.steered else _RANKS[contrast],
        false_rims=False,  # between CSF and white matter there mostly is grey matter, even where it is thin
        flags=tuple(flags),
    )


def _check(result: Result) -> Iterator[Flag]:
    some = tuple(slice(None, None, n // 40 + 1) for n in result.grid.shape)
    seen = apparent_contrast(result.corrected_in(some)[result.labels_in(some) > 0])
    if seen not in (None, _contrast(result.settings)):
        message = f"The scan looks {str(seen).upper()}-weighted, which swaps the tissues; try brain-{seen}."
        yield Flag("wrong-contrast", message, {"preset": f"brain-{seen}"})
    total = max(sum(each.voxels for each in result.classes), 1)
    for each, (low, high) in zip(result.classes, _BRAIN_SHARES, strict=True):
        if not low <= (share := each.voxels / total) <= high:
            usual = f"{low:.0%} to {high:.0%} is usual; check the mask and the preset"
            yield Flag("implausible-share", f"{share:.0%} of the brain is {each.name}, where {usual}.")


ANATOMY = Anatomy(_TISSUES, _guide, _check)


class Brain(NamedTuple):
    mask: np.ndarray  # grey and white matter with the CSF around them
    stripped: bool  # the scan held nothing else
    doubt: str  # empty, or why the mask is implausible


def find_brain(scan: Voxels, spacing: Sequence[float], contrast: str) -> Brain:
    """The brain in a whole head or a stripped scan, in any orientation. `contrast` is "t1" or "t2".

    Where nothing like a brain is found, the mask is the whole scan and `doubt` says so.
    """
    voxel = life_size(scan.shape, spacing)
    intensities = Intensities.of(sample_of(scan, 64)[0])
    fine_blocks = block_sizes(voxel, 1)
    fine, fine_step = block_means(scan, fine_blocks, intensities.scaled), voxel * fine_blocks
    blocks = block_sizes(fine_step, 2)
    image, step = block_means(fine, blocks), fine_step * blocks

    head = find_head(_without_static(image, fine, blocks, step), step, contrast)
    if head is None:
        return Brain(np.isfinite(scan[EVERYWHERE]), False, "no brain was found, so the whole scan was segmented")
    _, levels, core, envelope, cranium, bare, doubt = head
    deep = erode(envelope, 6, step)
    if bare:
        mask = intensities.present(scan[EVERYWHERE])
        if intensities.background == intensities.dark:  # the darkest CSF has the background's value
            mask |= Expanded(deep, blocks * fine_blocks, scan.shape)[EVERYWHERE]
        if contrast == "t2":
            gain, deep = (Expanded(each, blocks, fine.shape)[EVERYWHERE] for each in (levels.gain, deep))
            kept = large_parts(deep | ((fine > 0) & ~_dark_rim(fine / gain, levels, fine_step)), 0.01)
            mask &= Expanded(kept, fine_blocks, scan.shape)[EVERYWHERE]
        return Brain(mask, True, doubt)

    box = ndimage.find_objects(dilate(core, 8, step).view(np.uint8))[0]
    box = tuple(slice(part.start * n, part.stop * n) for part, n in zip(box, blocks, strict=True))
    near = dilate(core, 5, step)
    if contrast == "t2":  # a thin skull hardly shows between bright CSF and bright fat
        near &= dilate(cranium, step.min(), step)
    gain, core, near, deep = (Expanded(each, blocks, fine.shape)[box] for each in (levels.gain, core, near, deep))
    mask = np.zeros(fine.shape, bool)
    mask[box] = _fine_mask(fine[box] / gain, levels, core, near, deep, fine_step)
    if fine_blocks.max() > 1:
        mask = Expanded(mask, fine_blocks, scan.shape)[EVERYWHERE]
    return Brain(mask, False, doubt)


def _without_static(image: np.ndarray, fine: np.ndarray, blocks: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Blanks the bright noise that a ratio image, such as MP2RAGE, has in place of air and bone."""
    corners = np.ix_(*[np.r_[0 : min(3, n), max(n - 3, 0) : n] for n in image.shape])
    if np.median(image[corners]) < 0.2:
        return image
    variance = ndimage.gaussian_filter(block_means(fine, blocks, np.square) - image**2, 2 / step)
    static = np.median(variance[corners])
    return image * (variance < 0.5 * static) if static > 0.02 else image


def _dark_rim(flat: np.ndarray, levels: Levels, step: np.ndarray) -> np.ndarray:
    """The bone that loose stripping leaves, and its mix with CSF. In T2 both would pass for white matter."""
    bone = (flat > 0) & (flat < 0.8 * levels.lowest)
    return dilate(bone, 1.5, step) & (flat < levels.grey)


def _fine_mask(
    flat: np.ndarray, levels: Levels, core: np.ndarray, near: np.ndarray, deep: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """The cortex's edge within `near`, and a margin of CSF. All of `deep` stays, lesions included."""
    flat = ndimage.gaussian_filter(flat, 0.5 / step, truncate=2.5)
    tissue = levels.is_tissue(flat) & near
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
    mask = matter | deep | erode(sulci, 2, step)
    if levels.csf_is_dark:
        mask = close(mask | (dilate(sulci, max(1.5, step.min()), step) & fluid), 1.5, step)
    else:
        # Only by contact, since the scalp's fat is as bright as CSF.
        mask = grow(mask | (sulci & fluid), fluid & near, 3, step)
    return large_parts(mask, 0.01)
