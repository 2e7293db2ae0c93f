"""Tells the lungs from other gas in a CT, in any orientation. Lengths are in millimetres, volumes in millilitres.

Lung is gas that is spongy (denser than free air, even away from its walls) and lies inside the body.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..voxels.grid import Region
from .coarse import box_of
from .morphology import close, dilate, erode, grow, touching
from .patient import Patient

_VESSELS = 6.0  # the radius of the largest that run inside a lung
_GAS, _PLEURA = -450, -300  # Hounsfield units of a cell that is mostly gas, and of one that still holds some
_SPONGY, _DENSE = -960, -900  # above free air with its noise; and above any gas in the stomach, with its scatter
_BULLA = 13.0  # the radius of a ball that fits no windpipe
_THINNEST_SLAB = 30.0  # a thinner scan counts as this thick, so that limits on volume hold for a single slice too
_WHOLE_LUNG, _LOBE, _SEGMENT = 700, 300, 60  # the smaller a part is, the more clearly it must be spongy
_EDGE = 30.0  # how far a lung's edges, too thin to have an inside, reach beyond it
_RIB, _RIB_WITHIN = 130, 15.0  # Hounsfield units of a cell that holds some bone, and how near a lung lies to one
_SHORTEST_BASE = 35.0  # longer than a bubble in the bowel
_TRUNK = 33_000  # mm²; a section wider than any head's


class Lungs(NamedTuple):
    """On the coarse grid."""

    region: np.ndarray  # generous: gas inside it is lung, and gas elsewhere is air
    filled: np.ndarray  # with the vessels, nodules and scars


def find_lungs(patient: Patient) -> Lungs:
    lungs = Lungs(*np.zeros((2, *patient.cells.shape), bool))
    if patient.body.any():
        box = box_of(patient.body)  # so that air round the scan changes nothing
        lungs.region[box], lungs.filled[box] = _Chest(patient, box).lungs()
    return lungs


class _Chest:
    def __init__(self, patient: Patient, box: Region) -> None:
        units, step = self.units, self.step = patient.cells[box], patient.step  # NaN is neither gas nor body
        self.millilitres = np.maximum(step, _THINNEST_SLAB / np.array(units.shape)).prod() / 1000
        self.gas = units < _GAS
        self.body, self.enclosed = patient.body[box], patient.envelope[box] & self.gas
        self.inner = erode(self.gas)
        weight = ndimage.uniform_filter(self.inner.astype(np.float32), 3)
        total = ndimage.uniform_filter(np.where(self.inner, units, np.float32(0)), 3)
        self.spongy = self.inner & (total > _SPONGY * weight)
        self.clipped = patient.units.floor is not None
        if self.clipped:  # a window hides what is spongy
            self.spongy = self.inner & self.enclosed

    def lungs(self) -> Lungs:
        # Wide pockets count as well, for emphysema; the windpipe is too narrow, so it joins nothing to the lungs.
        wide = dilate(erode(self.enclosed, _BULLA, self.step), _BULLA, self.step)
        lungs = np.zeros(self.gas.shape, bool)
        for box, part in self._parts(self.spongy | (wide & self.inner), 30):
            lungs[box] |= part & self._is_lung(box, part)
        for box, part in self._parts(self.enclosed & ~touching(self.enclosed, lungs), 2):
            lungs[box] |= part & self._is_base(box, part)
        if not lungs.any():
            return Lungs(lungs, lungs)
        free_air = dilate(self.inner & ~self.spongy & ~lungs)
        lungs = grow(dilate(lungs), (self.units < _PLEURA) & ~free_air, _EDGE, self.step)
        margin = dilate(lungs, 7, self.step) & ~free_air & (self.enclosed | ~self.gas)
        filled = np.zeros_like(lungs)
        for box, part in self._parts(lungs & (self.units < _PLEURA), 1):  # one by one, or closing would join the two
            filled[box] |= ndimage.binary_fill_holes(close(part, _VESSELS, self.step))
        return Lungs(margin | filled | close(lungs, 8, self.step), filled)

    def _parts(self, mask: np.ndarray, least: float) -> Iterator[tuple[Region, np.ndarray]]:
        """Each connected part of at least this volume, in a box with room around it."""
        parts, _ = ndimage.label(mask)
        volumes = np.bincount(parts[mask], minlength=1) * self.millilitres
        boxes, room = ndimage.find_objects(parts), np.ceil(_RIB_WITHIN / self.step).astype(int)
        for label in np.flatnonzero(volumes > least):
            box = tuple(slice(max(0, at.start - n), at.stop + n) for at, n in zip(boxes[label - 1], room, strict=True))
            yield box, parts[box] == label

    def _is_lung(self, box: Region, part: np.ndarray) -> bool:
        volume, spongy = part.sum() * self.millilitres, np.mean(self.spongy[box][part])
        dense = np.median(self.units[box][part]) > _DENSE
        if not (volume > _WHOLE_LUNG and spongy > 0.25 or spongy > 0.6 and volume > (_SEGMENT if dense else _LOBE)):
            return False
        if not self._by_ribs(box, part, 0.02):
            return False
        if np.mean(self.enclosed[box][part]) > 0.5:
            return True
        # Cut open by a narrow field of view. Unlike a cushion, it has the body on all its other sides.
        wall = dilate(part, 2) & ~dilate(part) & np.isfinite(self.units[box])
        solid, body = np.sum(self.units[box][wall] > -600), np.sum(self.body[box][wall])
        return bool(solid > 0.75 * wall.sum() and body > 0.4 * wall.sum())

    def _is_base(self, box: Region, part: np.ndarray) -> bool:
        """The little of a lung that reaches into a scan of the belly or neck, too thin to have much of an inside."""
        if np.mean(self.units[box][part] < -940) > 0.1 and not self.clipped or not self._by_ribs(box, part, 0.25):
            return False
        if max(np.ptp(at) * size for at, size in zip(np.nonzero(part), self.step, strict=True)) < _SHORTEST_BASE:
            return False
        for axis in range(3):
            for end, reached in ((0, box[axis].start == 0), (-1, box[axis].stop >= self.gas.shape[axis])):
                section = self.body.take(end, axis).sum() * self.step.prod() / self.step[axis]
                if reached and part.take(end, axis).any() and section > _TRUNK:
                    return True
        return False

    def _by_ribs(self, box: Region, part: np.ndarray, share: float) -> bool:
        return bool(np.mean(dilate(self.units[box] > _RIB, _RIB_WITHIN, self.step)[part]) > share)
