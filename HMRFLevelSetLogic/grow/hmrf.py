"""One object against the rest, on cells: a prior from where the strokes lie, their intensities, and a Potts term."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from .cells import Cells
from .cut import Cut
from .shell import OUTSKIRTS, Shell

# The way runs from 0 at the object's own strokes to 1 at the shell and at foreign strokes.
_CORE, _BOUNDARY = 0.35, 0.72  # the way within which all is the object, and at which it is expected to end
_DEEP, _SHALLOW = 0.5, 0.35  # strokes further out than so many radii, as corrections are, start this far on the way
_PRIOR = 6.0  # log odds over the whole way; a third of that where the shell is a guess
_ROUNDED = 0.6  # where the shell is a guess, this much of the way is the share of its radius: no tube round a stroke
_SURFACE = 0.12  # the cost of a boundary without an edge, in log odds × the shell's radius
_ON_EDGE = 0.04  # the part of that cost which even the strongest edge leaves
_EDGE = 1.7  # in median steps between neighbours: a step that quarters the cost
# Likeness hardly includes, because the neighbours often look alike; but a value seldom seen outside does.
_LIKE, _UNLIKE, _SELDOM = 0.5, 0.85, 2.5
_OWN_STROKES, _FOREIGN_STROKES = 2.0, 10.0  # a painted cell's weight in the mixtures, where another's is 1
_BINS, _BINS_PER_UNIT = 192, 8
_CERTAIN = 20.0
_ROUNDS, _ITERATIONS = 2, 40


class Labelling(NamedTuple):
    inside: np.ndarray
    claims: np.ndarray  # the higher claim wins a cell that two objects want
    support: float  # the share of the boundary that lies on an edge


def label_cells(
    image: np.ndarray, own: np.ndarray, foreign: np.ndarray, cells: Cells, shell: Shell, corner: np.ndarray
) -> Labelling:
    """`image` is 0 at the object's usual intensity. `own` and `foreign` are painted. `corner` is the box's place."""
    radii, doubt = _shell_at(cells, shell, corner)
    deep = own & (radii <= max(_DEEP, np.median(radii[own])))
    from_own, from_deep = (ndimage.distance_transform_edt(~each, cells.pitch) for each in (own, deep))
    beyond = foreign | (radii > 1) & (from_own > 0.2 * shell.radius)
    to_shell = ndimage.distance_transform_edt(~beyond, cells.pitch) if beyond.any() else shell.radius
    way = np.minimum(from_deep / (from_deep + to_shell), (from_own + _SHALLOW * to_shell) / (from_own + to_shell))
    way += _ROUNDED * doubt * (radii - way)

    # Linear within the object's own spread and logarithmic beyond, so that air and metal do not set the scale.
    spread = 1.48 * np.median(np.abs(image[(way < _CORE) | own])) + 1e-3 * np.abs(image).mean() + 1e-30
    image = 2 * np.arcsinh(image / (2 * spread))
    bins = np.clip(image * _BINS_PER_UNIT + _BINS / 2, 0, _BINS - 1).astype(np.intp)
    evenness = _evenness(image, cells, radii < 1)
    cut = Cut([_SURFACE * shell.radius / h * (_ON_EDGE + each) for h, each in zip(cells.pitch, evenness, strict=True)])

    fixed = np.select([own, foreign, beyond & (radii > OUTSKIRTS)], [_CERTAIN, -_CERTAIN, -_CERTAIN / 4], np.nan)
    inside, outside, boundary = 0.2 * special.expit(20 * (_CORE - way)), beyond, _BOUNDARY
    for _ in range(_ROUNDS):
        likeness = _likeness(
            bins, inside + _OWN_STROKES * deep + own, outside * (radii < 1.3) + _FOREIGN_STROKES * foreign
        )
        gains = _PRIOR * (boundary - way) / (1 + 2 * doubt) + likeness
        odds = cut.solve(np.where(np.isnan(fixed), gains, fixed), _ITERATIONS)
        inside = _seeded(odds > 0, own)
        outside = ~inside
        # Strokes are about as loose all round, so the edges that show tell where the boundary is where none does.
        edged, ways = _boundary(inside, evenness, way)
        boundary = _BOUNDARY + np.sum(edged * (ways - _BOUNDARY)) / (edged.sum() + 0.2 * len(edged) + 1e-9)
    # The mixture has learnt whatever the object took in, so the strokes alone must speak between rivals.
    unlike = np.minimum(((image - image[own].mean()) / (image[own].std() + 0.1)) ** 2 / 2, 4)
    return Labelling(inside, odds - ndimage.gaussian_filter(unlike, 0.7), float(edged.sum() / max(len(edged), 1)))


def _shell_at(cells: Cells, shell: Shell, corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far out each cell lies, in the shell's radii, and the shell's doubt there."""
    few = Cells(cells.shape, cells.pitch, 3000)  # enough for so smooth a surface
    radius, doubt = few.at_voxels(shell.towards(few.places() + corner).reshape(2, *few.shape))
    return np.linalg.norm(cells.places() + corner - shell.centre, axis=1).reshape(cells.shape) / radius, doubt


def _evenness(image: np.ndarray, cells: Cells, within: np.ndarray) -> list[np.ndarray]:
    """Between neighbours along each axis: 1 where the image is level, and 0 across an edge."""
    steps = [np.abs(np.diff(image, axis=axis)) * (cells.finest / cells.pitch[axis]) for axis in range(3)]
    near = [each[np.delete(within, 0, axis) | np.delete(within, -1, axis)] for axis, each in enumerate(steps)]
    usual = _EDGE * np.median(np.concatenate([*near, [0]])) + 0.02
    return [(1 + (each / usual) ** 2) ** -2 for each in steps]


def _likeness(bins: np.ndarray, *weights: np.ndarray) -> np.ndarray:
    """Each cell's log odds by its intensity, from a mixture of narrow Gaussians for the inside and for the outside."""
    counts = [ndimage.gaussian_filter1d(np.bincount(bins.ravel(), each.ravel(), _BINS), 2.4) for each in weights]
    inside, outside = (each / (each.sum() + 1e-9) + 0.1 / _BINS for each in counts)
    ratio = np.log(inside / outside)
    like = _LIKE * np.tanh(ratio / 2) + np.clip(ratio - _SELDOM, 0, 1.5)
    return np.where(ratio > 0, like, _UNLIKE * np.maximum(ratio, -3))[bins]


def _seeded(inside: np.ndarray, own: np.ndarray) -> np.ndarray:
    pieces, _ = ndimage.label(inside | own)
    return np.isin(pieces, np.unique(pieces[own]))


def _boundary(inside: np.ndarray, evenness: list[np.ndarray], way: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each face of the boundary, how surely it is on an edge, and its way."""
    edged, ways = [], []
    for axis, even in enumerate(evenness):
        faces = np.diff(inside, axis=axis)
        edged.append((1 - even[faces]) ** 2)
        ways.append((np.delete(way, 0, axis)[faces] + np.delete(way, -1, axis)[faces]) / 2)
    return np.concatenate(edged), np.concatenate(ways)
