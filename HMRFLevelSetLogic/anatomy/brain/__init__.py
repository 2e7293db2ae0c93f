"""Brain MRI of any contrast. An atlas gives the mask, the tissues' levels and their priors."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from ...settings import Settings
from ...voxels.grid import EVERYWHERE, Voxels
from ..coarse import sample_of
from ..identity import BOTH_SIDES, STRUCTURE, Identity, terminology
from ..record import Anatomy, Guidance, Subject
from . import doubts
from .channel import Channel
from .finding import find_brain
from .lesions import LESION, LESION_IDENTITY, lesion_figures, lesion_layer
from .mask import brain_mask, is_stripped
from .tissues import by_atlas, by_brightness, by_intensities_alone

_TISSUES = (
    Identity("CSF", (0.33, 0.74, 1.0), terminology(STRUCTURE, "SCT^65216001^Cerebrospinal Fluid", BOTH_SIDES)),
    Identity("grey matter", (0.78, 0.55, 0.45), terminology(STRUCTURE, "SCT^389081007^Gray Matter")),
    Identity("white matter", (0.98, 0.98, 0.82), terminology(STRUCTURE, "SCT^389080008^White Matter")),
)


def _guide(subject: Subject, settings: Settings) -> Guidance:
    first, fits = find_brain(subject.channels[0], subject.grid.spacing, subject.mask)
    if first is None or not fits:
        return _without_atlas(subject, settings, first)
    channels = [first, *(first.beside(np.asarray(each[EVERYWHERE])) for each in subject.channels[1:])]
    guidance = by_brightness(first.levels.weighting) if subject.steered else by_atlas(channels, not subject.priors)
    guidance = replace(guidance, flags=tuple(doubts.about_channels(channels)))
    if subject.mask is None:
        stripped = is_stripped(first)
        guidance = replace(guidance, mask=brain_mask(first, stripped))
        if not stripped:
            figures = {"intracranial_volume_ml": first.intracranial_volume}
            guidance = replace(guidance, figures=figures, flags=(*guidance.flags, *doubts.about_coverage(first)))
    flairs = [
        (each, given)
        for each, given in zip(channels, subject.channels, strict=True)
        if each.levels.weighting == "flair"
    ]
    if flairs and settings.anatomy == "brain" and not subject.steered:
        flags = (*guidance.flags, *doubts.about_flair(*flairs[0]))
        guidance = replace(
            guidance, layers=(lesion_layer(flairs[0][0]),), identities={LESION: LESION_IDENTITY}, flags=flags
        )
    return guidance


def _without_atlas(subject: Subject, settings: Settings, first: Channel | None) -> Guidance:
    """`first` has the best fit that there was, if any. Without the user's mask, its outline is all there is."""
    scan, mask = subject.channels[0], None
    if subject.mask is None and first is not None:
        if is_stripped(first):
            mask = first.intensities.present(np.asarray(scan[EVERYWHERE]))
        else:
            mask = brain_mask(first, False)
        mask = mask if mask.any() else None
    assumed = {"brain-t1": "t1", "brain-t2": "t2"}.get(settings.anatomy)
    assumed = assumed or doubts.apparent_weighting(_values_in(scan, subject.mask if mask is None else mask)) or "t1"
    guidance = by_brightness(assumed) if subject.steered else by_intensities_alone(assumed, bool(subject.priors))
    return replace(guidance, mask=mask, flags=tuple(doubts.about_misfit(subject.mask is not None, assumed)))


def _values_in(scan: Voxels, mask: Voxels | None) -> np.ndarray:
    values = sample_of(scan, 64)[0].astype(float)
    return values[np.isfinite(values) & (True if mask is None else np.abs(sample_of(mask, 64)[0]) > 0)]


ANATOMY = Anatomy(_TISSUES, _guide, doubts.about_result, lesion_figures)
