"""Whether a region has the size, shape and contrast of a brain. Lengths are in millimetres."""

from __future__ import annotations

import numpy as np

from .morphology import dilate, erode

_MILLILITRES = (500, 2500)  # from an infant's brain to the largest adult's, with its CSF


def apparent_contrast(values: np.ndarray) -> str | None:
    """CSF gives the inside of a brain a dark tail in T1 and a bright one in T2. None where there is no tail."""
    if values.size < 100:
        return None
    darkest, dark, typical, bright, brightest = np.quantile(values, (0.02, 0.25, 0.5, 0.75, 0.98))
    below, above = typical - darkest, brightest - typical
    if max(below, above) < 0.2 * typical or bright - dark < 0.05 * typical:
        return None
    return "t1" if below > 0.9 * above else "t2" if below < 0.6 * above else None


def doubt_about(flat: np.ndarray, brain: np.ndarray, step: np.ndarray, contrast: str) -> str:
    """Why `brain` is implausible, or nothing. `flat` is the image without its shading."""
    volume = brain.sum() * step.prod() / 1000
    widest = [brain.sum(tuple({0, 1, 2} - {axis})) for axis in range(3)]
    # Where the scan ends inside the brain, a flat side is no fault, and a thin slab holds less.
    cut = any(max(areas[0], areas[-1]) > 0.3 * areas.max() for areas in widest)
    share = min(1, np.min(step * brain.shape) / 120) if cut else 1
    if not share * _MILLILITRES[0] < volume < _MILLILITRES[1]:
        return f"the brain found measures {volume:.0f} mL, outside the usual {_MILLILITRES[0]} to {_MILLILITRES[1]} mL"
    spreads = np.linalg.eigvalsh(np.cov(np.argwhere(brain).T * step[:, None], bias=True) + np.diag(step**2 / 12))
    radii = np.sqrt(5 * spreads)  # of the ellipsoid with the same moments
    fullness = 1000 * volume / (4 / 3 * np.pi * radii.prod())
    if not 45 < radii[2] < 120 or radii[1] < 0.55 * radii[2] or fullness < (0.8 if cut else 0.85):
        return "the region found does not have the shape of a brain"
    around = flat[dilate(brain, 10, step) & ~brain]
    if brain.mean() > 0.9 or np.sum(around < 0.6) < 0.15 * around.size:
        return "the region found has no skull around it"
    seen = apparent_contrast(flat[erode(brain, 10, step)])
    if seen not in (None, contrast):
        return f"the scan looks {seen.upper()}-weighted, so try the preset brain-{seen}"
    return ""
