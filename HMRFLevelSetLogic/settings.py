"""The only definition of each parameter. Options, settings files and the Slicer panel derive from it."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from .errors import InputError
from .presets import ANATOMIES, PRESETS

MAX_CLASSES = 32
METHODS = ("two-stage", "hmrf", "lic", "fuzzy", "chan-vese")
_ANY = tuple(ANATOMIES)
_WITH_CLASSES = tuple(name for name in _ANY if name != "ct-bone")  # whose one boundary needs no model of intensities
_STEERABLE = tuple(name for name in _ANY if not name.startswith("ct-"))
_WITH_HMRF = ("two-stage", "hmrf")
_WITH_LEVEL_SET = ("two-stage", "lic", "fuzzy", "chan-vese")
_WITH_FIELD = ("two-stage", "hmrf", "lic", "fuzzy")


@dataclass(frozen=True)
class Parameter:
    """What a front end needs to offer one setting. A default of None means "set from the data"."""

    label: str
    help: str
    kind: type  # bool, int, float, str (one of `choices`) or tuple (of floats)
    default: Any = None
    minimum: float = -math.inf
    maximum: float = math.inf
    choices: tuple[str, ...] = ()
    unit: str = ""
    methods: tuple[str, ...] = METHODS
    anatomies: tuple[str, ...] = _WITH_CLASSES

    def checked(self, name: str, value: Any) -> Any:
        """The value in its own type, or an error that says what is allowed."""
        if value is None and self.default is None:
            return None
        if self.kind is str:
            if isinstance(value, str) and value.strip().lower() in self.choices:
                return value.strip().lower()
            allowed = "one of " + ", ".join(self.choices)
        elif self.kind is bool:
            if isinstance(value, bool):
                return value
            allowed = "true or false"
        elif self.kind is tuple:
            items: list[Any] = list(value) if isinstance(value, Iterable) else [None]
            if all(map(_is_number, items)):
                return tuple(map(float, items))
            allowed = "a list of numbers"
        else:
            if _is_number(value) and self.minimum <= value <= self.maximum and self.kind(value) == value:
                return self.kind(value)
            allowed = f"a {'whole ' if self.kind is int else ''}number from {self.minimum:g} to {self.maximum:g}"
        raise InputError(f"{name} must be {allowed}, not {value!r}")


def _is_number(value: Any) -> bool:
    return not isinstance(value, bool) and (
        isinstance(value, Integral) or isinstance(value, Real) and math.isfinite(value)
    )


def _setting(label: str, help: str, kind: type, default: Any = None, *limits: Any, **details: Any) -> Any:
    parameter = Parameter(label, help, kind, default, *limits, **details)
    return dataclasses.field(default=default, metadata={"parameter": parameter})


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How to segment. None means "set from the data"; lengths in voxels refer to the finest spacing."""

    # fmt: off
    classes: int | None = _setting(
        "Classes", "Number of intensity classes, air included. Estimated when not given.",
        int, None, 2, MAX_CLASSES)
    method: str = _setting(
        "Method", "two-stage is HMRF-EM and then the level set; hmrf is its first stage alone.",
        str, "two-stage", choices=METHODS, anatomies=_ANY)
    anatomy: str = _setting(
        "Anatomy", "What the scan shows. It fixes the classes and names them.",
        str, "none", choices=_ANY, anatomies=_ANY)
    bone_sensitivity: float = _setting(
        "Bone sensitivity", "Higher keeps more faint bone, and lets in more that is not bone.",
        float, 0.5, 0, 1, anatomies=("ct-bone", "ct-body"))
    means: tuple[float, ...] | None = _setting(
        "Starting means", "One starting intensity for each class, in place of k-means.",
        tuple, anatomies=_STEERABLE)
    bias: str | None = _setting(
        "Bias field", "How shading enters the scan. By default multiplicative, and none for Hounsfield units.",
        str, choices=("none", "multiplicative", "additive"), methods=_WITH_FIELD)
    field_degree: int | None = _setting(
        "Field degree", "Polynomial degree of the field's overall trend.",
        int, None, 0, 8, methods=_WITH_FIELD)
    field_width: float | None = _setting(
        "Field kernel", "Standard deviation of the kernel for local shading. 0 leaves the trend alone.",
        float, None, 0, 1000, unit="voxels", methods=_WITH_FIELD)
    field_in_em: bool = _setting(
        "Field inside EM", "Estimate the field in stage one already, and not only with the level set.",
        bool, True, methods=_WITH_HMRF)
    sample_size: int = _setting(
        "Sample size", "Most points on which the classes and the field are fitted.",
        int, 100_000, 1000, 4_000_000)
    gaussians: int = _setting(
        "Gaussians per class", "More than one suits a class made of several materials.",
        int, 1, 1, 4, methods=_WITH_HMRF, anatomies=_STEERABLE)
    denoising: float = _setting(
        "Denoising", "Strength of the edge-keeping filter, relative to the measured noise. 0 turns it off.",
        float, 1.0, 0, 10, methods=_WITH_HMRF)
    mixed_voxels: bool = _setting(
        "Model mixed voxels", "Treat a boundary voxel as a mix of the classes on its two sides.",
        bool, True, methods=_WITH_HMRF)
    potts_weight: float | None = _setting(
        "Neighbour weight", "Cost of each neighbour with another label, in log-likelihood.",
        float, None, 0, 100, methods=_WITH_HMRF)
    em_iterations: int = _setting(
        "EM iterations", "Most EM iterations on each level of the sample.",
        int, 40, 1, 1000, methods=_WITH_HMRF)
    start: str | None = _setting(
        "Start", "Where the level set starts. By default hmrf for two-stage, fuzzy-c-means for fuzzy, else k-means.",
        str, choices=("hmrf", "k-means", "fuzzy-c-means", "box", "labels"), methods=_WITH_LEVEL_SET)
    blur: float | None = _setting(
        "Scanner blur", "Standard deviation of the scanner's blur. Measured on the edges when not given.",
        float, None, 0, 4, unit="voxels", methods=("two-stage",))
    length_weight: float | None = _setting(
        "Length weight", "Weight of the smoothing, relative to the squared contrast. Follows the noise by default.",
        float, None, 0, 100, methods=_WITH_LEVEL_SET, anatomies=_ANY)
    keep_curvature: float | None = _setting(
        "Keep curvature", "Share of the smoothing that acts on changes of curvature, and so does not shrink holes.",
        float, None, 0, 1, methods=_WITH_LEVEL_SET, anatomies=_ANY)
    curvature_reach: float | None = _setting(
        "Curvature reach", "How far along a surface its curvature may stay the same. Larger for made parts.",
        float, None, 0.2, 3, unit="voxels", methods=_WITH_LEVEL_SET, anatomies=_ANY)
    distance_weight: float | None = _setting(
        "Distance weight", "Weight of the term that keeps the level set a distance.",
        float, None, 0, 10, methods=_WITH_LEVEL_SET)
    potential: str | None = _setting(
        "Potential", "Potential of the distance term.",
        str, choices=("double-well", "single-well"), methods=_WITH_LEVEL_SET)
    delta: str | None = _setting(
        "Delta function", "cosine acts near the boundary only; arctan reaches the whole band.",
        str, choices=("cosine", "arctan"), methods=_WITH_LEVEL_SET)
    delta_width: float | None = _setting(
        "Delta width", "Width of the smoothed step.",
        float, None, 0.25, 10, unit="voxels", methods=_WITH_LEVEL_SET)
    band_width: int | None = _setting(
        "Band width", "How far from the boundary the level set is evolved. 0 is the whole volume.",
        int, None, 0, 32, unit="voxels", methods=_WITH_LEVEL_SET)
    time_step: float | None = _setting(
        "Time step", "A fixed step, on intensities of 0 to 255 as in the papers. Adapts by default.",
        float, None, 0.0001, 10, methods=_WITH_LEVEL_SET)
    iterations: int | None = _setting(
        "Level-set steps", "Most steps of the level set.",
        int, None, 1, 10000, methods=_WITH_LEVEL_SET, anatomies=_ANY)
    tolerance: float | None = _setting(
        "Tolerance", "A boundary has settled when it moves less than this in a step (RMS).",
        float, None, 0, 1, unit="voxels", methods=_WITH_LEVEL_SET, anatomies=_ANY)
    fuzziness: float = _setting(
        "Fuzziness", "The exponent m of the memberships.",
        float, 2.0, 1.1, 5, methods=("fuzzy",))
    membership_power: float = _setting(
        "Membership power", "The power p of a voxel's own membership in the spatial term.",
        float, 1.0, 1, 10, methods=("fuzzy",))
    spatial_power: float = _setting(
        "Spatial power", "The power q of the neighbours' vote. 0 turns the spatial term off.",
        float, 2.0, 0, 10, methods=("fuzzy",))
    spatial_filter: str = _setting(
        "Spatial filter", "How the neighbours' memberships are pooled.",
        str, "mean", choices=("mean", "median", "wiener", "gaussian"), methods=("fuzzy",))
    # fmt: on

    def __post_init__(self) -> None:
        for name, parameter in PARAMETERS.items():
            object.__setattr__(self, name, parameter.checked(name, getattr(self, name)))
        _refuse_foreign(self.method, self.changed())
        if self.means is not None:
            if not 2 <= len(set(self.means)) == len(self.means) <= MAX_CLASSES:
                raise InputError(f"means must be 2 to {MAX_CLASSES} different numbers, one for each class")
            if self.classes not in (None, len(self.means)):
                raise InputError(f"there are {len(self.means)} means for {self.classes} classes; give one for each")

    @classmethod
    def preset(cls, name: str, /, **changes: Any) -> Settings:
        """A preset by name, with any changes."""
        if name.lower() not in PRESETS:
            raise InputError(f"there is no preset {name!r}; choose from {', '.join(PRESETS)}")
        return cls(**PRESETS[name.lower()].values).replace(**changes)

    def replace(self, /, **changes: Any) -> Settings:
        """A copy with these changes. A new method drops the old values that do not apply to it."""
        for name in changes.keys() - PARAMETERS.keys():
            raise InputError(f"there is no setting {name!r}; choose from {', '.join(PARAMETERS)}")
        given = [name for name, value in changes.items() if value is not None]
        foreign = any(self.method not in PARAMETERS[name].methods for name in given)
        if foreign and self.anatomy in PRESETS and self.method == PRESETS[self.anatomy].values.get("method"):
            # An anatomy's preset may leave a stage out, until a setting asks for it.
            changes = {"method": PARAMETERS["method"].default} | changes
        method = PARAMETERS["method"].checked("method", changes.get("method", self.method))
        _refuse_foreign(method, given)
        kept = {name: value for name, value in self.changed().items() if method in PARAMETERS[name].methods}
        return Settings(**kept | changes)

    def changed(self) -> dict[str, Any]:
        """The values that differ from the defaults."""
        return {name: getattr(self, name) for name, each in PARAMETERS.items() if getattr(self, name) != each.default}

    def applicable(self) -> dict[str, Any]:
        """Every value that the method uses. `Settings(**settings.applicable())` is a copy."""
        return {name: getattr(self, name) for name, each in PARAMETERS.items() if self.method in each.methods}


PARAMETERS: dict[str, Parameter] = {each.name: each.metadata["parameter"] for each in dataclasses.fields(Settings)}


def _refuse_foreign(method: str, names: Iterable[str]) -> None:
    for name in names:
        if method not in (methods := PARAMETERS[name].methods):
            raise InputError(f"{name} does not apply to the method {method}, only to {', '.join(methods)}")
