"""The brain with its CSF, from the fitted atlas. Lengths are in millimetres."""

from __future__ import annotations

import numpy as np

from ...voxels.grid import EVERYWHERE
from ..atlas.maps import INTRACRANIAL, MATTER, Tissue
from ..morphology import close, dilate, erode, grow, large_parts
from ..sampling import Sampled, region_of, steps_of
from .channel import Channel, surest

_THINNEST = 2.5  # the radius of what is too thin to be brain: membranes, nerves and vessels
_SULCUS = 6.0
_CORTEX_LEFT = 2.0  # beyond the nodes that are surely brain


def is_stripped(channel: Channel) -> bool:
    """Whether the scan has nothing where the scalp would be."""
    return bool(np.quantile(channel.flat[surest(channel.fit, Tissue.SCALP)], 0.6) < 0.01)


def brain_mask(channel: Channel, stripped: bool) -> np.ndarray:
    """Grey and white matter with all that they enclose, and beyond them whatever in the cranium looks like CSF."""
    fit, levels = channel.fit, channel.levels
    step = steps_of(fit.image.axes)
    cranium = fit.on_grid(np.einsum("nk->n", fit.shares[:, INTRACRANIAL]))
    inner = erode(cranium > 0.5, 8, step)
    matter = fit.on_grid(np.einsum("nk->n", fit.posteriors[:, MATTER]) > 0.5)
    reach = np.minimum(step, _THINNEST)
    matter &= dilate(large_parts(erode(matter | inner, _THINNEST, reach), 0.05), 1.5 * _THINNEST, reach)
    solid = close(matter | inner, _SULCUS, step)

    region = region_of(Sampled(solid | (cranium > 0.5), fit.image.axes), channel.voxels, 3)
    flat, voxel = channel.flat_in(region), steps_of(channel.voxels)
    solid, cranium = (channel.on_voxels(each)[region] for each in (solid, cranium))
    halfway = (levels.csf + levels.cortex) / 2
    if levels.weighting == "t2":
        fluid, tissue = flat > halfway, flat > (levels.white + levels.cortex) / 2
    else:
        fluid = flat < halfway
        tissue = ~fluid & (flat < 1.2 * max(levels.white, levels.cortex))
    found = grow(solid > 0.5, tissue & (cranium > 0.3), _CORTEX_LEFT, voxel) | fluid & (cranium > 0.5)
    mask = np.zeros(channel.scan.shape, bool)
    mask[region] = found
    if not stripped:
        return mask
    present = channel.intensities.present(np.asarray(channel.scan[EVERYWHERE]))
    if levels.weighting == "t2":  # loose stripping leaves bone, which would pass for white matter
        present[region] &= found | (flat > levels.cortex)
    present[region] |= channel.on_voxels(inner)[region] > 0.5
    return present
