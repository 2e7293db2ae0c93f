"""Resolves the settings into a recipe. docs/model.md says how the weights' constants were chosen."""

from __future__ import annotations

import dataclasses
import math
from typing import Any, NamedTuple

from ..errors import InputError
from ..hmrf.potts import POTTS
from ..levelset.evolution import NOISE_POWER, least_length_weight
from ..model.recipe import DataTermName, Recipe
from ..settings import Settings

# Where a tissue varies in itself, so does its boundary, and this much of the curvature is texture and not shape.
_TEXTURE, _MOST_TEXTURE = 3, 0.08
# Curvature stays the same over a share of a structure's thickness at most, and in the finest over about half a voxel.
_REACH, _REACH_IN_THICKNESS, _SHORT_REACH = 0.54, 0.1, 0.5
# In structure that is fewer voxels thick, more and more of what looks like noise is grains, necks and pores. A tissue
# that varies in itself only seems so fine.
_THICK = 8
_TOLERANCE = 0.0024  # voxels in a step, at a reach of one voxel. Smoothing that reaches further creeps more slowly
_SHARPEST = 0.25  # squared voxels of blur. Under a wider one, up to a voxel, a boundary creeps more slowly too
_STEPS, _STEPS_FROM_AFAR = 100, 400
_LOUD, _POTTS_RISE = 0.4, 3  # noise above this share of the contrast outlasts denoising, and takes more smoothing
_BLOBS, _LEAST_KEPT = 0.8, 0.3  # this much louder still, it makes whole blobs, which only a plain length term removes
_SHRINKING = 0.004  # the share of the curvature that is never kept, at a reach of one voxel, so that specks close
_DISTANCE, _MOST_DISTANCE = 0.012, 0.1  # the distance weight rises from the first with the squared reach
# The length weight at the usual noise is a line in the reach. Above that noise its power of the noise falls with the
# reach, since a folded surface has less to gain from smoothing than a plain one.
_USUAL_NOISE, _LEAST_NOISE = 0.2, 0.02
_LENGTH, _LENGTH_PER_REACH, _LEAST_POWER, _POWER_PER_REACH = 0.47, 0.42, 0.3, 3
# The papers' data terms: a plain length term. A picture has fewer neighbours than a volume, and so takes more.
_PLAIN_LEAST, _PLAIN_POWER, _PLAIN_IN_3D, _PLAIN_IN_2D, _PLAIN_DISTANCE = 0.02, 1.5, 0.7, 2, 0.05


class Method(NamedTuple):
    start: str
    data_term: DataTermName
    evolves: bool = True
    has_field: bool = True


_METHODS = {
    "two-stage": Method("hmrf", "blurred"),
    "hmrf": Method("hmrf", "blurred", evolves=False),
    "lic": Method("k-means", "clustering"),
    "fuzzy": Method("fuzzy-c-means", "fuzzy"),
    "chan-vese": Method("k-means", "clustering", has_field=False),
}


def chosen_method(settings: Settings, has_start_labels: bool) -> Method:
    """The method as these settings vary it."""
    method = _METHODS[settings.method]
    start = settings.start or ("labels" if has_start_labels else method.start)
    if has_start_labels and start != "labels":
        raise InputError(f"start labels were given, but the setting start is {start}")
    if start == "labels" and not has_start_labels:
        raise InputError("start is labels, but no start labels were given")
    # A blurred mix can be fitted only in a narrow band round a boundary that is nearby.
    if settings.method == "two-stage" and (not settings.mixed_voxels or start == "box" or settings.band_width == 0):
        return method._replace(start=start, data_term="clustering")
    return method._replace(start=start)


def make_recipe(
    settings: Settings,
    method: Method,
    bias: str,
    false_rims: bool,
    noise: float,
    blur: tuple[float, ...],
    spread: float = 0,
    thickness: float = math.inf,
) -> Recipe:
    """`noise` and the tissues' own `spread` are relative to the weakest contrast; `blur` has each axis's variance."""
    reach = _REACH if settings.curvature_reach is None else settings.curvature_reach
    reach = min(reach, max(_REACH_IN_THICKNESS * thickness, _SHORT_REACH))
    tolerance = _TOLERANCE / reach**2
    defaults: dict[str, Any] = {
        "potts_weight": POTTS + _POTTS_RISE * min(max(noise - _LOUD, 0), 1),
        "curvature_reach": reach,
        "delta": "arctan",
        "delta_width": 1.0,
        "band_width": 0 if method.start == "box" else 2,
        "time_step": 0.0,
        "iterations": 0 if not method.evolves else _STEPS_FROM_AFAR if method.start in ("box", "labels") else _STEPS,
    }
    if method.data_term == "blurred" and method.start in ("hmrf", "labels"):
        clarity = min(max(1 - (noise - _LOUD) / _BLOBS, _LEAST_KEPT), 1)
        coarseness = min(thickness / _THICK + spread, 1)
        creep = min(max(sum(blur) / len(blur), _SHARPEST), 1) ** 0.5
        defaults |= {
            "length_weight": max(_smoothing_for(noise, reach), least_length_weight(blur)) * coarseness,
            "keep_curvature": (1 - _SHRINKING / reach**2) * clarity * (1 - min(_TEXTURE * spread**2, _MOST_TEXTURE)),
            "tolerance": clarity * tolerance / creep,
            "distance_weight": min(_DISTANCE + _MOST_DISTANCE * reach**2, _MOST_DISTANCE),
            "potential": "single-well",
        }
    else:
        defaults |= {
            "length_weight": _PLAIN_LEAST + noise**_PLAIN_POWER * (_PLAIN_IN_3D if len(blur) == 3 else _PLAIN_IN_2D),
            "keep_curvature": 0,
            "tolerance": tolerance,
            "distance_weight": _PLAIN_DISTANCE,
            "potential": "double-well",
        }
    # Rounded, so that the settings which a run records repeat it.
    values: dict[str, Any] = {name: float(f"{x:.3g}") if isinstance(x, float) else x for name, x in defaults.items()}
    given = {each.name: getattr(settings, each.name, None) for each in dataclasses.fields(Recipe)}
    values |= {name: value for name, value in given.items() if value is not None}
    values["curvature_reach"] = float(f"{reach:.3g}")
    values |= {"start": method.start, "data_term": method.data_term, "bias": bias, "false_rims": false_rims}
    return Recipe(**values)


def filled_in(settings: Settings, recipe: Recipe, **more: Any) -> Settings:
    """The settings, with the values that were set from the data."""
    values = dataclasses.asdict(recipe) | {"time_step": None} | more
    unset = (name for name, value in settings.applicable().items() if value is None)
    return settings.replace(**{name: values.get(name) for name in unset})


def _smoothing_for(noise: float, reach: float) -> float:
    relative = max(noise, _LEAST_NOISE) / _USUAL_NOISE
    power = NOISE_POWER if relative < 1 else min(_LEAST_POWER + _POWER_PER_REACH * reach**3, NOISE_POWER)
    return (_LENGTH + _LENGTH_PER_REACH * reach) * relative**power
