"""One object against the rest, on cells: a prior from where the strokes lie, their intensities, and a Potts term."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from ..prepare.statistics import SD_PER_MAD
from .cells import Cells
from .cut import Cut
from .shell import Shell

# The way runs from 0 at the object's own strokes to 1 at the shell and at foreign strokes.
_CORE, _BOUNDARY = 0.35, 0.72  # the way within which all is the object, and at which it is expected to end
_DEEP, _SHALLOW = 0.5, 0.35  # strokes further out than so many radii, as corrections are, start this far on the way
_CLEARANCE = 0.2  # radii round the object's strokes that are never beyond the shell, so that a correction can grow
_PRIOR = 6.0  # log odds over the whole way
_DOUBTED = 2.0  # the prior is 1 + this times weaker where the shell is a guess
_KEPT_BOUNDARY = 0.2  # `_BOUNDARY` counts as much as edges on this share of the boundary, which move it
_ROUNDED = 0.6  # where the shell is a guess, this much of the way is the share of its radius: no tube round a stroke
_SURFACE = 0.12  # the cost of a boundary without an edge, in log odds × the shell's radius
_ON_EDGE = 0.04  # the part of that cost which even the strongest edge leaves
_EDGE = 1.7  # in median steps between neighbours: a step that quarters the cost
_LEAST_EDGE = 0.02  # of the object's spread, added to that step, because a scan without noise has a median of 0
_LIKE = 0.5  # the most log odds for a like value: little, because the neighbours often look alike
_SELDOM, _MOST_SELDOM = 2.5, 1.5  # a log ratio past the first adds up to the second, as bone's does in muscle
_UNLIKE = 0.85  # the weight of a log ratio against
# The mixtures learn whatever the object takes in, so the strokes have a say of their own. They are a small sample: only
# the part of their log ratio past this counts, and only against.
_PAINTED_OUT = 2.0
_FOREIGN_STROKES = 10.0  # a painted cell's weight in the outside's mixture, where another's is 1
_CORE_WEIGHT, _CORE_SHARPNESS = 0.2, 20  # an unpainted cell's at first, which falls off at `_CORE`
_SURROUNDINGS = 1.3  # radii within which the outside's mixture is learnt
_BINS, _BINS_PER_UNIT = 192, 8  # the unit is the object's spread
_KERNEL = 2.4  # bins: the standard deviation of the mixtures' components
_OUTLIERS = 0.1  # the weight of each mixture's uniform component
_LEAST_SPREAD = 1e-3  # of the mean contrast in the box: the spread of an object without noise
_CERTAIN = 20.0  # log odds on a stroke
_ROUNDS, _ITERATIONS = 2, 40  # of learning the mixtures, and of each cut
_SHELL_CELLS = 3000  # enough for so smooth a surface
# Between rival objects: the least deviation of the strokes, in spreads; the most log odds lost; the blur, in cells.
_LEAST_DEVIATION, _MOST_LOST, _RIVALS_BLUR = 0.1, 4.0, 0.7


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
    beyond = foreign | (radii > 1) & (from_own > _CLEARANCE * shell.radius)
    to_shell = ndimage.distance_transform_edt(~beyond, cells.pitch) if beyond.any() else shell.radius
    way = np.minimum(from_deep / (from_deep + to_shell), (from_own + _SHALLOW * to_shell) / (from_own + to_shell))
    way += _ROUNDED * doubt * (radii - way)

    # Linear within the object's own spread and logarithmic beyond, so that air and metal do not set the scale.
    spread = SD_PER_MAD * np.median(np.abs(image[(way < _CORE) | own])) + _LEAST_SPREAD * np.abs(image).mean() + 1e-30
    image = 2 * np.arcsinh(image / (2 * spread))
    bins = np.clip(image * _BINS_PER_UNIT + _BINS / 2, 0, _BINS - 1).astype(np.intp)
    evenness = _evenness(image, cells, radii < 1)
    cut = Cut([_SURFACE * shell.radius / h * (_ON_EDGE + each) for h, each in zip(cells.pitch, evenness, strict=True)])

    inside, outside, boundary = _CORE_WEIGHT * special.expit(_CORE_SHARPNESS * (_CORE - way)), beyond, _BOUNDARY
    painted_out = np.minimum(_log_ratio(bins, own, foreign) + _PAINTED_OUT, 0)[bins]
    for _ in range(_ROUNDS):
        likeness = _likeness(
            bins, np.where(own, 1.0, inside), outside * (radii < _SURROUNDINGS) + _FOREIGN_STROKES * foreign
        )
        gains = _PRIOR * (boundary - way) / (1 + _DOUBTED * doubt) + likeness + painted_out
        odds = cut.solve(np.select([own, foreign], [_CERTAIN, -_CERTAIN], gains), _ITERATIONS)
        inside = _seeded(odds > 0, own)
        outside = ~inside
        # Strokes are about as loose all round, so the edges that show tell where the boundary is where none does.
        edged, ways = _boundary(inside, evenness, way)
        boundary = _BOUNDARY + np.sum(edged * (ways - _BOUNDARY)) / (edged.sum() + _KEPT_BOUNDARY * len(edged) + 1e-9)
    # The mixture has learnt whatever the object took in, so the strokes alone must speak between rivals.
    unlike = np.minimum(((image - image[own].mean()) / (image[own].std() + _LEAST_DEVIATION)) ** 2 / 2, _MOST_LOST)
    return Labelling(
        inside, odds - ndimage.gaussian_filter(unlike, _RIVALS_BLUR), float(edged.sum() / max(len(edged), 1))
    )


def _shell_at(cells: Cells, shell: Shell, corner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far out each cell lies, in the shell's radii, and the shell's doubt there."""
    few = Cells(cells.shape, cells.pitch, _SHELL_CELLS)
    radius, doubt = few.at_voxels(shell.towards(few.places() + corner).reshape(2, *few.shape))
    return np.linalg.norm(cells.places() + corner - shell.centre, axis=1).reshape(cells.shape) / radius, doubt


def _evenness(image: np.ndarray, cells: Cells, within: np.ndarray) -> list[np.ndarray]:
    """Between neighbours along each axis: 1 where the image is level, and 0 across an edge."""
    steps = [np.abs(np.diff(image, axis=axis)) * (cells.finest / cells.pitch[axis]) for axis in range(3)]
    near = [each[np.delete(within, 0, axis) | np.delete(within, -1, axis)] for axis, each in enumerate(steps)]
    usual = _EDGE * np.median(np.concatenate([*near, [0]])) + _LEAST_EDGE
    return [(1 + (each / usual) ** 2) ** -2 for each in steps]


def _log_ratio(bins: np.ndarray, *weights: np.ndarray) -> np.ndarray:
    """For each bin, of a mixture of narrow Gaussians for the inside over one for the outside."""
    counts = [ndimage.gaussian_filter1d(np.bincount(bins.ravel(), each.ravel(), _BINS), _KERNEL) for each in weights]
    inside, outside = (each / (each.sum() + 1e-9) + _OUTLIERS / _BINS for each in counts)
    return np.log(inside / outside)


def _likeness(bins: np.ndarray, inside: np.ndarray, outside: np.ndarray) -> np.ndarray:
    """Each cell's log odds by its intensity."""
    ratio = _log_ratio(bins, inside, outside)
    like = _LIKE * np.tanh(ratio / 2) + np.clip(ratio - _SELDOM, 0, _MOST_SELDOM)
    return np.where(ratio > 0, like, _UNLIKE * ratio)[bins]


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
