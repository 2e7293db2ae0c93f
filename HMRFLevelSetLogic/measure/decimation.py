"""Fewer triangles within a stated distance, by collapsing vertices onto neighbours, many at a time.

VTK's decimators only estimate their error, and exceed it several times over. Here a collapse slides each point of the
surface along one direction, and each triangle carries a box that holds the summed moves of all its points: the
successive mappings of Cohen, Manocha and Olano (1997). So the bound holds between the vertices too, and both ways.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..errors import Cancelled
from .mesh import Mesh, unit
from .slabs import Cancel

_TRIES = 3  # refused collapses in a row, after which a vertex stays
_LEAST_COSINE = 0.3  # between a triangle's normal and the direction in which its points slide
_LEAST_FATNESS = 0.02  # area over the sum of the squared sides; 0.144 is equilateral


class _Corners(NamedTuple):
    """Corner i belongs to triangle i // 3, whose vertices run `at`, `after`, `before`."""

    at: np.ndarray
    after: np.ndarray
    before: np.ndarray


def decimate(mesh: Mesh, tolerance: float, fixed: np.ndarray, cancel: Cancel = None) -> Mesh:
    """Keeps the topology, the `fixed` vertices, and the order and places of all the vertices that remain."""
    vertices, triangles = mesh
    count = len(vertices)
    tries = np.where(fixed, _TRIES, 0)
    boxes = np.zeros((len(triangles), 6))  # the furthest moves along +x, +y, +z, -x, -y and -z
    random = np.random.default_rng(0)
    while True:
        if cancel and cancel():
            raise Cancelled
        corners = _Corners(*(np.roll(triangles, -k, axis=1).ravel() for k in range(3)))
        going = _apart(corners, tries < _TRIES, random)
        if np.count_nonzero(going) <= len(triangles) // 500:
            break
        star = np.flatnonzero(going[corners.at])
        star = star[np.argsort(corners.at[star], kind="stable")]
        stars = at, after, before = _Corners(*(each[star] for each in corners))
        onto = _targets(vertices, stars, fixed, tries, random)
        stays = (after != onto) & (before != onto)
        fan = np.column_stack([onto, after, before])
        tries[going] += 1

        grown, spoilt = _slide(vertices, stars, onto, stays, boxes[star // 3])
        spoilt |= np.linalg.norm(np.maximum(grown[:, :3], grown[:, 3:]), axis=1) > tolerance
        going[at[spoilt | fixed[onto]]] = False
        done = going[at]
        going[at[done][_tears(corners, at[done], fan[done], stays[done], count)]] = False

        done = going[at]
        triangles = triangles.copy()
        triangles[star[done] // 3], boxes[star[done] // 3] = fan[done], grown[done]
        triangles, boxes = (np.delete(each, star[done & ~stays] // 3, axis=0) for each in (triangles, boxes))
        tries[going] = _TRIES
        tries[after[done & ~fixed[after]]] = 0
    remains = fixed.copy()
    remains[triangles] = True
    return Mesh(vertices[remains], (np.cumsum(remains) - 1)[triangles])


def _apart(corners: _Corners, free: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Many of the free vertices, no two of them in one triangle: Luby's independent set."""
    rank = random.permutation(len(free))
    chosen = np.zeros_like(free)
    at, after = corners.at, corners.after
    for _ in range(3):
        both = free[at] & free[after]
        at, after = at[both], after[both]
        wins = free.copy()
        wins[at[rank[at] > rank[after]]] = False
        chosen |= wins
        free[wins] = free[after[wins[at]]] = False
    return chosen


def _runs(at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each vertex's corners begin, and how many they are."""
    first = np.flatnonzero(np.diff(at, prepend=-1))
    return first, np.diff(first, append=len(at))


def _targets(
    vertices: np.ndarray, stars: _Corners, fixed: np.ndarray, tries: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """For each corner, the neighbour that its vertex collapses onto: the one nearest to its triangles' planes."""
    first, size = _runs(stars.at)
    spoke, other = (vertices.take(each, axis=0) - vertices.take(stars.at, axis=0) for each in stars[1:])
    normal = unit(np.cross(spoke, other))
    quadric = np.repeat(np.add.reduceat(normal[:, :, None] * normal[:, None], first), size, axis=0)
    cost = _dot(spoke, np.einsum("ijk,ik->ij", quadric, spoke)) + 1e-3 * _dot(spoke, spoke)
    cost *= random.random(len(cost)) ** (2 * tries[stars.at])  # after a refusal, give the others a chance
    # Never onto a fixed vertex: the next slab could join the same two, and four triangles would meet in that edge.
    cost[fixed[stars.after]] = np.inf
    cheapest = np.flatnonzero(cost == np.repeat(np.minimum.reduceat(cost, first), size))
    return np.repeat(stars.after[cheapest[_runs(stars.at[cheapest])[0]]], size)


def _slide(
    vertices: np.ndarray, stars: _Corners, onto: np.ndarray, stays: np.ndarray, boxes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each new triangle's box, and whether a triangle is a sliver or folds over when seen along the direction."""
    first, size = _runs(stars.at)
    origin = vertices.take(onto, axis=0)
    v, b, c = (vertices.take(each, axis=0) - origin for each in stars)
    old, new = np.cross(b - v, c - v), np.cross(b, c)
    direction = np.repeat(unit(np.add.reduceat(unit(old), first)), size, axis=0)
    fatness = [
        np.sqrt(_dot(normal, normal)) / 2 / sum(_dot(side, side) for side in (b - a, c - a, c - b))
        for a, normal in ((v, old), (0, new))
    ]
    spoilt = (_dot(unit(new), direction) < _LEAST_COSINE) | (fatness[1] < np.minimum(fatness[0], _LEAST_FATNESS))
    spoilt = (spoilt & stays) | (_dot(unit(old), direction) < _LEAST_COSINE)

    # The move is linear in the overlap of an old and a new triangle, so it peaks at that overlap's corners. They all
    # lie on the old spokes, which are therefore clipped to each new triangle. A spoke borders two old triangles.
    spokes = [stars.at * len(vertices) + each for each in stars[1:]]
    bordered = np.empty_like(boxes)
    bordered[np.argsort(spokes[0])] = boxes[np.argsort(spokes[1])]
    np.maximum(bordered, boxes, out=bordered)
    fans = np.flatnonzero(stays & ~np.repeat(np.logical_or.reduceat(spoilt, first), size))
    begin, many = (np.repeat(each, size)[fans] for each in (first, size))
    frames = np.stack([np.cross(c, direction), np.cross(direction, b), new], axis=1)[fans]
    frames /= _dot(new, direction)[fans, None, None]
    centre = np.einsum("ijk,ik->ji", frames, v[fans])
    grown = np.zeros_like(boxes)
    for k in range(many.max(initial=0)):
        these = np.flatnonzero(many > k)
        spoke = begin[these] + k
        start, end = centre[:, these], np.einsum("ijk,ik->ji", frames[these], b[spoke])
        enters, leaves = _clip(*(np.stack([s, t, 1 - s - t]) for s, t, _ in (start, end)))
        hit = enters <= leaves
        rows, spoke = fans[these[hit]], spoke[hit]
        for share in (enters[hit], leaves[hit]):
            move = (start[2, hit] + share * (end[2, hit] - start[2, hit]))[:, None] * direction[rows]
            grown[rows] = np.maximum(grown[rows], bordered[spoke] + np.hstack([move, -move]))
    return grown, spoilt


def _clip(start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where a segment enters and leaves a triangle, from 0 to 1, given its ends' barycentric coordinates."""
    start, end = start + 1e-9, end + 1e-9
    with np.errstate(divide="ignore", invalid="ignore"):
        zero = start / (start - end)
    enters = np.where(start < 0, np.where(end < 0, 2, zero), 0).max(axis=0)
    return enters, np.where(end < 0, zero, 1).min(axis=0)


def _tears(corners: _Corners, at: np.ndarray, fan: np.ndarray, stays: np.ndarray, count: int) -> np.ndarray:
    """Which corners belong to a collapse that would double an edge, or leave a vertex with two triangles."""
    onto, after, before = fan.T
    wing = np.full(count, -1)
    wing[at[before == onto]] = after[before == onto]
    wing_too = np.full(count, -1)
    wing_too[at[after == onto]] = before[after == onto]
    joins = stays & (after != wing_too[at])
    new = (np.minimum(onto, after) * count + np.maximum(onto, after))[joins]
    old = (np.minimum(corners.at, corners.after) * count + np.maximum(corners.at, corners.after))[
        corners.at < corners.after
    ]
    edges = np.sort(np.concatenate([old, new]))
    doubled = np.zeros(len(at), bool)
    doubled[joins] = np.isin(new, edges[1:][edges[1:] == edges[:-1]])

    valence = np.bincount(corners.at, minlength=count)
    loses = (after == wing[at]) | (after == wing_too[at]) | ((after == onto) & (valence[at] == 3))
    return doubled | (loses & ((valence - np.bincount(after[loses], minlength=count))[after] < 3))


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", a, b)
