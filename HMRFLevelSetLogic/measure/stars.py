"""Where a vertex is best collapsed to, and how far that moves the surface.

A star is a vertex's triangles. Seen along their mean normal, they and the fan that replaces them are two height fields
over one polygon. The last axis of each array runs over stars, and the one before it round their rings.
"""

from __future__ import annotations

import numpy as np

_LEAST_COSINE = 0.3  # between a triangle's normal and the direction in which its points slide
_LEAST_FATNESS = 0.005  # twice the area over the sum of the squared sides; 0.29 is equilateral
_LENGTH_COST = 0.005  # on flat ground the nearest neighbour is the best


def best_collapses(offsets: np.ndarray, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From the x, y and z of each ring about its vertex, and the neighbours that may be targets.

    Returns flat indices that turn each ring to begin at its target; the furthest moves along +x, +y, +z, -x, -y and
    -z; and whether the collapse is free of folds and slivers.
    """
    count, stars = allowed.shape
    following = np.roll(np.arange(count), -1)
    with np.errstate(all="ignore"):
        normals = _unit(_cross(offsets, offsets[:, following]))
        direction = _unit(normals.sum(axis=1, keepdims=True))
        sound = _dot(normals, direction).min(axis=0) >= _LEAST_COSINE
        across = _unit(_cross(direction, offsets[:, :1]))
        points = np.stack([_dot(offsets, axis) for axis in (across, _cross(direction, across), direction)])

        order = (_target(points, allowed, following) + np.arange(count)[:, None]) % count * stars + np.arange(stars)
        points = points.reshape(3, -1).take(order, axis=1)
        sound &= allowed.take(order[0]) & _well_shaped(points)
        ends = np.stack(_rise_and_fall(points))[:, None] * direction[:, 0]
    return order, np.concatenate([ends.max(axis=0), -ends.min(axis=0)]), sound


def _target(points: np.ndarray, allowed: np.ndarray, following: np.ndarray) -> np.ndarray:
    """The neighbour nearest to the vertex's tangent plane, of those from which the whole polygon can be seen."""
    u, v, height = points
    side_u, side_v = u[following] - u, v[following] - v
    areas = v[:, None] * side_u - u[:, None] * side_v + (u * side_v - v * side_u)  # of neighbour i with side j
    ring = np.arange(len(u))
    areas[ring, ring] = areas[following, ring] = np.inf
    room = areas.min(axis=1)
    lengths = u * u + v * v
    cost = (np.abs(height) + _LENGTH_COST * np.sqrt(lengths)) * (1 + 0.1 * lengths / room)
    return np.where(allowed & (room > 0), cost, np.inf).argmin(axis=0)


def _well_shaped(points: np.ndarray) -> np.ndarray:
    rays = points[:, 1:] - points[:, :1]
    one, other = rays[:, :-1], rays[:, 1:]
    normals, squares = _cross(one, other), _dot(rays, rays)
    sides = 2 * (squares[:-1] + squares[1:] - _dot(one, other))
    least = np.maximum(_LEAST_COSINE * np.sqrt(_dot(normals, normals)), _LEAST_FATNESS * sides)
    return (normals[2] > least).all(axis=0)


def _rise_and_fall(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The fan's greatest and least height over the star: at the vertex, or where a new edge crosses a spoke."""
    u, v, height = points
    turn = u[0] * v - v[0] * u  # twice the signed area between the target's spoke and each other

    side = u[1:-1] * v[2:] - v[1:-1] * u[2:]
    over = (side * height[0] - turn[2:] * height[1:-1] + turn[1:-1] * height[2:]) / (side - turn[2:] + turn[1:-1])
    at_vertex = np.where((turn[1:-1] >= 0) & (turn[2:] <= 0), over, 0)

    spoke, end = np.s_[1:, None], np.s_[2:-1]
    onward = u[spoke] * v[end] - v[spoke] * u[end]
    over = (onward * height[0] + turn[spoke] * height[end] - turn[end] * height[spoke]) / (turn[spoke] + onward)
    at_crossings = np.where((turn[spoke] * turn[end] > 0) & (onward * turn[end] > 0), over, 0)
    moves = np.concatenate([at_vertex, *at_crossings])
    return moves.max(axis=0, initial=0), moves.min(axis=0, initial=0)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.stack([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(_dot(vectors, vectors))
