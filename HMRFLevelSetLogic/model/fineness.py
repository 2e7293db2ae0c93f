"""How fine the structure is that the weakest boundary encloses."""

from __future__ import annotations

import numpy as np

from ..prepare.sample import Sample
from .update import Model


def correlation_length(model: Model, sample: Sample) -> float:
    """In finest voxels: 4 φ (1 − φ) over the area in a unit of volume, the correlation length of Debye et al. (1957).

    By the co-area formula, that area is the sum of the slopes near the level half-way between the two classes.
    """
    low, high = model.mixture.weakest
    along = (high - low) / (np.square(high - low).sum() + 1e-12)
    position = along @ model.corrected(sample.level, sample) - along @ low
    slope = np.linalg.norm(np.einsum("c,can->an", along, sample.gradient), axis=0)
    nearness = np.maximum(4 - 16 * np.abs(position - 0.5), 0)  # a tent over the middle half of the step
    above, area = (np.average(each, weights=sample.trust) for each in (position > 0.5, nearness * slope))
    return float(4 * above * (1 - above) / (area + 1e-9))
