"""How sharp a CT is, which its voxel size does not say. Lengths are in millimetres."""

from __future__ import annotations

import numpy as np

from ..voxels.grid import Voxels
from .morphology import box_maximum

_LINES = 48  # along each of the other two axes
_SPAN = 4.0  # either side of the widest edge
_STEEPEST = 0.003  # the share of the steps that are taken: edges of gas and bone that face along the line


def edge_widths(units: Voxels, spacing: np.ndarray) -> np.ndarray:
    """Along each axis, the height of the steepest edges over their slope. Under a Gaussian blur that is 2.5 σ."""
    widths = np.zeros(3)
    for axis, length in enumerate(spacing):
        strides = [1 if other == axis else -(-n // _LINES) for other, n in enumerate(units.shape)]
        lines = np.moveaxis(units[tuple(slice(None, None, n) for n in strides)], axis, 0)
        span = (min(max(round(_SPAN / length), 1), len(lines)), 0, 0)
        steps, heights = np.abs(np.diff(lines, axis=0)), (box_maximum(lines, span) + box_maximum(-lines, span))[1:]
        # A step next to a constant is the edge of padding or of a window, which the scanner did not blur.
        if (known := ~box_maximum(steps == 0, (1, 0, 0)) & np.isfinite(heights)).any():
            steep = known & (steps >= np.quantile(steps[known], 1 - _STEEPEST))
            widths[axis] = length * np.median(heights[steep] / steps[steep])
    return widths
