"""From a scan to a result: prepare, HMRF-EM, level set, measure."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from ..anatomy.identity import Identity, plain_identity
from ..anatomy.record import Guidance, Subject, anatomy_named
from ..anatomy.rigid import aligned
from ..errors import InputError
from ..levelset.advance import State
from ..levelset.rounds import learn
from ..model.recipe import Recipe
from ..prepare.scan import Scan, checked_scan
from ..result import Maps, Result, Stage
from ..settings import Settings
from ..voxels.blocks import Block, Runner, by_block, learning_blocks, running, split, whole
from ..voxels.grid import Grid, WritableVoxels
from .finishing import Finisher
from .flags import quality_flags
from .plan import Plan, make_plan
from .tally import POINTS, Portion, described
from .weights import Method, chosen_method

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
        method, anatomy = chosen_method(settings, scan.start is not None), anatomy_named(settings.anatomy)
        steered = bool(settings.means or scan.seeds is not None or method.start in ("box", "labels"))
        with self._timed("anatomy", "Finding the anatomy"):
            if len(scan.channels) > 1:
                scan = replace(scan, channels=aligned(scan.channels, scan.grid))
            guidance = anatomy.guide(
                Subject(scan.channels, scan.grid, scan.mask, steered, self._runner, scan.priors), settings
            )
        identities = dict(enumerate(anatomy.identities, 1))
        if method.evolves and settings.curvature_reach is None:
            settings = settings.replace(curvature_reach=guidance.curvature_reach)
        plan, energies, steady, blocks = None, list[float](), True, split(whole(scan.grid.shape))
        states: dict[int, State] = {}
        if not guidance.layers_only:
            with self._timed("model", "Sampling the scan"):
                plan = self._planned(_guided(scan, guidance), settings, method, guidance, identities)
            # The whole-volume band has a function for each label at every voxel.
            functions = len(plan.problem.model.mixture) if plan.problem.recipe.band_width == 0 else 1
            blocks = split(plan.survey.box, parts=min(functions, 16))
            labels = sorted(set(plan.classes.labels))
            if len(labels) == len(identities):  # seeds keep their own values as labels
                identities = dict(zip(labels, anatomy.identities, strict=True))
            identities = identities or {label: plain_identity(label) for label in labels}
        if plan and method.evolves:
            with self._timed("level set", "Refining the boundaries"):
                plan, states, energies, steady = self._learned(plan, blocks)
        identities = {
            label: each._replace(name=str(names.get(label) or each.name))
            for label, each in (identities | dict(guidance.identities)).items()
        }

        finisher = Finisher(scan, guidance, tuple(identities))
        if plan:
            finisher = replace(finisher, problem=plan.problem, table=plan.classes.table(plan.problem.model.mixture))
        with self._timed("labels", "Labelling"):
            written = [allocate(scan.grid.shape) for _ in Maps._fields]
            portions, steps, settled = self._finished(finisher, blocks, states, written)
            parts = [name for name, _, _ in guidance.compartments]
            classes, compartments, histogram = described(portions, identities, parts, scan.grid.voxel_volume)
        if plan and method.evolves:
            self._stages.append(_level_set_stage(plan.problem.recipe, steps, steady and settled, energies))
        result = Result(
            settings=plan.settings if plan else settings,
            grid=scan.grid,
            classes=classes,
            compartments=compartments,
            figures=dict(guidance.figures),
            warnings=list(guidance.flags),
            stages=tuple(self._stages),
            timings=self._timings,
            noise=plan.problem.noise * plan.problem.scan.scale[0] if plan else 0.0,
            histogram=histogram,
            blur=tuple(variance**0.5 for variance in plan.problem.blur) if plan else (),
            _scan=scan.channels[0],
            _maps=Maps(*written),
            _input_shape=shape,
            _field=finisher.field,
            _posteriors=finisher.posteriors,
        )
        flags = [*guidance.flags, *(quality_flags(plan, result) if plan else ()), *anatomy.check(result)]
        self._runner.progress(1.0)
        return replace(result, warnings=flags, figures={**result.figures, **anatomy.measure(result)})

    def _finished(
        self, finisher: Finisher, blocks: list[Block], states: dict[int, State], maps: list[WritableVoxels]
    ) -> tuple[list[list[Portion]], int, bool]:
        """Writes the maps. Returns each block's portions, the most steps that one took, and whether all settled."""
        portions, steps, settled = [], 0, True
        tasks = [(block, states.pop(i, None), POINTS // len(blocks) + 1) for i, block in enumerate(blocks)]
        for block, finished in zip(blocks, self._runner.map(finisher.finish, tasks, 0.99), strict=True):
            for volume, part in zip(maps, finished.maps, strict=True):
                volume[block.core] = part[...]
            portions.append(finished.portions)
            steps, settled = max(steps, finished.steps), settled and finished.settled
        return portions, steps, settled

    def _planned(
        self, scan: Scan, settings: Settings, method: Method, guidance: Guidance, identities: Mapping[int, Identity]
    ) -> Plan:
        energies: list[float] = []

        def on_energy(energy: float) -> None:
            energies.append(energy)
            self._runner.progress(min(0.05 + 0.005 * len(energies), 0.15))
            self._on_iteration(STAGE_ONE, len(energies), energy)

        plan = make_plan(scan, settings, method, guidance, len(identities), self._runner, on_energy)
        if plan.fit is not None:
            limit = f"it reached the limit of {settings.em_iterations} iterations"
            reason = "the means and the field stopped changing" if plan.fit.converged else limit
            self._stages.append(Stage(STAGE_ONE, len(energies), plan.fit.converged, reason, tuple(energies)))
        return plan

    def _learned(self, plan: Plan, blocks: list[Block]) -> tuple[Plan, dict[int, State], list[float], bool]:
        """Evolves the blocks that refine the model. Their states are by their place in `blocks`."""
        sample = plan.survey.sample
        points, on_edges = by_block(blocks, sample.voxels), np.isin(sample.cells, plan.survey.edges.cells)
        chosen = learning_blocks(blocks, [bool(on_edges[own].any()) for own in points])
        until = 0.15 + 0.8 * len(chosen) / len(blocks)
        learned = learn(
            plan.problem,
            [blocks[i] for i in chosen],
            [points[i] for i in chosen],
            sample,
            plan.fit.evidence if plan.fit and plan.rule.robust else None,
            plan.rule,
            self._runner,
            until,
            lambda steps, energy: self._on_iteration(STAGE_TWO, steps, energy),
        )
        states = dict(zip(chosen, learned.states, strict=True))
        return replace(plan, problem=learned.problem), states, learned.energies, learned.steady


def _guided(scan: Scan, guidance: Guidance) -> Scan:
    priors = tuple(each.prior for each in guidance.components if each.prior is not None)
    mask = scan.mask if guidance.mask is None else guidance.mask
    scan = replace(scan, channel_weights=guidance.channel_weights)
    channels, spread = guidance.channels or scan.channels, guidance.tissue_spread
    return replace(scan, channels=channels, mask=mask, priors=priors or scan.priors, tissue_spread=spread)


def _level_set_stage(recipe: Recipe, steps: int, converged: bool, energies: list[float]) -> Stage:
    reason = f"the boundaries moved less than {recipe.tolerance:g} voxel in a step, or than the model can resolve"
    if not converged:
        reason = f"it reached the limit of {recipe.iterations} steps"
    return Stage(STAGE_TWO, steps, converged, reason, tuple(energies))
