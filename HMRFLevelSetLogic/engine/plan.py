"""Everything that is decided before the blocks are labelled: the classes, the model and the weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..errors import InputError
from ..hmrf.blur import measure_blur
from ..hmrf.em import Fit
from ..hmrf.fitter import Fitter
from ..model.mixture import cheapest
from ..model.problem import Problem
from ..model.update import Fitting, stiffness_for
from ..prepare.noise import class_noise
from ..prepare.scan import Scan
from ..prepare.survey import Survey, survey
from ..settings import Settings
from ..voxels.blocks import Runner, extent
from .classes import Classes, choose_classes, held_to_seeds
from .weights import resolved

# Where in a brain's histogram each tissue's mean can lie, darkest first. CSF is mostly too thin to be pure anywhere,
# and unbounded, its class settles on mixed voxels and takes the cortex with it.
_BRAIN_RANKS = {
    "brain-t1": ((0, 0.03), (0.15, 0.65), (0.7, 1)),
    "brain-t2": ((0.12, 0.35), (0.45, 0.75), (0.975, 1)),
}


@dataclass(frozen=True)
class Plan:
    problem: Problem
    survey: Survey
    classes: Classes
    fitting: Fitting
    fit: Fit | None  # stage one's


def make_plan(
    scan: Scan, settings: Settings, names: Mapping[int, str], runner: Runner, on_energy: Callable[[float], None]
) -> Plan:
    settings = _with_start(settings, scan)
    fitter, count = _surveyed(scan, settings, runner)
    classes = choose_classes(fitter, count, names, runner)
    sample, fit = fitter.survey.sample, None
    # A start of the user's says where to begin, but the noise and the contrast are still judged from clusters.
    mixture = classes.mixture if classes.start is None or classes.seeds else fitter.clustered(len(classes.mixture))
    from_clusters = classes.by_brightness and not settings.means and not fitter.fitting.ranks
    if settings.start in (None, "hmrf"):
        runner.progress(0.05, "Fitting the classes")
        fitter = replace(fitter, on_energy=on_energy)
        model = fitter.coarse(mixture, from_clusters)
        if fitter.fitting.robust:
            fitter = replace(fitter, fitting=replace(fitter.fitting, stiffness=stiffness_for(model, sample)))
        fit = fitter.fine(model)
        model, labels = fit.model, fit.labels
    else:
        model = fitter.unshaded(mixture, sample)[0]
        if model.field is not None and fitter.fitting.degree:
            model = fitter.coarse(mixture, from_clusters)
            model = replace(model, mixture=fitter.clustered(len(mixture), model)) if from_clusters else model
        labels = cheapest(model.mixture.costs(model.corrected(sample.mean, sample), 1))
    noise = class_noise(sample, labels)
    fitting = fitter.fitting
    if classes.seeds:
        model, fitting = held_to_seeds(model, classes, sample, noise), replace(fitting, fixed_means=True)

    scan, axes = replace(fitter.survey.scan, start=classes.start), len(sample.lattice.axes)
    problem = Problem(scan, settings, model, sample.nodes, noise, (0.0,) * axes, *classes.engine_labels(model.mixture))
    relative_noise = float(noise / np.hypot(problem.contrast, noise / 4))
    # Twice: measuring the blur needs stage one's weights, and the length weight needs the blur.
    problem = replace(problem, settings=resolved(fitter, len(classes.identities), relative_noise, problem.blur))
    if settings.blur is not None:
        problem = replace(
            problem, blur=tuple(settings.blur**2 / spacing**2 for spacing in scan.spacing if spacing < np.inf)
        )
    elif settings.mixed_voxels and (settings.models_mixing or fit):
        problem = replace(problem, blur=measure_blur(problem, fitter.survey, runner))
    problem = replace(problem, settings=resolved(fitter, len(classes.identities), relative_noise, problem.blur))
    if classes.start is not None and not classes.seeds:  # the constants come from the start's own regions
        start_labels = classes.engine_labels(classes.mixture)[1]
        problem = replace(problem, model=replace(model, mixture=classes.mixture), start_labels=start_labels)
    return Plan(problem, fitter.survey, classes, fitting, fit)


def _with_start(settings: Settings, scan: Scan) -> Settings:
    if scan.start is not None:
        if settings.start not in (None, "labels"):
            raise InputError(f"start labels were given, but the setting start is {settings.start}")
        return settings.replace(start="labels")
    if settings.start == "labels":
        raise InputError("start is labels, but no start labels were given")
    if settings.start or settings.method == "hmrf":
        return settings
    return settings.replace(start={"two-stage": "hmrf", "fuzzy": "fuzzy-c-means"}.get(settings.method, "k-means"))


def _surveyed(scan: Scan, settings: Settings, runner: Runner) -> tuple[Fitter, int | None]:
    """Settles what is signal and what is junk. Also returns the number of classes, if it had to be counted.

    Outliers get a class only when the rest of the scan does not have enough for all.
    """
    found = survey(scan, runner, settings.sample_size, (-1000.0, 1000.0) if settings.anatomy == "ct-body" else None)
    fitter, count = _fitter(found, settings, runner), None
    if settings.anatomy == "none":
        if found.featureless and (focused := found.on_small_object(runner, settings.sample_size)):
            fitter = _fitter(focused, settings, runner)
        elif wider := found.with_outliers():
            count, with_them = fitter.count_classes(), _fitter(wider, settings, runner)
            if settings.means or scan.seeds is not None or count < (settings.classes or 2):
                fitter, count = with_them, None
            elif not settings.classes and (more := with_them.count_classes()) > count:
                fitter, count = with_them, more
    if not np.ptp(fitter.survey.sample.centre, axis=1).any():
        raise InputError("the image is constant: every usable voxel has the same value")
    return fitter, count


def _fitter(found: Survey, settings: Settings, runner: Runner) -> Fitter:
    shading = settings.bias or "multiplicative"
    if settings.method == "chan-vese" or settings.bias is None and (found.focused or _is_hounsfield(found, settings)):
        shading = "none"
    ours = settings.models_mixing
    degree, width = settings.field_degree, settings.field_width
    if degree is None:
        degree = 4 if ours else 2
    if width is None:
        lengths = [n * h for n, h in zip(extent(found.box), found.scan.spacing, strict=True) if n > 1]
        width = 0.0 if ours else max(4.0, round(max(lengths, default=0) / 10))
    clustering = not ours and width > 0
    steered = found.scan.priors or found.scan.seeds is not None or settings.means or settings.start in ("box", "labels")
    fitting = Fitting(
        degree,
        width,
        robust=ours and settings.start in (None, "hmrf"),
        clustering=clustering,
        exact=clustering and bool(settings.time_step),
        fixed_means=settings.anatomy == "ct-body",
        ranks=_BRAIN_RANKS.get(settings.anatomy, ()) if settings.mixed_voxels and not steered else (),
    )
    return Fitter(found, settings, shading, fitting, lambda energy: runner.progress())


def _is_hounsfield(found: Survey, settings: Settings) -> bool:
    """Hounsfield units are calibrated, so by default they get no field."""
    if settings.anatomy != "none" or found.scan.shift[0] > -50:
        return settings.anatomy == "ct-body"
    from ..anatomy.suggest import looks_hounsfield

    return looks_hounsfield(found.patches.centres[0])
