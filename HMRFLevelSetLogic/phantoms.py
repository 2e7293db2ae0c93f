"""Generated scans whose truth is known exactly, for the demo, Slicer's Sample Data, tests and benchmarks.

Shapes are distance functions of z, y and x in millimetres from the first voxel's centre, negative inside. Noise is
a share of the brightest class, blur a standard deviation in millimetres, and the same arguments give the same scan.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy import ndimage

Distance = Callable[..., np.ndarray]


@dataclass(frozen=True)
class Phantom:
    scan: np.ndarray  # float32
    truth: np.ndarray  # the class at each voxel's centre, from 1 by rising brightness; 0 outside a brain
    spacing: tuple[float, ...]
    distance: Distance  # to the outermost shape
    fractions: np.ndarray  # classes × voxels: the share of each voxel, before the scanner's blur
    field: np.ndarray  # the gain that was applied

    @property
    def classes(self) -> int:
        return len(self.fractions)


def ball(centre: Sequence[float], radius: float) -> Distance:
    """A sphere, or a disc when the centre has two coordinates."""
    return lambda *at: np.sqrt(sum((a - c) ** 2 for a, c in zip(at, centre, strict=True))) - radius


def rod(point: Sequence[float], direction: Sequence[float], radius: float) -> Distance:
    """An endless cylinder."""
    from_point, along = ball(point, 0), _height(point, direction)
    return lambda *at: np.sqrt(np.maximum(from_point(*at) ** 2 - along(*at) ** 2, 0)) - radius


def plate(point: Sequence[float], normal: Sequence[float], thickness: float) -> Distance:
    """An endless wall, centred on the point."""
    height = _height(point, normal)
    return lambda *at: np.abs(height(*at)) - thickness / 2


def box(centre: Sequence[float], sides: Sequence[float], rounding: float = 0.0) -> Distance:
    def distance(*at: np.ndarray) -> np.ndarray:
        beyond = [np.abs(a - c) - side / 2 + rounding for a, c, side in zip(at, centre, sides, strict=True)]
        outside = np.sqrt(sum(np.maximum(each, 0) ** 2 for each in beyond))
        return outside + np.minimum(reduce(np.maximum, beyond), 0) - rounding

    return distance


def union(*parts: Distance) -> Distance:
    return lambda *at: reduce(np.minimum, (part(*at) for part in parts))


def intersection(*parts: Distance) -> Distance:
    return lambda *at: reduce(np.maximum, (part(*at) for part in parts))


def without(part: Distance, *holes: Distance) -> Distance:
    removed = union(*holes)
    return lambda *at: np.maximum(part(*at), -removed(*at))


def _height(point: Sequence[float], direction: Sequence[float]) -> Distance:
    unit = (np.divide(direction, np.linalg.norm(direction))).tolist()
    return lambda *at: reduce(np.add, ((a - p) * u for a, p, u in zip(at, point, unit, strict=True)))


def scanned(
    shape: Sequence[int],
    nested: Sequence[Distance],
    levels: Sequence[float],
    *,
    noise: float = 0.0,
    blur: float = 0.8,
    cupping: float = 0.0,
    shading: float = 0.0,
    spacing: Sequence[float] | None = None,
    rician: bool = False,
    seed: int = 1,
) -> Phantom:
    """A scan of shapes that each lie inside the one before. `levels` gives the background's intensity, then theirs.

    `cupping` is the share of the signal lost on the scan's z axis, and `shading` the span of a smooth gain.
    """
    spacing = tuple(spacing or [1.0] * len(shape))
    positions = np.ix_(*(np.arange(n, dtype=np.float32) * step for n, step in zip(shape, spacing, strict=True)))
    distances = [np.broadcast_to(each(*positions), shape) for each in nested]
    covered = [np.ones(shape, np.float32), *(_coverage(each, spacing) for each in distances), np.zeros(shape, bool)]
    fractions = -np.diff(np.minimum.accumulate(covered, dtype=np.float32), axis=0)
    truth = 1 + np.logical_and.accumulate([each < 0 for each in distances]).sum(axis=0, dtype=np.uint8)

    random = np.random.default_rng(seed)
    field = _gain(shape, cupping, shading, random)
    sharp = np.einsum("k,k...->...", np.asarray(levels, np.float32), fractions)
    scan = field * ndimage.gaussian_filter(sharp, np.divide(blur, spacing), mode="nearest")
    sd = np.float32(noise * max(levels))
    scan += sd * random.standard_normal(shape, np.float32)
    if rician:
        scan = np.hypot(scan, sd * random.standard_normal(shape, np.float32))
    return Phantom(scan, truth, spacing, nested[0], fractions, field)


def _coverage(distance: np.ndarray, spacing: Sequence[float]) -> np.ndarray:
    """The share of each voxel inside the shape, taking the boundary as flat across the voxel."""
    if len(set(spacing)) == 1:
        return np.clip(0.5 - distance / spacing[0], 0, 1)
    width = np.sqrt(sum(step**2 for step in np.gradient(distance)))
    return np.clip(0.5 - distance / np.maximum(width, min(spacing)), 0, 1)


def _gain(shape: Sequence[int], cupping: float, shading: float, random: np.random.Generator) -> np.ndarray:
    axes = np.ix_(*(np.linspace(-1, 1, n, dtype=np.float32) for n in shape))
    waves = np.zeros(shape, np.float32)
    for _ in range(3):
        phase = _height(random.uniform(-1, 1, len(shape)).tolist(), random.normal(size=len(shape)).tolist())
        waves += np.sin(1.4 * phase(*axes))
    tilt = (waves - waves.min()) / np.ptp(waves) - 0.5
    return (1 + shading * tilt) * (1 - cupping * np.exp(-2.5 * (axes[-1] ** 2 + axes[-2] ** 2)))


def demo() -> Phantom:
    """A drilled wheel with dense inserts, so shaded and noisy that no thresholds separate its three classes."""
    centre = (31.5, 63.5, 63.5)

    def around(radius: float, turn: float) -> list[tuple[float, float, float]]:
        angles = 2 * np.pi * (np.arange(5) + turn) / 5
        return [(31.5, float(63.5 + radius * np.sin(a)), float(63.5 + radius * np.cos(a))) for a in angles]

    disc = intersection(rod(centre, (1, 0, 0), 56.4), plate(centre, (1, 0, 0), 46.6))
    windows = [rod(at, (1, 0, 0), 11.3) for at in around(37, 0)]
    drillings = [rod(at, (1, 0, 0), 2.6) for at in around(49.5, 0.5)]
    hub = intersection(rod(centre, (1, 0, 0), 17.2), plate(centre, (1, 0, 0), 30.4))
    inserts = union(hub, *(ball(at, 7.4) for at in around(34, 0.5)))
    wheel = without(disc, rod(centre, (1, 0, 0), 8.7), *windows, *drillings)
    return scanned((64, 128, 128), [wheel, inserts], (15, 120, 200), noise=0.08, cupping=0.2, shading=0.5)


def casting(noise: float = 0.1, cupping: float = 0.35, shading: float = 0.3, size: int = 112) -> Phantom:
    """A housing with a main bore, a cross bore, a pocket behind a thin wall, three drillings and four pores.

    The part scales with `size`; at 112 the wall is 2.4 voxels thick and the smallest pore has a radius of 2.
    """
    pores = [((30.2, 26.4, 36.1), 2.0), ((55.6, 25.3, 52.7), 2.6), ((78.4, 27.1, 40.3), 3.4), ((38.3, 26.2, 78.5), 4.4)]
    part = without(
        box((55.4, 55.7, 55.2), (84.5, 86.3, 90.6), rounding=12),
        rod((0, 58.3, 66.2), (1, 0, 0.05), 17.6),
        rod((56.2, 60.1, 0), (0, 0, 1), 5.3),
        box((55.4, 58.2, 17.3), (54.4, 46.6, 10.0), rounding=3),
        *(rod((0, 86.4, x), (1, 0.02, 0), radius) for x, radius in ((32.3, 1.6), (44.6, 2.2), (59.1, 3.3))),
        *(ball(*pore) for pore in pores),
    )
    scale = size / 112

    def scaled(*at: np.ndarray) -> np.ndarray:
        return scale * part(*(a / scale for a in at))

    return scanned((size,) * 3, [scaled], (20, 200), noise=noise, cupping=cupping, shading=shading)


def shells(noise: float = 0.03, size: int = 48, shading: float = 0.0, blur: float = 0.0) -> Phantom:
    """A ball inside a ball, off centre: three classes."""
    centre = (0.47 * size, 0.52 * size, 0.45 * size)
    balls = [ball(centre, 0.38 * size), ball(centre, 0.23 * size)]
    return scanned((size,) * 3, balls, (50, 120, 190), noise=noise, blur=blur, shading=shading)


def brain(noise: float = 0.05, shading: float = 0.3, shape: tuple[int, int, int] = (80, 96, 80)) -> Phantom:
    """A stripped T1 scan: folded white matter, a grey ribbon and CSF, with Rician noise. Its mask is `truth > 0`."""

    def outline(*at: np.ndarray) -> np.ndarray:
        radius = np.sqrt(sum((a / (n - 1) - 0.5) ** 2 for a, n in zip(at, shape, strict=True)))
        return (radius - 0.46) * min(shape)

    def white(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        # A gyroid's sheets stand in for the sulci. They end in the deep white matter, which holds the ventricles.
        a, b, c = 0.2 * z + 0.4, 0.18 * y + 1.1, 0.21 * x
        folds = (np.sin(a) * np.cos(b) + np.sin(b) * np.cos(c) + np.sin(c) * np.cos(a)) / 0.27
        depth = -outline(z, y, x)
        sulci = np.hypot(folds, np.maximum(depth - 0.14 * min(shape), 0))
        ventricles = 0.37 * min(shape) - depth
        return np.maximum(np.maximum(4.8 - depth, 3.3 - sulci), 2.8 - ventricles)

    def grey(*at: np.ndarray) -> np.ndarray:
        return white(*at) - 2.8

    head = scanned(shape, [outline, grey, white], (40, 40, 105, 140), noise=noise, blur=0, shading=shading, rician=True)
    fractions = head.fractions[1:].copy()
    fractions[0] += head.fractions[0]
    inside = head.truth > 1
    return Phantom(head.scan * inside, head.truth - 1, head.spacing, outline, fractions * inside, head.field)


def shapes(variance: float = 0.02, shading: float = 0.7) -> Phantom:
    """A 256 × 256 picture of four flat shapes on a scale of 0 to 1, with Gaussian noise of this variance."""
    figures = union(
        ball((66.2, 188.4), 40.3),
        box((68.3, 68.6), (74.4, 82.2), rounding=6),
        without(ball((186.4, 184.1), 47.2), ball((186.4, 184.1), 24.6)),
        box((186.2, 70.4), (92.4, 26.3)),
        box((186.2, 70.4), (26.3, 92.4)),
    )
    return scanned((256, 256), [figures], (0.3, 0.65), noise=variance**0.5 / 0.65, blur=0, shading=shading)
