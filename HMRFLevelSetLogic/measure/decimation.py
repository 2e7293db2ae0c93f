"""Fewer triangles within a stated distance, by collapsing vertices onto neighbours, many at a time.

VTK's decimators only estimate their error, and exceed it several times over. Here a collapse slides each point of the
surface along one direction, and each triangle carries a box that holds the summed moves of all its points: the
successive mappings of Cohen, Manocha and Olano (1997). So the bound holds between the vertices too, and both ways.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .mesh import Mesh
from .stars import best_collapses

_MOST_NEIGHBOURS = 6  # of a vertex that goes: the mean over a mesh, and larger stars gather more error
_MOST_AT_TARGET = 10  # of the one that it goes to, so that no fans of slivers form
_DRAWN = 0.4  # of the vertices in a round; more would mostly be each other's neighbours
_WORTH_A_ROUND = 0.02  # of the vertices; when fewer are left to try, a round costs more than it gains


class _Collapses(NamedTuple):
    """Vertices with equally many neighbours, one to a column. Each goes to the first of its ring."""

    spokes: np.ndarray  # the half-edges that leave it, anticlockwise
    ring: np.ndarray  # where they end
    boxes: np.ndarray  # of the triangles that take the place of its own

    def only(self, chosen: np.ndarray) -> _Collapses:
        return _Collapses(*(each.compress(chosen, axis=1) for each in self))


def decimate(mesh: Mesh, tolerance: float, fixed: np.ndarray) -> tuple[Mesh, np.ndarray]:
    """The lighter mesh, and the new number of each vertex that remains, in its place and order.

    The topology is kept. The vertices numbered in `fixed` all remain, and must include those on open edges.
    """
    edges = _HalfEdges(mesh, tolerance, fixed)
    waiting = edges.movable.copy()  # whose triangles have changed since they were last tried
    remains = np.ones_like(waiting)
    random = np.random.default_rng(0)
    while len(candidates := np.flatnonzero(waiting)) > _WORTH_A_ROUND * len(waiting):
        drawn = random.random(len(candidates)) * len(candidates) < _DRAWN * np.count_nonzero(remains)
        vertices, spokes = edges.apart(candidates[drawn], random)
        waiting[vertices] = False
        found = edges.without_twins(list(edges.allowed(vertices, spokes)))
        for each in found:
            remains[edges.head.take(_before(each.spokes[0]))] = False
            waiting[each.ring] = True
        edges.collapse(found)
        waiting &= edges.movable
    numbers = np.cumsum(remains) - 1
    triangles = edges.head.reshape(-1, 3).compress(edges.alive, axis=0)
    return Mesh(mesh.vertices.compress(remains, axis=0), numbers.take(triangles)), numbers


class _HalfEdges:
    """Half-edges 3t to 3t + 2 run round triangle t. `swing` is the next one, anticlockwise, out of the same vertex.

    Lengths are in units of the tolerance.
    """

    def __init__(self, mesh: Mesh, tolerance: float, fixed: np.ndarray) -> None:
        self.places = np.ascontiguousarray((mesh.vertices - mesh.vertices[0]).T / tolerance, np.float32)
        self.movable = np.ones(len(mesh.vertices), bool)
        self.movable[fixed] = False
        self.alive = np.ones(len(mesh.triangles), bool)
        self.boxes = np.zeros((len(mesh.triangles), 6), np.float32)  # the furthest moves along +x, +y, +z, -x, -y, -z
        self.head, tail = mesh.triangles.flatten(), np.roll(mesh.triangles, 1, axis=1).ravel()
        self.heir = np.arange(len(tail))  # of a half-edge whose triangle has gone
        self.first = np.empty(len(mesh.vertices), np.int64)
        self.first[tail] = self.heir

        # Sorting keys that end in their own index is several times faster than argsort. In one piece, they fit 63 bits.
        bits = len(tail).bit_length()
        keys = np.sort(self._edge(tail, self.head) << bits | self.heir)
        pairs = np.flatnonzero((keys[1:] ^ keys[:-1]) >> bits == 0)
        keys &= (1 << bits) - 1
        one, other = keys.take(pairs), keys.take(pairs + 1)
        twin = np.zeros_like(tail)
        twin[one], twin[other] = other, one
        self.swing = np.roll(twin.reshape(-1, 3), 1, axis=1).ravel()

    def _edge(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return np.minimum(one, other) * len(self.first) + np.maximum(one, other)

    def _round(self, first: np.ndarray, steps: int) -> np.ndarray:
        spokes = np.empty((steps + 1, len(first)), np.int64)
        spokes[0] = first
        for step in range(steps):
            self.swing.take(spokes[step], out=spokes[step + 1], mode="wrap")  # which needs no buffer
        return spokes

    def apart(self, vertices: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Those that outrank their neighbours in a draw, so that no two share a triangle, and their spokes."""
        spokes = self._round(self.first.take(vertices), _MOST_NEIGHBOURS)
        rank = np.zeros(len(self.first), np.uint16)
        rank[vertices] = own = random.integers(1, 1 << 16, len(vertices), np.uint16)
        wins = own > rank.take(self.head.take(spokes[:-1])).max(axis=0)
        return vertices[wins], spokes.compress(wins, axis=1)

    def allowed(self, vertices: np.ndarray, spokes: np.ndarray) -> Iterator[_Collapses]:
        """The collapses that keep the tolerance and, each by itself, the topology."""
        neighbours = (spokes[1:] == spokes[0]).argmax(axis=0) + 1
        for count in range(3, _MOST_NEIGHBOURS + 1):
            if not (alike := neighbours == count).any():
                continue
            own = spokes[:count].compress(alike, axis=1)
            ring = self.head.take(own)
            offsets = self.places.take(ring, axis=1) - self.places.take(vertices[alike], axis=1)[:, None]
            # Never onto a fixed vertex: the next piece could join the same two, in an edge of four triangles.
            order, moves, sound = best_collapses(offsets, self.movable.take(ring))
            boxes = moves + self.boxes.take(own // 3, axis=0).max(axis=0).T
            sound &= np.square(np.maximum(boxes[:3], boxes[3:])).sum(axis=0) <= 1
            found = _Collapses(own.take(order), ring.take(order), boxes).only(sound)
            yield found.only(self._keeps_topology(found.ring))

    def _keeps_topology(self, ring: np.ndarray) -> np.ndarray:
        """No new edge is there already (the link condition), and no piece is flattened into two triangles."""
        spokes = self._round(self.first.take(ring[0]), _MOST_AT_TARGET)
        closes = spokes[1:] == spokes[0]
        if len(ring) == 3:
            return ~closes[2:4].any(axis=0)
        return closes.any(axis=0) & ~(self.head.take(spokes[:-1])[:, None] == ring[2:-1]).any(axis=(0, 1))

    def without_twins(self, found: list[_Collapses]) -> list[_Collapses]:
        """Without the collapses that would make the same edge as another."""
        made = [self._edge(each.ring[0], each.ring[2:-1]) for each in found]
        edges = np.sort(np.concatenate([np.empty(0, np.int64), *made], axis=None))
        if not len(twice := edges[1:][edges[1:] == edges[:-1]]):
            return found
        return [each.only(np.isin(own, twice).sum(axis=0) == 0) for each, own in zip(found, made, strict=True)]

    def collapse(self, found: list[_Collapses]) -> None:
        """The first and the last triangle of each star go, and the next ones take over their outer edges."""
        rims, heirs = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for spokes, ring, boxes in found:
            returning = _before(spokes[1:-1])
            self.head[returning] = ring[0]
            self.boxes[spokes[1:-1] // 3] = boxes.T
            self.alive[spokes[[0, -1]] // 3] = False
            self.first[ring[[0, 1, -1]]] = spokes[1], _after(spokes[1]), returning[-1]
            rims += [_after(spokes[0]), _after(spokes[-1])]
            heirs += [spokes[1], returning[-1]]
        rim, heir = np.concatenate(rims), np.concatenate(heirs)
        self.heir[rim] = heir
        twin = self.heir.take(self.swing.take(_after(rim)))
        self.swing[_after(heir)], self.swing[_after(twin)] = twin, heir


def _after(edges: np.ndarray) -> np.ndarray:
    return edges + np.take((1, 1, -2), edges - edges // 3 * 3)


def _before(edges: np.ndarray) -> np.ndarray:
    return edges + np.take((2, -1, -1), edges - edges // 3 * 3)
