"""From a block's level-set functions to the four maps of a result."""

from __future__ import annotations

import numpy as np

from ..levelset.advance import State
from ..result import DEPTH_STEPS, Maps
from ..voxels.blocks import Block, extent
from ..voxels.lattice import pick, unflatten


def boundary_maps(state: State, table: np.ndarray, block: Block, spacing: tuple[float, ...]) -> Maps:
    """Of the block's core. `table` gives the label to show for each of the engine's."""
    front = state.front
    labels = pick(table, front.labels)
    rival, depth, share = labels.copy(), np.full_like(labels, 255), np.zeros_like(labels)
    for label, nodes in front.parts:
        voxels, phi, filled = front.voxels[nodes].astype(int), front.phi[nodes], state.fractions[nodes]
        other = np.where(phi > 0, pick(table, front.under[nodes]), table[label])
        distance = np.clip(np.abs(phi) * DEPTH_STEPS + 0.5, 1, 254).astype(np.uint8)
        visible = (pick(front.labels, voxels) <= label) & (other != pick(labels, voxels))
        nearest = np.flatnonzero(visible & (distance < pick(depth, voxels)))
        voxels = pick(voxels, nearest)
        rival[voxels], depth[voxels] = pick(other, nearest), pick(distance, nearest)
        share[voxels] = pick(np.where(phi > 0, 255 - filled, filled), nearest)
    flat = (labels, rival, depth, share)
    return Maps(*(np.array(unflatten(each, extent(block.outer), spacing)[block.inner]) for each in flat))
