"""What one block's front tells the global model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..model.problem import BlockData
from ..model.update import Evidence, Model
from ..prepare.patches import patch_offsets
from ..prepare.sample import Sample
from ..voxels.blocks import Block
from ..voxels.lattice import pick
from .band import Front
from .energy import Assessment


class Feedback(NamedTuple):
    """Means over the patch round each point of the sample that lies in the block's core."""

    weights: np.ndarray  # components × points
    values: np.ndarray  # channels × components × points, without shading
    energy: float


def feedback(
    data: BlockData, block: Block, points: np.ndarray, front: Front, assessment: Assessment, regularisation: np.ndarray
) -> Feedback:
    lattice, count = data.lattice, len(data.problem.model.mixture)
    costs = np.multiply(assessment.costs, lattice.usable, out=assessment.costs)
    for _, part in front.parts:
        costs[front.voxels[part]] += regularisation[part]

    centres = lattice.flat_indices(points - [[part.start] for part in block.outer])
    patches = centres + (patch_offsets(data.problem.scan.spacing)[:, lattice.axes] @ lattice.steps)[:, None]
    labels, weights, values = (pick(each, patches) for each in (front.labels, assessment.weights, assessment.values))
    totals = np.zeros((count, len(centres)), np.float32)
    means = np.zeros((len(values), *totals.shape), np.float32)
    for k in range(count):
        if (chosen := labels == k + 1).any():
            counted = weights * chosen
            totals[k] = counted.sum(axis=0)
            means[:, k] = np.einsum("on,con->cn", counted, values) / (totals[k] + np.float32(1e-30))
    return Feedback(totals / len(patches), means, float(lattice.unflatten(costs)[block.inner].sum(dtype=float)))


def gathered(
    feedbacks: list[Feedback], points: np.ndarray, model: Model, sample: Sample, earlier: Evidence | None
) -> Evidence:
    """The blocks' evidence, which is for these `points`, on the whole sample. Elsewhere stage one's stands."""
    count, channels = model.mixture.means.shape
    weights = np.full((count, len(sample)), earlier is not None, np.float32)
    weights[:, points] = np.concatenate([each.weights for each in feedbacks], axis=-1)
    found = np.concatenate([each.values for each in feedbacks], axis=-1)
    if model.field is not None:
        found = model.field.apply(found, sample.off_grid(model.field.effective)[:, None, points])
    values = np.zeros((channels, *weights.shape), np.float32) + (0 if earlier is None else earlier.values)
    values[..., points] = found
    # After stage one, what counts is flat in the scan, and clear of the level set's boundaries.
    return Evidence(weights * (sample.weights if earlier is None else earlier.weights), values)
