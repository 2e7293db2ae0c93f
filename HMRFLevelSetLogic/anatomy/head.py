"""Finds the bulk of the brain in a head at 2 to 3 mm. Lengths are in millimetres.

`image` is scaled by `Intensities`, `flat` is the image over its gain, and `step` is their spacing.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from .coarse import block_means, block_sizes
from .levels import Levels, fit_levels
from .morphology import close, dilate, erode, fill_slices, flood, grow, large_parts, touching
from .plausibility import apparent_contrast, doubt_about


class Head(NamedTuple):
    contrast: str
    levels: Levels
    core: np.ndarray  # grey and white matter
    envelope: np.ndarray  # the core with its ventricles and fissures
    cranium: np.ndarray  # the signal on the brain's side of the skull
    bare: bool  # the scan holds nothing else
    doubt: str


def find_head(image: np.ndarray, step: np.ndarray, contrast: str | None = None, passes: int = 2) -> Head | None:
    """The first plausible brain, or else the first found. A second pass has the shading of the whole brain."""
    first = None
    for squared_distance in _centres(image, step):
        head = _head_around(image, squared_distance, step, contrast, passes)
        if head and not head.doubt:
            return head
        first = first or head
    return first


def _centres(image: np.ndarray, step: np.ndarray) -> Iterator[np.ndarray]:
    """Squared distances from places with much unbroken signal and little further out, as shoulders have."""
    if not (image > 0.12).any():
        return
    blocks = block_sizes(step, 6)
    solid = block_means(erode(image > 0.5 * np.median(image[image > 0.12]), 4, step), blocks)
    score = ndimage.gaussian_filter(solid, np.minimum(25 / (step * blocks), solid.shape), mode="constant")
    least = 0.25 * score.max()
    peaks: list[tuple[float, np.ndarray]] = []
    while score.max() > least and len(peaks) < 12:
        peak = np.array(np.unravel_index(score.argmax(), score.shape))
        squared = _squared_distance(solid.shape, peak, step * blocks)
        around = solid[(squared > 95**2) & (squared < 130**2)]
        peaks.append((score.max() * (1 - around.sum() / (around.size + 1)) ** 3, peak))
        score[squared < 100**2] = 0
    for _, peak in sorted(peaks, key=lambda each: -each[0])[:3]:
        yield _squared_distance(image.shape, (peak + 0.5) * blocks - 0.5, step)


def _squared_distance(shape: tuple[int, ...], centre: np.ndarray, step: np.ndarray) -> np.ndarray:
    z, y, x = np.ix_(*[((np.arange(n) - at) * size) ** 2 for n, at, size in zip(shape, centre, step, strict=True)])
    return (z + y).astype(np.float32) + x.astype(np.float32)


def _head_around(
    image: np.ndarray, squared_distance: np.ndarray, step: np.ndarray, contrast: str | None, passes: int
) -> Head | None:
    middle = squared_distance < 45**2
    if not middle.any():
        return None
    middle &= image > 0.15 * np.quantile(image[middle], 0.75)
    contrast = contrast or apparent_contrast(image[middle])
    if contrast is None or not middle.any():
        return None
    levels = fit_levels(image, middle, contrast)
    nearby = image * (squared_distance < 150**2)
    flat = nearby / levels.gain
    outline = fill_slices(close(large_parts(flat > 0.3, 0.05), 10, step))
    skull = _has_skull(flat, levels, outline, step)
    if not skull and np.count_nonzero(image[~dilate(outline, 8, step)]) < 0.05 * outline.sum():
        return Head(contrast, levels, outline, outline, outline, True, doubt_about(flat, outline, step, contrast))
    for _ in range(passes):
        cranium = _within_skull(flat, levels, middle, outline, step) if skull else outline
        core = _core(flat, levels, cranium, step)
        if not core.any():
            return None
        levels = fit_levels(image, close(core, 6, step), contrast)
        flat = nearby / levels.gain
    envelope = fill_slices(close(core, 12, step))
    return Head(
        contrast, levels, core, envelope, cranium, False, doubt_about(image / levels.gain, envelope, step, contrast)
    )


def _has_skull(flat: np.ndarray, levels: Levels, outline: np.ndarray, step: np.ndarray) -> bool:
    """Whether a dark layer lies beneath the surface. A bare brain only gets brighter with depth."""
    if outline.sum() * step.prod() > 2.5e6:  # more than any brain
        return True
    dark = flat < levels.lowest
    cores = [erode(outline, depth, step) for depth in (3, 6.5, 10, 14, 18)]
    layers = [outer & ~inner for outer, inner in zip(cores, cores[1:], strict=False)]
    shares = [np.mean(dark[layer]) for layer in layers if layer.any()]
    return len(shares) > 1 and bool(max(shares[1:]) > min(shares[0] + 0.05, 0.4))


def _within_skull(
    flat: np.ndarray, levels: Levels, middle: np.ndarray, outline: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """Cuts the signal where it is darkest and thinnest between the white matter and the skin."""
    signal = flat > levels.lowest
    white = _thick(np.abs(flat - 1) < max(abs(1 - levels.grey) / 2, 0.1), 2.9, step)
    # White matter reaches into every lobe, so no lobe is lost where defacing has laid the brain bare.
    seeds = touching(white & erode(outline, 10, step), middle) | large_parts(_thick(signal, 4, step) & middle, 0.2)
    skin = signal & ~erode(outline, 6, step) & ~dilate(seeds, 8, step)
    bulk = seeds | large_parts(_thick(levels.is_tissue(flat), 4, step), 0.03)
    far = signal & ~dilate(close(bulk, 12, step), 16, step)
    thickness = ndimage.gaussian_filter(levels.likeness(flat), 2 / step, truncate=2.5)
    return flood(np.ceil(16 * thickness) * signal, seeds, skin | far)


def _thick(mask: np.ndarray, radius: float, step: np.ndarray) -> np.ndarray:
    """Erodes by at least one slice, since a thick slice joins what a thin bone keeps apart."""
    return erode(mask, radius, np.minimum(step, radius))


def _core(flat: np.ndarray, levels: Levels, allowed: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Grey and white matter without the thin things joined to them: nerves, vessels, membranes and spinal cord."""
    tissue = allowed & levels.is_tissue(flat)
    radius = 2.9 if levels.csf_is_dark else 4.3  # in T2, mixed voxels make the meninges look thicker
    core = grow(large_parts(_thick(tissue, radius, step), 0.03), tissue, 1.4 * radius, np.minimum(step, radius))
    bulk = large_parts(erode(close(core, 6, step), 10, step), 0.1)
    return core & dilate(bulk, 17, step) if bulk.any() else core
