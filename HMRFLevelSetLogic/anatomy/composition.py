"""Which fat is subcutaneous or visceral, and which lung is left or right. Lengths are in millimetres."""

from __future__ import annotations

import numpy as np

from ..voxels.grid import Grid
from .coarse import box_of
from .hounsfield import GAS
from .morphology import close, dilate, erode, fill_slices, flood, large_parts, nearness, touching
from .patient import Patient

_FAT_BELOW = -40  # Hounsfield units; a cell that is a third muscle is above it
_SKIN = 5.0
_WALL_GAP = 14.0  # a ball that passes no gap between the muscles of the body's wall
_WALL = 6.0  # the thinnest that the wall is
_CAVITY = 22.0  # a ball that rolls through chest and belly, but not between ribs or out of the pelvis
_SURELY_ASIDE = 35.0  # no lung reaches further across the midline


def fat_depots(patient: Patient, bones: np.ndarray, lungs: np.ndarray) -> dict[str, np.ndarray]:
    """Regions of the coarse grid that leave none of it out.

    Subcutaneous fat lies outside the muscles. Visceral fat lies in the body's cavity: the wide space within the
    muscles and the skeleton that holds lung or the gas of bowel.
    """
    within, visceral = np.zeros((2, *patient.cells.shape), bool)
    if patient.body.any():
        box, step = box_of(patient.body), patient.step  # so that air round the scan changes nothing
        cells, envelope = patient.cells[box], patient.envelope[box] | lungs[box]
        gas = (cells < GAS) & ~lungs[box]
        open_air = touching(gas, ~envelope)
        lean = large_parts(~dilate(open_air, max(_SKIN, step.min()), step) & envelope & (cells > _FAT_BELOW), 0.02)
        inside = within[box] = fill_slices(close(lean | lungs[box], _WALL_GAP, step))
        space = erode(inside, _CAVITY + _WALL, step) & ~dilate(bones[box] | open_air, _CAVITY, step)
        markers = (lungs[box] | gas) & ~dilate(open_air, _CAVITY, step)
        core = touching(space, dilate(markers, _CAVITY / 2, step))
        # Closing takes in the corners that the ball leaves round a plaque or a clip.
        visceral[box] = inside & close(dilate(core, _CAVITY + _WALL / 2, step), _CAVITY, step)
    return {"subcutaneous fat": ~within, "visceral fat": visceral, "intermuscular fat": within & ~visceral}


def left_lung(patient: Patient, lungs: np.ndarray, grid: Grid) -> np.ndarray:
    """The region of the coarse grid that holds the left lung: a watershed parts the two where they are thinnest."""
    if not lungs.any():
        return lungs
    towards_left = np.reshape(grid.direction, (3, 3))[0, ::-1] * patient.step
    z, y, x = np.ix_(*[np.arange(n, dtype=np.float32) * by for n, by in zip(lungs.shape, towards_left, strict=True)])
    aside = z + y + x
    aside -= aside[large_parts(erode(patient.envelope | lungs, 2 * _SKIN, patient.step)) | lungs].mean()
    depth = nearness(~(lungs & (patient.cells < GAS)), 12, patient.step) // 10 + 1
    region = dilate(lungs, 2)
    left, right = (lungs & (side > _SURELY_ASIDE) for side in (aside, -aside))
    return np.where(touching(region, left | right), flood(depth * region, left, right), aside > 0)
