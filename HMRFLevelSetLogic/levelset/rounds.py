"""Alternates steps of the level set with updates of the constants and the field (Liang and Liu, section 2.3)."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..model.problem import Problem
from ..model.update import Evidence, UpdateRule, change, update
from ..prepare.sample import Sample
from ..voxels.blocks import Block, Runner
from .advance import State, advance
from .feedback import Feedback, gathered

# Steps between updates of the model. After stage one it is nearly right, and one early update is enough.
_FIRST_STEPS, _STEPS, _STEPS_AFTER_STAGE_ONE = 3, 8, 30
_STEADY = 0.015  # of the contrast: a model that moves less in a round has settled


class Learned(NamedTuple):
    problem: Problem
    states: list[State]
    energies: list[float]
    steady: bool  # the model, as opposed to the boundaries


def learn(
    problem: Problem,
    blocks: list[Block],
    points: list[np.ndarray],
    sample: Sample,
    earlier: Evidence | None,
    rule: UpdateRule,
    runner: Runner,
    until: float,
    on_round: Callable[[int, float], None],
) -> Learned:
    """Evolves these blocks together until they and the model have settled, or the steps have run out.

    `points` lists those of the sample in each block.
    """
    recipe = problem.recipe
    states: list[State | None] = [None] * len(blocks)
    feedbacks: list[Feedback | None] = [None] * len(blocks)
    energies: list[float] = []
    # Far from the object, a free field would explain the object away before the constants could tell it apart.
    holding_field = recipe.starts_far and not recipe.time_step
    left = limit = recipe.iterations
    steady = False
    while left > 0:
        usual = _STEPS_AFTER_STAGE_ONE if earlier else _STEPS
        steps = min(left, _FIRST_STEPS if not energies or recipe.time_step else usual)
        due = [i for i, state in enumerate(states) if not (steady and state and state.settled)]
        # A generator, since a list would keep every replaced state alive until the round ends.
        tasks = ((problem, blocks[i], states[i], steps, sample.voxels[:, points[i]]) for i in due)
        done = runner.done + (until - runner.done) * (steps / left if recipe.time_step else 0.55)
        for i, outcome in zip(due, runner.map(advance, tasks, done), strict=True):
            states[i], feedbacks[i] = outcome
        left = min(left - 1, limit - max(state.steps for state in states if state))
        energies.append(sum(feedback.energy for feedback in feedbacks if feedback))
        on_round(max(state.steps for state in states if state), energies[-1])

        evidence = gathered(
            [feedback for feedback in feedbacks if feedback], np.concatenate(points), problem.model, sample, earlier
        )
        model = problem.model
        for _ in range(2 if earlier else 1):  # a robust fit takes a few passes, and a round costs far more
            model = update(model, sample, evidence, replace(rule, degree=0, width=0) if holding_field else rule)
        # The mean of an uneven class can wander on, to no gain.
        slack = max(len(energies) - 1, 1) ** 2 if earlier else 1
        steady = change(problem.model, model, sample, evidence) < _STEADY * slack
        if steady and holding_field:
            steady = holding_field = False
        if steady and all(state and state.settled for state in states):
            break
        problem = replace(problem, model=model)
    return Learned(problem, [state for state in states if state], energies, steady)


def settle(problem: Problem, block: Block) -> State:
    """Takes a block from start to finish under a model that others have learned."""
    left, steps = problem.recipe.iterations, _STEPS_AFTER_STAGE_ONE if problem.recipe.data_term == "blurred" else _STEPS
    state = advance(problem, block, None, min(left, steps))[0]
    while (left := left - steps) > 0 and not state.settled:
        state = advance(problem, block, state, min(left, steps))[0]
    return state
