"""What one block's front tells the global model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..model.problem import BlockData
from ..model.update import Evidence, Model
from ..prepare.sample import Sample, patch_offsets
from ..voxels.blocks import Block
from ..voxels.grid import Region
from ..voxels.lattice import pick
from .band import Front
from .energy import Assessment


class Feedback(NamedTuple):
    """Sums over the patch round each node of the sample that lies in the block's core."""

    nodes: Region
    weights: np.ndarray  # components × nodes
    values: np.ndarray  # channels × components × nodes, without shading
    energy: float


def feedback(
    data: BlockData, block: Block, front: Front, assessment: Assessment, regularisation: np.ndarray
) -> Feedback:
    lattice, nodes, count = data.lattice, data.problem.nodes, len(data.problem.model.mixture)
    costs = np.multiply(assessment.costs, lattice.usable, out=assessment.costs)
    for _, part in front.parts:
        costs[front.voxels[part]] += regularisation[part]

    own = nodes.inside(block.core)
    centres = lattice.flat_indices(nodes.voxels(own, block.outer))
    patches = centres + (patch_offsets(nodes.spacing)[:, lattice.axes] @ lattice.steps)[:, None]
    labels, weights, values = (pick(each, patches) for each in (front.labels, assessment.weights, assessment.values))
    totals = np.zeros((count, len(centres)), np.float32)
    means = np.zeros((len(values), *totals.shape), np.float32)
    for k in range(count):
        if (chosen := labels == k + 1).any():
            counted = weights * chosen
            totals[k] = counted.sum(axis=0)
            means[:, k] = np.einsum("on,con->cn", counted, values) / (totals[k] + np.float32(1e-30))
    return Feedback(own, totals / len(patches), means, float(lattice.unflatten(costs)[block.inner].sum(dtype=float)))


def gathered(feedbacks: list[Feedback], model: Model, sample: Sample, earlier: Evidence | None) -> Evidence:
    """The blocks' evidence on the whole sample. Where no block has any, stage one's stands."""
    count, channels = model.mixture.means.shape
    weights = np.zeros((count, *sample.nodes.shape), np.float32)
    values = np.zeros((channels, *weights.shape), np.float32)
    covered = np.zeros(sample.nodes.shape, bool)
    for each in feedbacks:
        part: tuple = (..., *each.nodes)
        covered[part] = True
        weights[part] = each.weights.reshape(weights[part].shape)
        values[part] = each.values.reshape(values[part].shape)
    weights, values, covered = map(sample.off_grid, (weights, values, covered))
    if model.field is not None:
        values = model.field.apply(values, sample.off_grid(model.field.effective)[:, None])
    if earlier is None:
        return Evidence(weights, values)
    # What counts is flat in the scan, and clear of the level set's boundaries.
    return Evidence(np.where(covered, weights, 1) * earlier.weights, np.where(covered, values, earlier.values))
