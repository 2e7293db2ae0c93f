"""Small generated scans with known materials, and the ways to run and judge them."""

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic import Settings, segment
from HMRFLevelSetLogic.phantoms import ball, box, scanned, union
from HMRFLevelSetLogic.prepare.scan import checked_scan
from HMRFLevelSetLogic.prepare.survey import survey
from HMRFLevelSetLogic.voxels.blocks import running

SHAPE = (40, 40, 40)
CENTRE = (19.2, 20.3, 18.6)
BLOCK = box(CENTRE, (27.4, 29.3, 28.6), rounding=4)


def noise(sd, shape=SHAPE, correlation=0.0, seed=0):
    """Gaussian, of this deviation after it was smoothed over `correlation` voxels."""
    values = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal(shape), correlation, mode="wrap")
    return (sd * values / values.std()).astype(np.float32)


def part(levels=(20, 120), radius=8, **options):
    """A block in air. Given a third level, it has a ball inside."""
    return scanned(SHAPE, [BLOCK, ball(CENTRE, radius)][: len(levels) - 1], levels, **{"noise": 0.03} | options)


def porous(**options):
    """Material from wall to wall, as class 1, with eight dark pores."""
    corners = np.indices((2, 2, 2)).reshape(3, -1).T
    pores = union(*(ball(10.3 + 19 * corner + 0.3 * n, 5) for n, corner in enumerate(corners)))
    return scanned(SHAPE, [pores], (120, 20), **options)


def gyroid(period, shape=SHAPE):
    """Positive in one of two interwoven labyrinths."""
    z, y, x = np.ix_(*(2 * np.pi * (np.arange(n) + 0.3) / period for n in shape))
    return np.sin(z) * np.cos(y) + np.sin(y) * np.cos(x) + np.sin(x) * np.cos(z)


def foam(grain=1.0, shape=SHAPE):
    """A noiseless scan of walls and cells about two voxels across, and where the walls fill most of the voxel."""
    fine = noise(1, tuple(2 * n for n in shape), 2 * grain) > 0
    filled = fine.reshape(shape[0], 2, shape[1], 2, shape[2], 2).mean(axis=(1, 3, 5))
    return (20 + 100 * filled).astype(np.float32), filled


def outside_the_circle(shape=SHAPE):
    """The corners that a CT does not reconstruct."""
    _, y, x = np.indices(shape)
    return np.hypot(y - (shape[1] - 1) / 2, x - (shape[2] - 1) / 2) > shape[1] / 2 - 0.5


def surveyed(scan, most=20_000, spacing=None, mask=None, channels=(), fixed_range=None):
    with running(1) as runner:
        return survey(checked_scan(scan, spacing, mask, channels)[0], runner, most, fixed_range)


def stage_one(scan, **settings):
    return segment(scan, settings=Settings(method="hmrf", **settings), threads=1)


def both_stages(scan, **settings):
    return segment(scan, settings=Settings(**settings), threads=1)


def dice(found, wanted):
    return 2 * np.count_nonzero(found & wanted) / (np.count_nonzero(found) + np.count_nonzero(wanted))


def worst_dice(labels, truth):
    """Over every label that either has, so a missing or a further class gives 0."""
    return min(dice(labels == label, truth == label) for label in np.union1d(labels, truth))


def means(result):
    return [each.mean for each in result.classes]


def codes(result):
    return [flag.code for flag in result.warnings]
