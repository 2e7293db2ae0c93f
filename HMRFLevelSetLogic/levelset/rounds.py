"""Alternates steps of the level set with updates of the constants and the field (paper A, section 2.3)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..job import Job
from ..model.update import Evidence, Fitting, Model, change, update
from ..prepare.sample import Sample
from ..run.blocks import Block, Runner
from .advance import Report, State, advance, models_mixing

FIRST_STEPS, STEPS = 3, 20
STEADY = 0.01  # of the contrast: a model that moves less in a round has settled


class Learned(NamedTuple):
    job: Job
    states: list[State]
    energies: list[float]
    steady: bool  # the model, as opposed to the boundaries


def learn(
    job: Job,
    blocks: list[Block],
    sample: Sample,
    earlier: Evidence | None,
    fitting: Fitting,
    runner: Runner,
    until: float,
    on_round: Callable[[int, float], None],
) -> Learned:
    """Evolves these blocks together until they and the model have settled, or the steps have run out."""
    settings = job.settings
    states: list[State | None] = [None] * len(blocks)
    reports: list[Report | None] = [None] * len(blocks)
    energies: list[float] = []
    # Far from the object, a free field would explain the object away before the constants could tell it apart.
    holding_field = settings.start in ("box", "labels") and not settings.time_step
    left, steady = settings.iterations or 0, False
    while left > 0:
        steps = min(left, FIRST_STEPS if not energies or settings.time_step else STEPS if earlier else 8)
        due = [i for i, state in enumerate(states) if not (steady and state and state.settled)]
        tasks = [(job, blocks[i], states[i], steps, True) for i in due]
        done = runner.done + (until - runner.done) * (steps / left if settings.time_step else 0.55)
        for i, outcome in zip(due, runner.map(advance, tasks, done), strict=True):
            states[i], reports[i] = outcome
        left -= steps
        energies.append(sum(report.energy for report in reports if report) * job.scan.scale[0] ** 2)
        on_round(max(state.steps for state in states if state), energies[-1])

        evidence = _gathered([report for report in reports if report], job.model, sample, earlier)
        model = update(job.model, sample, evidence, replace(fitting, degree=0, width=0) if holding_field else fitting)
        steady = change(job.model, model, sample, evidence) < STEADY
        if steady and holding_field:
            steady = holding_field = False
        if steady and all(state and state.settled for state in states):
            break
        job = replace(job, model=model)
    return Learned(job, [state for state in states if state], energies, steady)


def settle(job: Job, block: Block) -> State:
    """Takes a block from start to finish under a model that others have learned."""
    left = job.settings.iterations or 0
    state = advance(job, block, None, steps := min(left, FIRST_STEPS + STEPS), False)[0]
    while (left := left - steps) > 0 and not state.settled:
        state = advance(job, block, state, steps := min(left, STEPS), False)[0]
    return state


def _gathered(reports: list[Report], model: Model, sample: Sample, earlier: Evidence | None) -> Evidence:
    """The blocks' evidence on the whole sample. Where no block has any, stage one's stands."""
    count, channels = model.mixture.means.shape
    weights = np.zeros((count, *sample.nodes.shape), np.float32)
    values = np.zeros((channels, *weights.shape), np.float32)
    covered = np.zeros(sample.nodes.shape, bool)
    for report in reports:
        part = (..., *report.nodes)
        covered[part] = True
        weights[part], values[part] = (
            report.weights.reshape(weights[part].shape),
            report.values.reshape(values[part].shape),
        )
    weights, values, covered = map(sample.off_grid, (weights, values, covered))
    if model.field is not None:
        values = model.field.apply(values, sample.off_grid(model.field.effective)[:, None])
    if earlier is None:
        return Evidence(weights, values)
    # What counts is flat in the scan, and clear of the level set's boundaries.
    return Evidence(np.where(covered, weights, 1) * earlier.weights, np.where(covered, values, earlier.values))
