"""Tiny arrays with a model set by hand, on which the papers' equations can be worked out with loops."""

import itertools

import numpy as np

from HMRFLevelSetLogic import Settings
from HMRFLevelSetLogic.engine.weights import chosen_method, make_recipe
from HMRFLevelSetLogic.model.mixture import Mixture
from HMRFLevelSetLogic.model.problem import BlockData, Problem
from HMRFLevelSetLogic.model.update import Model
from HMRFLevelSetLogic.prepare.landmark import find_landmark
from HMRFLevelSetLogic.prepare.nodes import Nodes
from HMRFLevelSetLogic.prepare.patches import even_patches
from HMRFLevelSetLogic.prepare.sample import Sample
from HMRFLevelSetLogic.prepare.scan import Scan
from HMRFLevelSetLogic.voxels.blocks import running, whole
from HMRFLevelSetLogic.voxels.grid import Grid

SHAPE = (4, 5, 6)
VOXELS = list(itertools.product(*map(range, SHAPE)))


def random_values(seed=0, low=0.0, high=1.0):
    return np.random.default_rng(seed).uniform(low, high, SHAPE).astype(np.float32)


def scan_of(image, spacing=(1, 1, 1)):
    return Scan(Grid(image.shape, spacing), (image,), shift=(0.0,), scale=(1.0,))


def sample_of(image, spacing=(1, 1, 1)):
    """With a node at every voxel."""
    scan = scan_of(image, spacing)
    box = whole(image.shape)
    with running(1) as runner:
        return Sample.of(
            even_patches(
                scan, box, Nodes.spread(box, scan.spacing, image.size), find_landmark(scan, box, runner), runner
            ),
            scan,
        )


def mixture_of(means, sds=None, classes=None, sizes=None):
    count = len(means)
    means, sds = (np.array(each, np.float32)[:, None] for each in (means, sds or [0.1] * count))
    return Mixture(
        means,
        sds,
        np.array(sizes or [1 / count] * count),
        *[np.array(classes or range(count))] * 2,
        np.full(count, np.inf),
    )


def block_of(image, means, field=None, spacing=(1, 1, 1), blur=(0, 0, 0), **settings):
    model, unmarked = Model(mixture_of(means), field), np.zeros(256, np.uint8)
    recipe = make_recipe(Settings(**settings), chosen_method(Settings(**settings), False), "none", True, 0, blur)
    problem = Problem(scan_of(image, spacing), recipe, model, 0.0, blur, unmarked, unmarked)
    return BlockData(problem, whole(image.shape))


def face_neighbours(voxel):
    """Each neighbour inside the array, with the axis along which it lies."""
    for axis, side in itertools.product(range(3), (1, -1)):
        other = tuple(at + side * (n == axis) for n, at in enumerate(voxel))
        if 0 <= other[axis] < SHAPE[axis]:
            yield other, axis


def kernel(width):
    """K(y − x) of Liang and Liu's equation 19 for every pair of voxels, scaled to sum to one inside the array."""
    points = np.array(VOXELS)
    weights = np.exp(-np.square(points[:, None] - points).sum(axis=-1) / (2 * width**2))
    return weights / weights.sum(axis=1, keepdims=True)


def numerical_gradient(energy, values, step=1e-4):
    values, gradient = values.astype(float), np.zeros(values.shape)
    for index in np.ndindex(values.shape):
        nudge = np.zeros(values.shape)
        nudge[index] = step
        gradient[index] = (energy(values + nudge) - energy(values - nudge)) / (2 * step)
    return gradient
