"""Everything that is decided before the blocks are labelled: the classes, the model and the weights."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..anatomy.record import Guidance
from ..anatomy.suggest import looks_hounsfield
from ..hmrf.blur import measure_blur
from ..hmrf.em import Em, Fit
from ..hmrf.fitter import Fitter
from ..hmrf.potts import POTTS
from ..model.fineness import correlation_length
from ..model.mixture import cheapest
from ..model.problem import Problem, weakest_contrast
from ..model.update import UpdateRule
from ..prepare.noise import class_noise
from ..prepare.padding import Unpadded
from ..prepare.scan import Scan
from ..prepare.survey import Survey, survey
from ..settings import PARAMETERS, Settings
from ..voxels.blocks import Runner, extent
from .classes import Classes, choose_classes, engine_labels, from_start, painted
from .weights import Method, filled_in, make_recipe

_SIGNED = 0.4  # of the range below zero. A factor means nothing on intensities of both signs
_DEGREE, _DEGREE_UNDER_A_KERNEL = 8, 2
_KERNELS_ACROSS, _NARROWEST_KERNEL = 10, 4.0


@dataclass(frozen=True)
class Plan:
    problem: Problem
    settings: Settings  # with the values that were set from the data
    fitter: Fitter
    classes: Classes
    rule: UpdateRule  # for the level set's rounds
    fit: Fit | None  # stage one's

    @property
    def survey(self) -> Survey:
        return self.fitter.survey


def make_plan(
    scan: Scan,
    settings: Settings,
    method: Method,
    guidance: Guidance,
    named: int,
    runner: Runner,
    on_energy: Callable[[float], None],
) -> Plan:
    """`named` is the number of classes that the anatomy has, or 0."""
    # What the scan holds, and how shading acts on it
    found = _surveyed(scan, settings, guidance, runner)
    scan, sample = found.scan, found.sample
    bias, rule = _bias(found, settings, method, guidance), _update_rule(found, settings, method, guidance)
    fitter = Fitter(found, _em(settings, rule, lambda energy: runner.progress()))
    # Where the anatomy gives the classes' levels, EM finds the field better than a search that knows no classes.
    degree = 0 if guidance.components and method.start == "hmrf" else fitter.em.rule.degree
    first = fitter.first_field(bias, degree, may_have_air=not named and not rule.clustering)

    # The classes, and stage one
    runner.progress(0.05, "Fitting the classes")
    classes = choose_classes(fitter, first, settings, method.start, guidance, named, runner)
    model, fit = classes.model, None
    if method.start == "hmrf":
        model = model if classes.refined else fitter.coarse(model)
        if classes.seeds:
            model = painted(classes.seeds, found, model.field)
        else:
            model = fitter.with_components(model, settings.gaussians)
        fit = fitter.fine(model, on_energy)
        model = fit.model
    labels = fit.labels if fit else cheapest(model.mixture.costs(fitter.values(model.field), 1))

    # The noise and the blur, and the weights that follow from them
    noise, noise_map = class_noise(sample, labels, model.mixture.solid, model.mixture.gaps, found.box)
    contrast = weakest_contrast(model.mixture, noise, bool(scan.priors))
    relative_noise = float(noise / np.hypot(contrast, noise / 4))
    blur = tuple(
        (settings.blur / spacing) ** 2 if settings.blur else 0.0 for spacing in scan.spacing if spacing < np.inf
    )
    recipe_for = partial(
        make_recipe,
        settings,
        method,
        bias,
        guidance.false_rims,
        relative_noise,
        spread=scan.tissue_spread,
        # A boundary that only the priors show has no thickness that the scan could tell.
        thickness=np.inf if contrast > model.mixture.contrast else correlation_length(model, sample),
    )
    recipe = recipe_for(blur)
    tables = engine_labels(classes.seeds, model.mixture), engine_labels(classes.start_marks, model.mixture)
    problem = Problem(replace(scan, start=classes.start), recipe, model, noise, blur, *tables, noise_map)
    if settings.blur is None and settings.mixed_voxels and (method.data_term == "blurred" or fit):
        blur = measure_blur(problem, found, runner)
        recipe = recipe_for(blur)
        problem = replace(problem, recipe=recipe, blur=blur)

    # A start of the user's says where to begin, but the noise and the contrast were judged from clusters.
    if classes.start is not None and not classes.seeds:
        model = from_start(classes, model)
        problem = replace(problem, model=model, start_labels=engine_labels(classes.start_marks, model.mixture))
    count = named or len(classes.labels)
    settings = filled_in(settings, recipe, classes=count, field_degree=rule.degree, field_width=rule.width)
    return Plan(problem, settings, fitter, classes, rule, fit)


def _surveyed(scan: Scan, settings: Settings, guidance: Guidance, runner: Runner) -> Survey:
    """A masked background looks like padding. It is a class if the rest of the scan does not have enough for all."""
    found = survey(scan, runner, settings.sample_size, guidance.intensity_range)
    if isinstance(found.scan.mask, Unpadded) and not found.scan.mask.certain and settings.anatomy == "none":
        fitter = Fitter(found, Em(UpdateRule(0, 0, True), True, 0, 1))
        materials = len(fitter.materials(fitter.first_field("multiplicative", _DEGREE, True)).levels)
        if scan.seeds is not None or materials < (settings.classes or len(settings.means or scan.priors) or 2):
            return survey(scan, runner, settings.sample_size, padded=False)
    return found


def _bias(found: Survey, settings: Settings, method: Method, guidance: Guidance) -> str:
    scan, sample = found.scan, found.sample
    if not method.has_field or settings.bias:
        return settings.bias or "none"
    values = sample.centre[0, : sample.even].astype(float) * scan.scale[0] + scan.shift[0]
    if guidance.calibrated or settings.anatomy == "none" and scan.shift[0] < 0 and looks_hounsfield(values):
        return "none"
    return "additive" if np.quantile(values, 0.02) < -_SIGNED * scan.scale[0] else "multiplicative"


def _update_rule(found: Survey, settings: Settings, method: Method, guidance: Guidance) -> UpdateRule:
    blurred = method.data_term == "blurred"
    degree, width = settings.field_degree, settings.field_width
    if degree is None:
        degree = _DEGREE if blurred else _DEGREE_UNDER_A_KERNEL
    if width is None:
        widest = PARAMETERS["field_width"].maximum
        lengths = [n * h for n, h in zip(extent(found.box), found.scan.spacing, strict=True) if n > 1]
        usual = round(max(lengths, default=0) / _KERNELS_ACROSS)
        width = 0.0 if blurred else float(np.clip(usual, _NARROWEST_KERNEL, widest))
    clustering = not blurred and width > 0
    return UpdateRule(
        degree,
        width,
        robust=blurred and method.start == "hmrf",
        clustering=clustering,
        exact=clustering and bool(settings.time_step),
        exhaustive=settings.anatomy != "none",
        fixed_means=guidance.fixed_levels or found.scan.seeds is not None,
        ranks=guidance.ranks if settings.mixed_voxels else (),
    )


def _em(settings: Settings, rule: UpdateRule, on_energy: Callable[[float], None]) -> Em:
    rule = replace(rule, clustering=False, robust=settings.mixed_voxels)
    if not settings.field_in_em:
        rule = replace(rule, degree=0, width=0)
    weight = POTTS if settings.potts_weight is None else settings.potts_weight
    return Em(rule, settings.mixed_voxels, weight, settings.em_iterations, on_energy)
