"""White-matter lesions: what a FLAIR shows brighter than any healthy cortex, where the atlas expects white matter."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from ...result import Result
from ...voxels.grid import EVERYWHERE
from ..atlas.maps import F, Tissue
from ..identity import Identity, terminology
from ..record import Layer
from ..sampling import Interpolated, Sampled, region_of, smoothed, steps_of
from .channel import Channel, surest

LESION = 4
LESION_IDENTITY = Identity(
    "lesion",
    (0.9, 0.15, 0.55),
    terminology("SCT^49755003^Morphologically Altered Structure", "SCT^52988006^Lesion"),
)
# In deviations of the cortex above its level: in sure white matter, and where the atlas expects none.
_EDGE, _CORE = (1.5, 3.5), (3.0, 7.0)
_LEAST_WHITE = 0.1
_FORAMEN = -50  # the atlas's z. Below it, CSF and blood flow into the slab unsuppressed, and all is bright
_SMALLEST_CORE = 3.0  # cubic millimetres
_SMOOTHING, _PLACE = 0.5, 6.0  # Gaussian deviations in millimetres: of the scan, and of the cortex's local level
_CONTRAST = 6.0  # deviations between healthy white matter and a usual lesion
_NOISE = 0.05  # of that contrast; low, since smoothing would erase the smallest lesions
_TOUCHING = np.ones((3, 3, 3), bool)


def lesion_layer(flair: Channel) -> Layer:
    """The pieces above the edge's threshold that hold a core."""
    fit, step = flair.fit, steps_of(flair.voxels)
    share = Sampled(fit.on_grid(np.where(fit.heights > _FORAMEN, fit.shares[:, Tissue.WHITE], 0)), fit.image.axes)
    region = region_of(Sampled(share.values > _LEAST_WHITE, share.axes), flair.voxels, 2)
    level, deviation = _healthy_cortex(flair)
    white, cortex = (Interpolated(each, flair.voxels)[region] for each in (share, level))
    excess = (flair.flat_in(region) - cortex) / F(deviation) - (F(_EDGE[1]) + F(_EDGE[0] - _EDGE[1]) * white)
    smooth = ndimage.gaussian_filter(excess, _SMOOTHING / step, truncate=2.5)

    pieces, count = ndimage.label((smooth > 0) & (white > _LEAST_WHITE))
    held = np.nonzero(pieces)
    core = smooth[held] > np.interp(white[held], (0, 1), np.subtract(_CORE, _EDGE)[::-1])
    kept = np.bincount(pieces[held], core, count + 1) * step.prod() >= _SMALLEST_CORE
    start = np.zeros(flair.scan.shape, bool)
    start[region][held] = kept[pieces[held]]

    position = np.zeros(flair.scan.shape, F)
    position[region] = np.clip(smooth / F(_CONTRAST) + F(0.5), 0, 1)
    return Layer(LESION, position, start, noise=_NOISE)


def _healthy_cortex(flair: Channel) -> tuple[Sampled, float]:
    """Its level, which is higher in places such as the insula and the hippocampus, and its deviation."""
    fit, level = flair.fit, flair.levels.cortex
    sure = flair.flat[surest(fit, Tissue.CORTEX)] - level
    # From the bright side alone: the dark one holds mixtures with CSF.
    deviation = max(float(np.quantile(sure[sure >= min(0, sure.max())], 0.683)), 0.02 * level, 1e-6)
    above = (flair.flat - F(level)) / F(2 * deviation)
    weights = np.where(
        above > -1, np.square(fit.shares[:, Tissue.CORTEX]) * np.exp(-0.5 * np.square(above.clip(-1, 8))), 0
    )
    total, weight = smoothed(np.array([fit.on_grid(weights * above), fit.on_grid(weights)]), fit.image.axes, _PLACE)
    # Doubled, since the weights favour the usual level and so halve a rise.
    rise = 2 * np.maximum(total, 0) / (weight + F(0.03) * weight.max() + F(1e-9))
    return Sampled(F(level) + F(2 * deviation) * rise, fit.image.axes), deviation


def lesion_figures(result: Result) -> dict[str, float]:
    """Voxels that share a face, an edge or a corner are one lesion."""
    # By its code: a user's seeds may give that label to a tissue.
    lesion = next((each for each in result.classes if each.terminology == LESION_IDENTITY.terminology), None)
    if lesion is None:
        return {}
    count = ndimage.label(result.labels_in(EVERYWHERE) == LESION, _TOUCHING)[1]
    return {"lesion_count": count, "lesion_volume_ml": lesion.voxels * result.grid.voxel_volume / 1000}
