"""What the engine needs to tell CSF, grey and white matter apart."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...voxels.grid import EVERYWHERE, Voxels
from ..atlas.maps import F, Tissue
from ..morphology import dilate
from ..record import Component, Guidance
from ..sampling import Sampled, region_of, steps_of
from .channel import Channel, hide_fluid

CSF, GREY, WHITE = 1, 2, 3
_DARKEST_FIRST = {"t1": (CSF, GREY, WHITE), "t2": (WHITE, GREY, CSF), "flair": (CSF, WHITE, GREY)}
# Where in a brain's histogram a tissue's mean can lie. CSF, dark or bright, is mostly too thin to be pure anywhere,
# and unbounded, its class settles on mixed voxels and takes the cortex with it.
_DARK_FLUID, _BRIGHT_FLUID, _FREE = (0, 0.03), (0.975, 1), (0, 1)
_RANKS = {  # of CSF, grey and white matter
    "t1": (_DARK_FLUID, (0.15, 0.65), (0.7, 1)),
    "t2": (_BRIGHT_FLUID, (0.45, 0.75), (0.12, 0.35)),
}
# Added to the priors, since ventricles and sulci differ more between people than the atlas bends. White matter, which
# never reaches the surface, gets a tenth.
_ANYWHERE = 0.02
_BLADES = 1.4  # a blurred map hides the thin white matter in each gyrus, so its odds are raised
_MIXTURES = 2  # the share of mixed voxels over the product of two tissues' shares
_REGAINED = 1.3  # so that white matter keeps its volume when it gives way to them
_GREY_OVER_WHITE = 1.8  # how much more the tissues vary than the surest white matter does
_MOST_SPREAD = 0.8  # with more, the labels would be the atlas's and not the scan's
# A further channel counts as far as it tells grey from white matter as well as the first does; below this, not at all.
_LEAST_WEIGHT = 0.15
# The cortex turns within a few millimetres, so the smoothing's reach, which is in voxels, is for 1 mm and falls as they
# grow. Without the atlas their size says nothing.
_REACH, _UNSIZED_REACH = 0.5, 0.43
# Vessels are this many times as bright as white matter, where the atlas has less than this share of it. Without
# gadolinium, fewer nodes than this are.
_ENHANCED, _SOME_WHITE, _FEWEST_VESSELS = 1.2, 0.3, 0.001
_AS_IN_A_T2 = 2  # CSF over cortex
_PLAINLY_GREY = 0.2  # of the way from cortex to white matter
_NUCLEUS_EDGE = (0.3, 0.8)  # the atlas's blur would otherwise reach into the internal capsule


def by_brightness(weighting: str) -> Guidance:
    """For classes that the user has defined.

    Between CSF and white matter there mostly is grey matter, even where it is thin. Only in a FLAIR is the middle
    class, there white matter, a false rim round the cortex.
    """
    return Guidance(order=_DARKEST_FIRST[weighting], false_rims=weighting == "flair", curvature_reach=_UNSIZED_REACH)


def by_intensities_alone(weighting: str, has_priors: bool) -> Guidance:
    """The classes come in order of brightness, or in that of the user's priors."""
    order = (CSF, GREY, WHITE) if has_priors else _DARKEST_FIRST[weighting]
    return replace(by_brightness(weighting), ranks=tuple(_RANKS[weighting][label - CSF] for label in order))


def by_atlas(channels: list[Channel], with_priors: bool) -> Guidance:
    """Without its priors, the engine reads the user's."""
    first = channels[0]
    channels = [each for each in channels if each.separation >= _LEAST_WEIGHT * first.separation]
    levels = [[channel.stored(level) for level in channel.levels[:3]] for channel in channels]
    priors = [first.on_voxels(each) for each in _priors(first)]
    voxel = steps_of(first.voxels).prod() ** (1 / 3)
    scans = [_with_nuclei_as_cortex(each) for each in channels]
    for n, channel in enumerate(channels):
        if channel.levels.weighting == "t2" and first.levels.weighting != "t2":
            scans[n] = _painted(scans[n], _bone(channel, first), levels[n][0])
    fluid_ranks = _BRIGHT_FLUID if first.levels.weighting == "t2" else _DARK_FLUID
    if hide_fluid(channels):
        levels[0][0] = first.stored(_AS_IN_A_T2 * first.levels.cortex)
        scans[0] = _painted(scans[0], _hidden_fluid(first), levels[0][0])
    elif first.levels.hides_fluid:
        fluid_ranks = _FREE
    elif first.levels.weighting == "t1" and _has_gadolinium(first):
        scans[0] = _painted(scans[0], _vessels(first), levels[0][0])
    return Guidance(
        channels=tuple(scans),
        channel_weights=tuple(min(each.separation / first.separation, 1) for each in channels),
        components=tuple(
            map(Component, (CSF, GREY, WHITE), zip(*levels, strict=True), priors if with_priors else [None] * 3)
        ),
        ranks=(fluid_ranks, _FREE, _FREE),
        curvature_reach=round(float(np.clip(_REACH * voxel**-0.7, _REACH / 2, _REACH)), 2),
        tissue_spread=min(_GREY_OVER_WHITE / max(each.separation for each in channels), _MOST_SPREAD),
        false_rims=first.levels.weighting == "flair",
    )


