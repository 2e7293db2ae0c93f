"""One block's share of a round: start or resume its functions, take some steps, and report to the global model."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..grid import Region
from ..hmrf.labelling import label_block, nearest_labels
from ..job import BlockData, Job
from ..lattice import pick
from ..prepare.marks import read_labels
from ..prepare.sample import patch_offsets
from ..run.blocks import Block
from .band import Band, Front
from .blurred import BlurredFit, occupancy, start_within_voxels
from .clustering import LocalClustering
from .energy import Assessment, DataTerm
from .evolution import Evolution
from .fuzzy import FuzzyClustering, median_filter

NOISE_POWER = 1.15  # the length weight grows with this power of noise over contrast


class State(NamedTuple):
    front: Front
    fractions: np.ndarray  # of each node's voxel that its function fills, in 255ths
    steps: int
    settled: bool
    filtered: np.ndarray | None = None  # paper B's median, kept because it is slow; with its shading


class Report(NamedTuple):
    """The block's evidence at its part of the node grid."""

    nodes: Region
    weights: np.ndarray  # components × nodes
    values: np.ndarray  # channels × components × nodes, without shading
    energy: float


def models_mixing(job: Job) -> bool:
    return job.settings.method in ("two-stage", "hmrf") and job.settings.mixed_voxels


def advance(job: Job, block: Block, state: State | None, steps: int, reports: bool) -> tuple[State, Report | None]:
    """Takes at most `steps` steps. Changes none of its arguments, so a cluster may run it twice."""
    settings, data = job.settings, BlockData(job, block.outer)
    filtered = _prefilter(data, state) if settings.method == "fuzzy" else None
    band, front = _started(data) if state is None else _resumed(data, state.front)
    taken, settled = state.steps if state else 0, True
    if steps == 0 or not (len(band) or reports):
        return State(_packed(front), _bytes(occupancy(front.phi)), taken, settled), None

    energy = _data_term(data, band)
    free = None if data.seeds is None else pick(data.seeds, band.voxels) == 0
    evolution = Evolution(band, energy, settings, _length_weights(data, energy), free)
    for step in range(steps if len(band) else 0):
        before = np.clip(front.phi, -1, 1)
        evolution.step(front)
        taken += 1
        # The first step from rest is short, whatever is to come.
        if settled := step > 0 and _movement(before, front.phi) <= (settings.tolerance or 0):
            break
    front = front.painted()
    # A boundary that has run to the edge of its band has stopped there, not settled.
    at_edge = ~band.linked.all(axis=0) & ((front.phi > 0) != band.inside)
    settled &= not settings.band_width or np.count_nonzero(at_edge) <= 0.02 * len(band)
    report = _report(data, block, front, energy.assess(front), evolution) if reports else None
    return State(_packed(front), _bytes(energy.fractions(front.phi)), taken, settled, filtered), report


def _movement(before: np.ndarray, phi: np.ndarray) -> float:
    """The RMS change within a voxel of the boundary. A mean would overlook a small hole that is still opening."""
    after = np.clip(phi, -1, 1)
    zone = max(np.count_nonzero(np.abs(after) < 1), np.sqrt(len(phi)))
    after -= before
    return float(np.sqrt(np.square(after, out=after).sum() / zone))


def _bytes(fractions: np.ndarray) -> np.ndarray:
    return np.clip(fractions * 255 + 0.5, 0, 255).astype(np.uint8)


def _packed(front: Front) -> Front:
    return front._replace(voxels=front.voxels.astype(np.int32), velocity=front.velocity.astype(np.float16))


def _band(data: BlockData, labels: np.ndarray) -> Band:
    width = data.job.settings.band_width
    return Band(
        labels, data.lattice, len(data.job.model.mixture), 2 if width is None else width, models_mixing(data.job)
    )


def _resumed(data: BlockData, front: Front) -> tuple[Band, Front]:
    band = _band(data, front.labels)
    return band, band.resumed(front._replace(velocity=front.velocity.astype(np.float32)), 2)


def _started(data: BlockData) -> tuple[Band, Front]:
    job = data.job
    if job.settings.start in (None, "hmrf"):
        labels, denoised = label_block(data)
        band = _band(data, labels)
        within_voxels = models_mixing(job) or job.settings.method == "hmrf"
        return band, band.front(start_within_voxels(data, band, denoised) if within_voxels else band.stepped(1))
    labels = nearest_labels(data, data.values)[0]
    if job.scan.start is not None:
        given = job.start_labels[read_labels(job.scan.start, data.region, "the start")]
        given = data.lattice.flatten(given) * data.lattice.usable
        np.copyto(labels, given, where=given > 0)
    band = _band(data, data.with_seeds(labels))
    return band, band.front(band.stepped(1))


def _prefilter(data: BlockData, state: State | None) -> np.ndarray:
    field, lattice = data.job.model.field, data.lattice
    filtered = state.filtered if state else None
    if filtered is None:
        filtered = median_filter(lattice.flatten(data.job.scan.read(data.region)[0]), lattice)
    data.values = filtered
    if field is not None:
        data.values = field.correct(filtered, lattice.flatten(field.interpolate(field.effective, data.region)))
    return filtered


def _data_term(data: BlockData, band: Band) -> DataTerm:
    if data.job.settings.method == "fuzzy":
        return FuzzyClustering(data, band)
    return BlurredFit(data, band) if models_mixing(data.job) else LocalClustering(data, band)


def _length_weights(data: BlockData, energy: DataTerm) -> np.ndarray:
    """The setting holds for the weakest boundary. One with more contrast, or more gain, needs less smoothing."""
    settings, contrast = data.job.settings, energy.contrast
    weight = np.float32(settings.length_weight or 0)
    if settings.time_step:
        return weight / (2 * contrast**2)
    if energy.pins_boundary and data.stretch is not None:
        contrast = contrast * pick(data.stretch, energy.band.voxels)
    weakest = np.float32(np.hypot(data.job.model.mixture.contrast, data.job.noise / 4))
    return weight * np.exp(np.float32(NOISE_POWER) * np.log(np.clip(weakest / contrast, 0, 2)))


def _report(data: BlockData, block: Block, front: Front, assessment: Assessment, evolution: Evolution) -> Report:
    lattice, nodes = data.lattice, data.job.nodes
    costs = assessment.costs * lattice.usable
    if len(front.phi):
        regularisation = evolution.regularisation(front.phi)
        for _, part in front.parts:
            costs[front.voxels[part]] += regularisation[part]
    own = nodes.inside(block.core)
    frame = [int(axis in lattice.axes) for axis in range(3)]
    z, y, x = (
        np.arange(at.start, at.stop, at.step) + f for at, f in zip(nodes.voxels(own, block.outer), frame, strict=True)
    )
    centres = ((z[:, None, None] * lattice.shape[1] + y[:, None]) * lattice.shape[2] + x).ravel()
    patches = centres + (patch_offsets(nodes.spacing)[:, lattice.axes] @ lattice.steps)[:, None]
    labels, weights, values = (pick(each, patches) for each in (front.labels, assessment.weights, assessment.values))
    count = len(data.job.model.mixture)
    totals, means = (
        np.zeros((count, len(centres)), np.float32),
        np.zeros((len(values), count, len(centres)), np.float32),
    )
    for k in range(count):
        if (chosen := labels == k + 1).any():
            counted = weights * chosen
            totals[k] = counted.sum(axis=0)
            means[:, k] = np.einsum("on,con->cn", counted, values) / (totals[k] + np.float32(1e-30))
    return Report(own, totals / len(patches), means, float(lattice.unflatten(costs)[block.inner].sum(dtype=float)))
