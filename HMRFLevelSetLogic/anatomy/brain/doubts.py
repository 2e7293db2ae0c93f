"""Reasons to distrust a brain's result, each with what to do about it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ...result import Flag, Result
from ...voxels.grid import Voxels
from ..atlas.maps import Tissue
from ..filling import Filled
from ..sampling import averaged
from .channel import Channel, hide_fluid

_SHARES = ((0.01, 0.42), (0.28, 0.68), (0.17, 0.58))  # CSF, grey and white, from infancy's end to old age
_LEAST_CONTRAST = 0.03  # between cortex and white matter, as a share of the brighter
_LEAST_COVERAGE = 0.9
_LARGEST_CRANIUM = 2400  # millilitres


def about_misfit(masked: bool, assumed: str) -> Iterator[Flag]:
    taken = f"The tissues come from intensities alone, taken as {assumed.upper()}-weighted"
    if masked:
        yield Flag(
            "atlas-misfit",
            f"The atlas does not fit this brain, as with an infant, an animal or a few slices. {taken}: deep grey "
            "matter may be called white, and in a FLAIR grey and white matter are swapped.",
        )
    else:
        yield Flag(
            "implausible-mask",
            f"No brain like the atlas's was found, so the mask may be wrong. {taken}. Check the voxel size; for an "
            "infant, an animal or a few slices, give a brain mask.",
        )


def about_channels(channels: list[Channel]) -> Iterator[Flag]:
    levels = [(each.levels.cortex, each.levels.white) for each in channels]
    if all(abs(grey - white) <= _LEAST_CONTRAST * max(grey, white) for grey, white in levels):
        yield Flag(
            "no-contrast",
            "Grey and white matter have nearly the same intensity, so their boundary is the atlas's guess. Use a T1 "
            "of the same person, as the scan or as a channel.",
        )
    elif hide_fluid(channels):
        yield Flag(
            "no-contrast",
            "CSF and grey matter have nearly the same intensity, so their boundary is the atlas's guess. Use a T1 or "
            "a T2 of the same person, as the scan or as a channel.",
        )


def about_coverage(channel: Channel) -> Iterator[Flag]:
    if (covered := channel.fit.coverage()) < _LEAST_COVERAGE:
        yield Flag(
            "partial-brain",
            f"The scan covers about {covered:.0%} of the cranium. The tissue volumes are those of that part, and the "
            "intracranial volume is an estimate of the whole, so do not compare the two.",
        )
    if (volume := channel.intracranial_volume) > _LARGEST_CRANIUM:
        yield Flag("implausible-size", f"The intracranial volume is {volume:.0f} mL; check the voxel size.")


def about_flair(flair: Channel, given: Voxels) -> Iterator[Flag]:
    if isinstance(given, Filled):
        fit = flair.fit
        known = averaged(given.source, flair.voxels, fit.image.axes, 2, np.isfinite).values.ravel()[fit.used]
        if (covered := np.average(known, weights=fit.shares[:, Tissue.WHITE])) < _LEAST_COVERAGE:
            message = f"The FLAIR covers about {covered:.0%} of the white matter; lesions in the rest are not counted."
            yield Flag("partial-flair", message)


def about_result(result: Result) -> Iterator[Flag]:
    if any(flag.code in ("atlas-misfit", "implausible-mask") for flag in result.warnings):
        yield from _about_weighting(result)
    yield from _about_shares(result)


def _about_weighting(result: Result) -> Iterator[Flag]:
    """Without the atlas the weighting was assumed. The histogram shows it better once the shading is gone."""
    some = tuple(slice(None, None, n // 40 + 1) for n in result.grid.shape)
    values, labels = result.corrected_in(some), result.labels_in(some)
    csf, white = (values[labels == each.label] for each in result.classes[::2])
    if csf.size and white.size:
        assumed, seen = "t1" if csf.mean() < white.mean() else "t2", apparent_weighting(values[labels > 0])
        if seen not in (None, assumed):
            message = f"The scan looks {str(seen).upper()}-weighted, which swaps the tissues; try brain-{seen}."
            yield Flag("wrong-contrast", message, {"preset": f"brain-{seen}"})


def _about_shares(result: Result) -> Iterator[Flag]:
    voxels = [each.voxels for each in result.classes]
    voxels[2:] = [sum(voxels[2:])]  # lesions are white matter
    for each, count, (low, high) in zip(result.classes, voxels, _SHARES, strict=False):
        if not low <= (share := count / max(sum(voxels), 1)) <= high:
            usual = f"{low:.0%} to {high:.0%} is usual in a whole brain; check the mask and the labels"
            yield Flag("implausible-share", f"{share:.0%} of the brain is {each.name}, where {usual}.")


def apparent_weighting(values: np.ndarray) -> str | None:
    """CSF gives a brain's histogram a dark tail in T1 and a bright one in T2. None where there is no tail."""
    if values.size < 100:
        return None
    darkest, typical, brightest = np.quantile(values, (0.02, 0.5, 0.98))
    below, above = typical - darkest, brightest - typical
    return "t1" if below > 0.9 * above else "t2" if below < 0.6 * above else None