def _priors(channel: Channel) -> list[np.ndarray]:
    """Whatever in the mask is not grey or white matter is CSF."""
    fit = channel.fit
    grey = fit.on_grid(fit.shares[:, Tissue.CORTEX] + fit.shares[:, Tissue.DEEP_GREY])
    white = fit.on_grid(fit.shares[:, Tissue.WHITE])
    csf = np.maximum(1 - grey - white, 0)
    if channel.levels.weighting == "flair":  # there, a mixture of cortex and CSF looks like white matter
        white *= F(_REGAINED) * white / (white + F(_MIXTURES) * grey * csf + F(1e-6))
    return [csf + F(_ANYWHERE), grey + F(_ANYWHERE), white * F(_BLADES) + F(_ANYWHERE / 10)]


def _painted(scan: Voxels, region: np.ndarray, level: float) -> np.ndarray:
    """With CSF's level in a region, the engine takes it for CSF."""
    return np.where(region, F(level), scan[EVERYWHERE])


def _bone(t2: Channel, first: Channel) -> np.ndarray:
    """A T1's mask holds bone and dura, which are dark in a T2 too, and so nearer to grey matter than to CSF."""
    dark = first.flat_in(EVERYWHERE) < (first.levels.csf + first.levels.cortex) / 2
    return dark & (t2.flat_in(EVERYWHERE) < t2.levels.cortex)


def _hidden_fluid(channel: Channel) -> np.ndarray:
    """Where CSF looks like cortex, it is taken to be wherever the atlas has more of it."""
    fit, levels = channel.fit, channel.levels
    likelier = fit.on_grid(fit.shares[:, Tissue.CSF] - fit.shares[:, Tissue.CORTEX] - fit.shares[:, Tissue.DEEP_GREY])
    # The dark part is bone and veins.
    unlike_white = np.abs(channel.flat_in(EVERYWHERE) - levels.white) > (levels.cortex - levels.white) / 2
    return unlike_white & (channel.on_voxels(likelier)[EVERYWHERE] > _ANYWHERE)


def _has_gadolinium(t1: Channel) -> bool:
    outer = (t1.fit.shares[:, Tissue.WHITE] < _SOME_WHITE) & (t1.fit.shares[:, Tissue.BONE] == 0)
    return bool(np.mean(outer & (t1.flat > _ENHANCED * t1.levels.white)) >= _FEWEST_VESSELS)


def _vessels(t1: Channel) -> np.ndarray:
    """Gadolinium makes veins and dura brighter than white matter, to which they and their blurred edges would go."""
    fit, levels, flat = t1.fit, t1.levels, t1.flat_in(EVERYWHERE)
    white = t1.on_voxels(fit.on_grid(fit.shares[:, Tissue.WHITE]))[EVERYWHERE]
    bright = (white < _SOME_WHITE) & (flat > (levels.cortex + levels.white) / 2)
    return bright & dilate(bright & (flat > _ENHANCED * levels.white), 1, np.ones(3))


def _with_nuclei_as_cortex(channel: Channel) -> Voxels:
    """The scan with the deep nuclei scaled towards the cortex's level.

    Their myelin and iron make them look like white matter. A class of their own would have too little contrast with
    it to draw a boundary, and left as they are, they would pass for shading.
    """
    fit, levels, dark = channel.fit, channel.levels, channel.intensities.dark
    wanted = levels.cortex + _PLAINLY_GREY * (levels.white - levels.cortex)
    if (levels.deep_grey - wanted) * (levels.white - levels.cortex) <= 0 or min(wanted, levels.deep_grey) <= 0:
        return channel.scan
    share = fit.on_grid(np.interp(fit.shares[:, Tissue.DEEP_GREY], _NUCLEUS_EDGE, (0, 1)).astype(F))
    region = region_of(Sampled(share > 0, fit.image.axes), channel.voxels, 2)
    factors = F(wanted / levels.deep_grey) ** channel.on_voxels(share)[region]
    scan = np.array(channel.scan[EVERYWHERE])
    scaled = dark + (scan[region].astype(float) - dark) * factors
    if scan.dtype.kind in "iu":
        scaled = np.clip(np.rint(scaled), np.iinfo(scan.dtype).min, np.iinfo(scan.dtype).max)
    scan[region] = scaled
    return scan
