"""The weights that are set from the data. docs/method.md says how their constants were chosen."""

from __future__ import annotations

from ..hmrf.fitter import POTTS, Fitter
from ..levelset.evolution import NOISE_POWER, least_length_weight
from ..settings import Settings


def resolved(fitter: Fitter, count: int, noise: float, blur: tuple[float, ...]) -> Settings:
    """The settings with every default filled in. `noise` is relative to the weakest contrast."""
    settings, scan = fitter.settings, fitter.survey.scan
    bias = fitter.shading
    if bias != "none" and scan.shift[0] < -0.4 * scan.scale[0]:
        bias = "additive"  # a factor means nothing on intensities of both signs
    reach = settings.curvature_reach or 0.54
    tolerance = 0.0024 / reach**2  # smoothing that reaches further creeps more slowly
    defaults = {
        "classes": count,
        "bias": bias,
        "field_degree": fitter.fitting.degree,
        "field_width": fitter.fitting.width,
        "potts_weight": POTTS + 3 * min(max(noise - 0.4, 0), 1),
        "curvature_reach": reach,
        "delta": "arctan",
        "delta_width": 1.0,
        "band_width": 0 if settings.start == "box" else 2,
        "iterations": 400 if settings.start in ("box", "labels") else 100,
        "tolerance": tolerance,
    }
    if settings.models_mixing and settings.start in ("hmrf", "labels"):
        # Noise that rivals the contrast makes whole blobs, which only a plain length term removes, and slowly.
        clarity = min(max(1.5 - 1.25 * noise, 0.3), 1)
        defaults |= {
            "length_weight": max(_smoothing_for(noise, reach), least_length_weight(blur)),
            "keep_curvature": (1 - 0.004 / reach**2) * clarity,
            "tolerance": clarity * tolerance,
            "distance_weight": min(0.012 + 0.1 * reach**2, 0.1),
            "potential": "single-well",
        }
    else:
        defaults |= {
            "length_weight": 0.02 + noise**1.5 * (2 if min(scan.grid.shape) == 1 else 0.7),  # 2D has fewer neighbours
            "keep_curvature": 0,
            "distance_weight": 0.05,
            "potential": "double-well",
        }
    unset = {name for name, value in settings.applicable().items() if value is None}
    rounded = {name: float(f"{value:.3g}") if isinstance(value, float) else value for name, value in defaults.items()}
    return settings.replace(**{name: value for name, value in rounded.items() if name in unset})


def _smoothing_for(noise: float, reach: float) -> float:
    """More noise takes more smoothing, but a folded surface has less to gain from it than a plain one."""
    relative = max(noise, 0.02) / 0.2
    return (0.47 + 0.42 * reach) * relative ** (NOISE_POWER if relative < 1 else min(0.3 + 3 * reach**3, NOISE_POWER))
