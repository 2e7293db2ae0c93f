"""A head at about 2 mm: its outline, its middle, and the bulk of its brain. Lengths are in millimetres."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from .coarse import block_means, block_sizes
from .levels import Levels
from .morphology import close, dilate, erode, fill_slices, flood, grow, large_parts, touching


def find_middle(image: np.ndarray, step: np.ndarray) -> np.ndarray:
    """A ball inside the brain, around the place with the most unbroken signal. Empty if there is no signal."""
    signal = image > 0.12
    if not signal.any():
        return signal
    typical = np.median(image[signal])
    blocks = block_sizes(step, 6)
    solid = block_means(erode(image > 0.5 * typical, 4, step), blocks)
    score = ndimage.gaussian_filter(solid, np.minimum(25 / (step * blocks), solid.shape), mode="constant")
    centre = (np.array(np.unravel_index(score.argmax(), score.shape)) + 0.5) * blocks - 0.5
    z, y, x = np.ix_(*[((np.arange(n) - at) * d) ** 2 for n, at, d in zip(image.shape, centre, step, strict=True)])
    return (z + y + x < 45**2) & (image > 0.15 * typical)


def find_outline(flat: np.ndarray, step: np.ndarray) -> np.ndarray:
    """All that lies within the skin. `flat` is the image over the gain, here and below."""
    return fill_slices(close(large_parts(flat > 0.3, 0.05), 10, step))


def has_skull(flat: np.ndarray, levels: Levels, outline: np.ndarray, step: np.ndarray) -> bool:
    """Whether a dark layer lies beneath the surface. A bare brain only gets brighter with depth."""
    dark = flat < levels.lowest
    cores = [erode(outline, depth, step) for depth in (3, 6.5, 10, 14, 18)]
    layers = [outer & ~inner for outer, inner in zip(cores, cores[1:], strict=False)]
    shares = [np.mean(dark[layer]) for layer in layers if layer.any()]
    return len(shares) > 1 and bool(max(shares[1:]) > min(shares[0] + 0.05, 0.4))


def within_skull(
    flat: np.ndarray, levels: Levels, middle: np.ndarray, outline: np.ndarray, step: np.ndarray
) -> np.ndarray:
    """Cuts the signal where it is darkest and thinnest between the white matter and the skin."""
    signal = flat > levels.lowest
    white = erode(np.abs(flat - 1) < max(abs(1 - levels.grey) / 2, 0.1), 2.9, step)
    # White matter reaches into every lobe, so no lobe is lost where defacing has laid the brain bare.
    seeds = touching(white & erode(outline, 10, step), middle) | large_parts(erode(signal, 4, step) & middle, 0.2)
    skin = signal & ~erode(outline, 6, step) & ~dilate(seeds, 8, step)
    bulk = seeds | large_parts(erode(levels.is_tissue(flat), 4, step), 0.03)
    far = signal & ~dilate(close(bulk, 12, step), 16, step)
    thickness = ndimage.gaussian_filter(levels.likeness(flat), 2 / step, truncate=2.5)
    return flood(np.ceil(16 * thickness) * signal, seeds, skin | far)


def find_core(flat: np.ndarray, levels: Levels, allowed: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Grey and white matter without the thin things joined to them: nerves, vessels, membranes and spinal cord."""
    tissue = allowed & levels.is_tissue(flat)
    core = grow(large_parts(erode(tissue, 2.9, step), 0.03), tissue, 4, step)
    bulk = large_parts(erode(close(core, 6, step), 10, step), 0.1)
    return core & dilate(bulk, 17, step) if bulk.any() else core
