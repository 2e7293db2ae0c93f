"""What an anatomy is. It says where and what; the engine draws the boundary.

A new one is a module with an `ANATOMY`, and its line in `presets.ANATOMIES`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import NamedTuple

import numpy as np

from ..presets import ANATOMIES
from ..result import Flag, Result
from ..settings import Settings
from ..voxels.blocks import Runner
from ..voxels.grid import Grid, Region, Voxels
from .identity import Identity

Relabelling = Callable[[np.ndarray, Region], np.ndarray]  # the labels may be a stack of several


class Subject(NamedTuple):
    """The scan as the user gave it. Every volume is 3D, and may lie on disk."""

    channels: tuple[Voxels, ...]
    grid: Grid
    mask: Voxels | None
    steered: bool  # means, seeds or a start of the user's define the classes
    runner: Runner
    priors: tuple[Voxels, ...] = ()


class Component(NamedTuple):
    """One Gaussian of a class."""

    label: int
    levels: tuple[float, ...]  # where its mean starts, in each channel's own unit
    prior: Voxels | None = None  # for all the components or for none


@dataclass(frozen=True)
class Layer:
    """One label that the level set draws against the rest, on top of the classes of intensity."""

    label: int
    position: Voxels  # the scan, scaled to 0 at the local level outside and 1 at that inside
    start: Voxels  # true inside
    noise: float  # of `position`; it sets the smoothing
    settings: Settings = Settings()  # of the level set
    starts_half_way: bool = False  # `start` then only says where to look, and may be rough


@dataclass(frozen=True)
class Guidance:
    """What an anatomy found in one scan. `relabel`, the layers and the priors go to other processes, so they pickle."""

    mask: Voxels | None = None  # in place of the user's
    channels: tuple[Voxels, ...] = ()  # for the fit, in place of the scan's
    channel_weights: tuple[float, ...] = ()  # how much each counts, where noise alone does not say; at most 1
    layers_only: bool = False  # there are no classes of intensity, and what no layer covers has label 0
    components: tuple[Component, ...] = ()  # without any, the classes are found in the scan
    order: tuple[int, ...] = ()  # the labels of classes found so, from the darkest up
    ranks: tuple[tuple[float, float], ...] = ()  # for each component, the quantiles between which its mean stays
    tissue_spread: float = 0.0  # how much a class varies in itself, over the weakest contrast; it weights the priors
    fixed_levels: bool = False
    intensity_range: tuple[float, float] | None = None  # that matters in the first channel
    curvature_reach: float | None = None  # the setting's default, where the anatomy's shapes have a size of their own
    calibrated: bool = False  # by default, no field is estimated
    false_rims: bool = True  # a middle class that is only a thin rim between two others is their blurred edge
    relabel: Relabelling | None = None  # gives a region's final labels, before the layers; it may change its argument
    known: Callable[[Region], np.ndarray | None] | None = None  # a region's labels, where they need no fit
    layers: tuple[Layer, ...] = ()
    identities: Mapping[int, Identity] = field(default_factory=dict)  # classes that only some scans have
    compartments: tuple[tuple[str, int, Voxels], ...] = ()  # a name for the part of a label that lies in a region
    figures: Mapping[str, float] = field(default_factory=dict)
    flags: tuple[Flag, ...] = ()


class Anatomy(NamedTuple):
    identities: tuple[Identity, ...]  # of labels 1, 2 and so on; none if the classes are not known beforehand
    guide: Callable[[Subject, Settings], Guidance]
    check: Callable[[Result], Iterable[Flag]] = lambda result: ()
    measure: Callable[[Result], Mapping[str, float]] = lambda result: {}  # figures that need the final labels


def anatomy_named(name: str) -> Anatomy:
    return import_module(f".{ANATOMIES[name]}", __package__).ANATOMY
