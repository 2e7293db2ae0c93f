"""Everything that is decided before the blocks are labelled: the classes, the model and the weights."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.identity import Identity
from ..anatomy.record import Guidance
from ..anatomy.suggest import looks_hounsfield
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
from .weights import Method, filled_in, make_recipe


@dataclass(frozen=True)
class Plan:
    problem: Problem
    settings: Settings  # with the values that were set from the data
    survey: Survey
    classes: Classes
    fitting: Fitting
    fit: Fit | None  # stage one's


def make_plan(
    scan: Scan,
    settings: Settings,
    method: Method,
    guidance: Guidance,
    identities: Mapping[int, Identity],
    runner: Runner,
    on_energy: Callable[[float], None],
) -> Plan:
    fitter, count = _surveyed(scan, settings, method, guidance, runner)
    classes = choose_classes(fitter, count, guidance, identities, runner)
    sample, fit = fitter.survey.sample, None
    # A start of the user's says where to begin, but the noise and the contrast are still judged from clusters.
    mixture = classes.mixture if classes.start is None or classes.seeds else fitter.clustered(len(classes.mixture))
    from_clusters = classes.by_brightness and not settings.means and not fitter.fitting.ranks
    if method.start == "hmrf":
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

    scan, blur = replace(fitter.survey.scan, start=classes.start), (0.0,) * len(sample.lattice.axes)
    # A factor means nothing on intensities of both signs.
    bias = "additive" if fitter.shading != "none" and scan.shift[0] < -0.4 * scan.scale[0] else fitter.shading
    bias = settings.bias or bias
    contrast = max(model.mixture.contrast, 4 * noise if scan.priors else 0)
    relative_noise = float(noise / np.hypot(contrast, noise / 4))
    recipe = make_recipe(settings, method, bias, guidance.false_rims, relative_noise, blur)
    problem = Problem(scan, recipe, model, sample.nodes, noise, blur, *classes.engine_labels(model.mixture))
    if settings.blur is not None:
        blur = tuple(settings.blur**2 / spacing**2 for spacing in scan.spacing if spacing < np.inf)
    elif settings.mixed_voxels and (method.data_term == "blurred" or fit):
        blur = measure_blur(problem, fitter.survey, runner)
    recipe = make_recipe(settings, method, bias, guidance.false_rims, relative_noise, blur)
    problem = replace(problem, recipe=recipe, blur=blur)
    if classes.start is not None and not classes.seeds:  # the constants come from the start's own regions
        start_labels = classes.engine_labels(classes.mixture)[1]
        problem = replace(problem, model=replace(model, mixture=classes.mixture), start_labels=start_labels)
    count = len(identities) or len(classes.labels)
    settings = filled_in(settings, recipe, classes=count, field_degree=fitting.degree, field_width=fitting.width)
    return Plan(problem, settings, fitter.survey, classes, fitting, fit)


def _surveyed(
    scan: Scan, settings: Settings, method: Method, guidance: Guidance, runner: Runner
) -> tuple[Fitter, int | None]:
    """Settles what is signal and what is junk. Also returns the number of classes, if it had to be counted.

    Outliers get a class only when the rest of the scan does not have enough for all.
    """

    def fitter_on(found: Survey) -> Fitter:
        shading = settings.bias or "multiplicative"
        hounsfield = settings.anatomy == "none" and found.scan.shift[0] <= -50
        calibrated = guidance.calibrated or hounsfield and looks_hounsfield(found.patches.centres[0])
        if not method.has_field or settings.bias is None and (found.focused or calibrated):
            shading = "none"
        fitting = _fitting(found, settings, method, guidance)
        return Fitter(found, settings, method.start, shading, fitting, lambda energy: runner.progress())

    found = survey(scan, runner, settings.sample_size, guidance.intensity_range)
    fitter, count = fitter_on(found), None
    if settings.anatomy == "none":
        if found.featureless and (focused := found.on_small_object(runner, settings.sample_size)):
            fitter = fitter_on(focused)
        elif wider := found.with_outliers():
            count, with_them = fitter.count_classes(), fitter_on(wider)
            if settings.means or scan.seeds is not None or count < (settings.classes or 2):
                fitter, count = with_them, None
            elif not settings.classes and (more := with_them.count_classes()) > count:
                fitter, count = with_them, more
    if not np.ptp(fitter.survey.sample.centre, axis=1).any():
        raise InputError("the image is constant: every usable voxel has the same value")
    return fitter, count


def _fitting(found: Survey, settings: Settings, method: Method, guidance: Guidance) -> Fitting:
    blurred = method.data_term == "blurred"
    degree, width = settings.field_degree, settings.field_width
    if degree is None:
        degree = 4 if blurred else 2
    if width is None:
        lengths = [n * h for n, h in zip(extent(found.box), found.scan.spacing, strict=True) if n > 1]
        width = 0.0 if blurred else max(4.0, round(max(lengths, default=0) / 10))
    clustering = not blurred and width > 0
    return Fitting(
        degree,
        width,
        robust=blurred and method.start == "hmrf",
        clustering=clustering,
        exact=clustering and bool(settings.time_step),
        fixed_means=guidance.fixed_levels,
        ranks=guidance.ranks if settings.mixed_voxels else (),
    )
