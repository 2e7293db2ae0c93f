"""From a scan to a result: prepare, HMRF-EM, level set, measure."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..levelset.advance import State
from ..levelset.rounds import learn
from ..prepare.scan import Scan, checked_scan
from ..result import Flag, Maps, Result, Stage
from ..settings import Settings
from ..voxels.blocks import Block, Runner, learning_blocks, running, split
from ..voxels.grid import Grid, WritableVoxels
from .finishing import Posteriors, Relabelling, ReportedField, finish
from .flags import quality_flags
from .plan import Plan, make_plan
from .tally import Tally

STAGE_ONE, STAGE_TWO = "HMRF-EM", "level set"


def segment(
    image: Any,
    spacing: Sequence[float] | Grid | None = None,
    *,
    settings: Settings | None = None,
    mask: Any = None,
    channels: Sequence[Any] = (),
    seeds: Any = None,
    priors: Sequence[Any] = (),
    start: Any = None,
    names: Mapping[int, str] | None = None,
    threads: int | None = None,
    progress: Callable[[float, str], None] | None = None,
    cancel: Callable[[], bool] | None = None,
    on_iteration: Callable[[str, int, float], None] | None = None,
    allocate: Callable[[tuple[int, ...]], WritableVoxels] | None = None,
    executor: Executor | None = None,
) -> Result:
    """Segments a 2D or 3D scan.

    `image` is an array, a SimpleITK image, or `Voxels` on disk. `spacing` follows the array's axes, or is a whole
    `Grid`. Every other volume has the image's shape:

    - `mask`: non-zero where to segment.
    - `channels`: more scans of the same subject.
    - `seeds`: painted labels, 0 elsewhere. They define the classes, which keep the seeds' values as labels.
    - `priors`: one probability map for each class, in label order.
    - `start`: labels that start the level set.

    `names` names classes by label. `progress` gets the share done and the stage; `on_iteration` the stage, the
    iteration and the energy; `cancel` is polled, and True raises `Cancelled`. All three run on the calling thread.
    `allocate` makes each zeroed uint8 map of the result, and `executor` runs the blocks in place of `threads` threads.

    Raises `InputError` for input that cannot be used.
    """
    if not isinstance(settings := settings or Settings(), Settings):
        raise InputError(f"settings must be a Settings, such as Settings.preset('general'), not {settings!r}")
    scan, shape = checked_scan(image, spacing, mask, channels, seeds, priors, start)
    with running(threads, executor, progress, cancel) as runner:
        run = _Run(runner, on_iteration or (lambda stage, iteration, energy: None))
        return run.result(scan, shape, settings, names or {}, allocate or (lambda shape: np.zeros(shape, np.uint8)))


class _Run:
    def __init__(self, runner: Runner, on_iteration: Callable[[str, int, float], None]) -> None:
        self._runner, self._on_iteration = runner, on_iteration
        self._timings: dict[str, float] = {}
        self._warnings: list[Flag] = []
        self._stages: list[Stage] = []

    @contextmanager
    def _timed(self, name: str, stage: str) -> Iterator[None]:
        self._runner.progress(stage=stage)
        begun = time.perf_counter()
        yield
        self._timings[name] = time.perf_counter() - begun

    def result(
        self,
        scan: Scan,
        shape: tuple[int, ...],
        settings: Settings,
        names: Mapping[int, str],
        allocate: Callable[[tuple[int, ...]], WritableVoxels],
    ) -> Result:
        if settings.anatomy.startswith("brain") and scan.mask is None:
            with self._timed("brain mask", "Finding the brain"):
                scan = self._with_brain_mask(scan, settings)
        with self._timed("model", "Sampling the scan"):
            plan = self._planned(scan, settings, names)
        # The whole-volume band has a function for each label at every voxel.
        functions = len(plan.problem.model.mixture) if plan.problem.settings.band_width == 0 else 1
        blocks = split(plan.survey.box, parts=min(functions, 16))
        states: list[State | None] = [None] * len(blocks)
        energies: list[float] = []
        steady = True
        if settings.method != "hmrf":
            with self._timed("level set", "Refining the boundaries"):
                plan, energies, steady = self._learned(plan, blocks, states)
        with self._timed("labels", "Labelling"):
            relabelling = self._relabelling(plan)
            maps = Maps(*(written := [allocate(scan.grid.shape) for _ in Maps._fields]))
            tally = Tally(plan)
            tasks = [(plan.problem, block, state, relabelling) for block, state in zip(blocks, states, strict=True)]
            for block, finished in zip(blocks, self._runner.map(finish, tasks, 0.99), strict=True):
                for whole, part in zip(written, finished.maps, strict=True):
                    whole[block.core] = part[...]
                tally.add(block, finished)
            classes, histogram = tally.described()
        if settings.method != "hmrf":
            self._stages.append(_level_set_stage(plan.problem.settings, tally, steady, energies))
        self._runner.progress(1.0)
        problem = plan.problem
        return Result(
            problem.settings,
            scan.grid,
            classes,
            [*self._warnings, *quality_flags(plan, classes, self._stages)],
            tuple(self._stages),
            self._timings,
            problem.noise * problem.scan.scale[0],
            histogram,
            tuple(variance**0.5 for variance in problem.blur),
            scan.channels[0],
            maps,
            shape,
            ReportedField.of(problem),
            Posteriors(problem, maps.labels, relabelling),
        )

    def _with_brain_mask(self, scan: Scan, settings: Settings) -> Scan:
        from ..anatomy.brain import find_brain

        brain = find_brain(scan.channels[0], scan.grid.spacing, settings.anatomy.removeprefix("brain-"))
        if brain.doubt:
            self._warnings.append(Flag("implausible-mask", f"Check the brain mask: {brain.doubt}."))
        return replace(scan, mask=brain.mask) if brain.mask.any() else scan

    def _planned(self, scan: Scan, settings: Settings, names: Mapping[int, str]) -> Plan:
        energies: list[float] = []

        def on_energy(energy: float) -> None:
            energies.append(energy)
            self._runner.progress(min(0.05 + 0.005 * len(energies), 0.15))
            self._on_iteration(STAGE_ONE, len(energies), energy)

        plan = make_plan(scan, settings, names, self._runner, on_energy)
        if plan.fit is not None:
            limit = f"it reached the limit of {settings.em_iterations} iterations"
            reason = "the means and the field stopped changing" if plan.fit.converged else limit
            self._stages.append(Stage(STAGE_ONE, len(energies), plan.fit.converged, reason, tuple(energies)))
        return plan

    def _learned(self, plan: Plan, blocks: list[Block], states: list[State | None]) -> tuple[Plan, list[float], bool]:
        """Evolves the blocks that refine the model, and leaves their states in `states`."""
        chosen = learning_blocks(blocks, _has_edges(plan, blocks))
        until = 0.15 + 0.8 * len(chosen) / len(blocks)
        learned = learn(
            plan.problem,
            [blocks[i] for i in chosen],
            plan.survey.sample,
            plan.fit.evidence if plan.fit and plan.fitting.robust else None,
            plan.fitting,
            self._runner,
            until,
            lambda steps, energy: self._on_iteration(STAGE_TWO, steps, energy),
        )
        for i, state in zip(chosen, learned.states, strict=True):
            states[i] = state
        return replace(plan, problem=learned.problem), learned.energies, learned.steady

    def _relabelling(self, plan: Plan) -> Relabelling:
        table, scan = plan.classes.table(plan.problem.model.mixture), plan.problem.scan
        if plan.problem.settings.anatomy != "ct-body":
            return Relabelling(table)
        from ..anatomy.body import AIR, LUNG
        from ..anatomy.lungs import find_lungs

        return Relabelling(table, (find_lungs(scan.channels[0], scan.grid.spacing), AIR, LUNG))


def _has_edges(plan: Plan, blocks: list[Block]) -> list[bool]:
    sample, problem = plan.survey.sample, plan.problem
    edges = sample.on_grid(
        sample.structure.sum(axis=0) > 4 * problem.noise**2 + (problem.model.mixture.contrast / 8) ** 2
    )
    return [bool(edges[sample.nodes.inside(block.core)].any()) for block in blocks]


def _level_set_stage(settings: Settings, tally: Tally, steady: bool, energies: list[float]) -> Stage:
    converged = steady and tally.settled
    reason = f"the boundaries moved less than {settings.tolerance:g} voxel in a step, or than the model can resolve"
    if not converged:
        reason = f"it reached the limit of {settings.iterations} steps"
    return Stage(STAGE_TWO, tally.steps, converged, reason, tuple(energies))
