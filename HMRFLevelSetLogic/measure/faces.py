"""The faces between voxels of different labels, and the distances from one set of faces to another."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from ..voxels.blocks import default_threads, scattered
from ..voxels.slabs import slabs
from .distance import shifted

_MARGIN = 2  # voxels round the volume in the faces' numbering, so that a step to a near face never wraps round
_NEAR = _MARGIN - 0.5  # voxels within which faces are looked up, not searched for
MOST_SEARCHES = 100_000  # a search takes the longer the further it goes, so an even sample stands for any more faces
_AT_ONCE = 1 << 16


class Faces:
    """The faces of one grid. A face's number is 3 × that of the voxel before it, plus its axis."""

    def __init__(self, shape: tuple[int, ...], steps: np.ndarray) -> None:
        """`steps` holds one voxel's step along z, y and x, as three rows in millimetres."""
        self._shape, self._steps = tuple(n + 2 * _MARGIN for n in shape), steps
        self._areas = np.linalg.norm(np.cross(steps[[1, 2, 0]], steps[[2, 0, 1]]), axis=1)
        self._marks = np.zeros(math.prod(self._shape), np.uint8)  # a bit for each axis

    def by_label(self, labels: np.ndarray, judged: np.ndarray) -> dict[int, np.ndarray]:
        found = defaultdict(list)
        for region, axis in product(slabs(labels.shape), range(3)):
            longer = (*region[:axis], slice(region[axis].start, region[axis].stop + 1), *region[axis + 1 :])
            (behind, ahead), part, counted = shifted(axis, 1), labels[longer], judged[longer]
            differs = (part[behind] != part[ahead]) & counted[behind] & counted[ahead]
            at = np.unravel_index(np.flatnonzero(differs), differs.shape)
            voxels = tuple(index + (each.start + _MARGIN) for index, each in zip(at, region, strict=True))
            numbers = np.tile(3 * np.ravel_multi_index(voxels, self._shape) + axis, 2)
            owners = np.concatenate([part[behind][at], part[ahead][at]])
            order = np.argsort(owners, kind="stable")
            present, first = np.unique(owners.take(order), return_index=True)
            for label, own in zip(present.tolist(), np.split(numbers.take(order), first)[1:], strict=True):
                found[int(label)].append(own)
        return {label: np.concatenate(found.pop(label)) for label in list(found)}

    def distances(self, faces: np.ndarray, targets: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Distances from faces to their nearest targets, each with the area of the faces that are so far off."""
        for axis in range(3):
            self._marks[targets[targets % 3 == axis] // 3] |= 1 << axis
        left = []
        for axis in range(3):
            voxels, near = faces[faces % 3 == axis] // 3, self._near(axis)
            for start in range(0, len(voxels), _AT_ONCE):
                waiting = voxels[start : start + _AT_ONCE]
                for distance, offset, bit in near:
                    missed = self._marks.take(waiting + offset) & bit == 0
                    if hits := len(waiting) - np.count_nonzero(missed):
                        yield np.array([distance]), hits * self._areas[[axis]]
                        waiting = waiting[missed]
                left.append(3 * waiting + axis)
        self._marks[targets // 3] = 0
        if len(far := np.concatenate(left)):
            chosen = far[scattered(len(far), MOST_SEARCHES)]
            tree = KDTree(self._centres(targets), leafsize=32, balanced_tree=False, compact_nodes=False)
            distances = tree.query(self._centres(chosen), workers=default_threads())[0]
            yield distances, self._areas[chosen % 3] * (len(far) / len(chosen))

    def _near(self, axis: int) -> list[tuple[float, int, int]]:
        """The faces round one of this axis, the nearest first: distance, step in voxel numbers, and bit."""
        offsets = np.array(list(product(*[range(-_MARGIN, _MARGIN + 1)] * 3, range(3))))
        between_centres = offsets[:, :3] + (np.eye(3)[offsets[:, 3]] - np.eye(3)[axis]) / 2
        apart = np.linalg.norm(between_centres @ self._steps, axis=1)
        numbers = offsets[:, :3] @ (self._shape[1] * self._shape[2], self._shape[2], 1)
        within = apart <= _NEAR * np.linalg.norm(self._steps, -2)  # the shortest that a step of one voxel can be
        return sorted(zip(*(each[within].tolist() for each in (apart, numbers, 1 << offsets[:, 3])), strict=True))

    def _centres(self, faces: np.ndarray) -> np.ndarray:
        centres = np.empty((len(faces), 3))
        for start in range(0, len(faces), _AT_ONCE):
            voxels, axes = np.divmod(faces[start : start + _AT_ONCE], 3)
            indices = np.column_stack(np.unravel_index(voxels, self._shape)) + (np.eye(3) / 2).take(axes, axis=0)
            np.einsum("ij,jk->ik", indices, self._steps, out=centres[start : start + _AT_ONCE])
        return centres
