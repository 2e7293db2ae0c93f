"""One block's share of a round: start or resume its functions, take some steps, and inform the global model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..hmrf.labelling import label_block, nearest_labels
from ..model.problem import BlockData, Problem
from ..prepare.marks import read_labels
from ..voxels.blocks import Block
from .band import Band, Front
from .blurred import BlurredFit, occupancy, start_within_voxels
from .clustering import LocalClustering
from .energy import DataTerm
from .evolution import Evolution
from .feedback import Feedback, feedback
from .fuzzy import FuzzyClustering, median_filter

_DATA_TERMS: dict[str, type[DataTerm]] = {
    "blurred": BlurredFit,
    "clustering": LocalClustering,
    "fuzzy": FuzzyClustering,
}


class State(NamedTuple):
    front: Front
    fractions: np.ndarray  # of each node's voxel that its function fills, in 255ths
    steps: int
    settled: bool
    filtered: np.ndarray | None = None  # the fuzzy method's median, kept because it is slow; with its shading


def advance(
    problem: Problem, block: Block, state: State | None, steps: int, points: np.ndarray | None = None
) -> tuple[State, Feedback | None]:
    """Takes at most `steps` steps. Changes none of its arguments, so a cluster may run it twice.

    Given `points` of the sample, as z, y, x × points, it also returns what it finds there.
    """
    recipe, data = problem.recipe, BlockData(problem, block.outer)
    filtered = _prefilter(data, state) if recipe.data_term == "fuzzy" else None
    band, front = _started(data) if state is None else _resumed(data, state.front)
    taken, settled = state.steps if state else 0, True
    if steps == 0 or not (len(band) or points is not None):
        return State(_packed(front), _bytes(occupancy(front.phi)), taken, settled), None

    energy = _DATA_TERMS[recipe.data_term](data, band)
    evolution = Evolution(data, energy, front)
    for step in range(steps if len(band) else 0):
        taken += 1
        moved, tolerance = evolution.step(), recipe.tolerance
        # The first step from rest is short, whatever is to come.
        if settled := step > 0 and tolerance > 0 and moved <= max(tolerance, energy.precision()):
            break
    front = front.painted()
    # Stage one's boundary is within a voxel of its place. One that presses on is only following a slope of haze.
    settled = settled and (recipe.start == "hmrf" and recipe.data_term == "blurred" or not evolution.held_back())
    state = State(_packed(front), _bytes(energy.fractions(front.phi)), taken, bool(settled), filtered)
    if points is None:
        return state, None
    regularisation = evolution.regularisation()
    del evolution  # or its arrays and the feedback's together would set the run's peak memory
    return state, feedback(data, block, points, front, energy.assess(front), regularisation)


def _bytes(fractions: np.ndarray) -> np.ndarray:
    return np.clip(fractions * 255 + 0.5, 0, 255).astype(np.uint8)


def _packed(front: Front) -> Front:
    return front._replace(voxels=front.voxels.astype(np.int32), velocity=front.velocity.astype(np.float16))


def _band(data: BlockData, labels: np.ndarray) -> Band:
    recipe = data.problem.recipe
    count = len(data.problem.model.mixture)
    return Band(labels, data.lattice, count, recipe.band_width, touching=recipe.data_term == "blurred")


def _resumed(data: BlockData, front: Front) -> tuple[Band, Front]:
    band = _band(data, front.labels)
    return band, band.resumed(front._replace(velocity=front.velocity.astype(np.float32)), 2)


def _started(data: BlockData) -> tuple[Band, Front]:
    problem = data.problem
    if problem.recipe.start == "hmrf":
        labels, denoised = label_block(data)
        band = _band(data, labels)
        phi = start_within_voxels(data, band, denoised) if problem.recipe.data_term == "blurred" else band.stepped(1)
        return band, band.front(phi)
    labels = nearest_labels(data, data.values)[0]
    if problem.scan.start is not None:
        given = problem.start_labels[read_labels(problem.scan.start, data.region, "the start")]
        given = data.lattice.flatten(given) * data.lattice.usable
        np.copyto(labels, given, where=given > 0)
    band = _band(data, data.with_seeds(labels))
    return band, band.front(band.stepped(1))


def _prefilter(data: BlockData, state: State | None) -> np.ndarray:
    field, lattice = data.problem.model.field, data.lattice
    filtered = state.filtered if state else None
    if filtered is None:
        filtered = median_filter(lattice.flatten(data.problem.scan.read(data.region)[0]), lattice)
    data.values = filtered
    if field is not None:
        data.values = field.correct(filtered, lattice.flatten(field.nodes.interpolate(field.effective, data.region)))
    return filtered
