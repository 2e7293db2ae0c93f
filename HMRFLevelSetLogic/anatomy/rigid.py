"""Moves each further channel onto the first, where the subject has moved between the scans."""

from __future__ import annotations

import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import ndimage

from ..voxels.grid import Grid, Region, Voxels
from .filling import filled
from .intensities import Intensities
from .sampling import Axes, Sampled, averaged, grid_around, steps_of, voxel_axes

if TYPE_CHECKING:
    import SimpleITK as sitk

_NODES, _SAMPLES = 400_000, 12_000
_SHORTEST_SIDE = 12  # nodes; fewer say too little about a rotation
_LEAST_INFORMATION = 0.1  # nats between the channels, below which their best match is chance
_LEAST_GAIN = 1.03  # in that information; interpolation alone changes it by less
_LEAST_MOVE = 0.5  # voxels; resampling would blur more than a smaller move mends
_MOST_MOVE = 0.1  # of the scan's length; a match further off is between two different things


class _Coarse(NamedTuple):
    image: sitk.Image
    known: sitk.Image | None  # where it has values, if not everywhere


def aligned(channels: tuple[Voxels, ...], grid: Grid) -> tuple[Voxels, ...]:
    """The channels, each in place on the first and with a value wherever the first has one."""
    first, *others = _registered(channels, grid)
    return first, *(filled(each, first) for each in others)


def _registered(channels: tuple[Voxels, ...], grid: Grid) -> tuple[Voxels, ...]:
    """By mutual information. One that is in place is left as it is."""
    long = np.array(grid.shape) > 1
    if len(channels) == 1 or long.sum() < 2:
        return channels
    sides, spacing = np.multiply(grid.shape, grid.spacing), np.array(grid.spacing)
    step = max(float((sides[long].prod() / _NODES) ** (1 / long.sum())), 1.2 * spacing[long].min())
    voxels = voxel_axes(grid.shape, grid.spacing)
    nodes = grid_around(voxels, np.zeros(3), sides, step)
    if min(len(axis) for axis in itertools.compress(nodes, long)) < _SHORTEST_SIDE:
        return channels
    first, *others = (_coarse(channel, voxels, nodes, 1.3 * step) for channel in channels)
    corners = np.array(list(itertools.product(*[(-side / 3, side / 3) for side in sides]))).T
    result = [channels[0]]
    for channel, coarse in zip(channels[1:], others, strict=True):
        rotation, shift = np.eye(3), np.zeros(3)
        if motion := _motion(first, coarse):
            rotation[np.ix_(long, long)], shift[long] = motion
        moves = rotation @ corners + shift[:, None] - corners
        wanted = (
            np.abs(moves / spacing[:, None]).max() > _LEAST_MOVE and np.linalg.norm(shift) < _MOST_MOVE * sides.max()
        )
        matrix, middle = rotation * spacing / spacing[:, None], (np.array(grid.shape) - 1) / 2
        moved = Moved(channel, matrix, middle + shift / spacing - matrix @ middle)
        result.append(moved if wanted else channel)
    return tuple(result)


def _coarse(channel: Voxels, voxels: Axes, nodes: Axes, width: float) -> _Coarse:
    image = averaged(channel, voxels, nodes, width, Intensities.of_scan(channel).scaled)
    if channel.dtype.kind != "f" or (known := averaged(channel, voxels, nodes, width, np.isfinite).values > 0.99).all():
        return _Coarse(_as_image(image), None)
    return _Coarse(_as_image(image), _as_image(Sampled(known.view(np.uint8), nodes)))


def _as_image(sampled: Sampled) -> sitk.Image:
    import SimpleITK as sitk

    axes = [axis for axis in sampled.axes if len(axis) > 1][::-1]
    image = sitk.GetImageFromArray(sampled.values.squeeze())
    image.SetSpacing(steps_of(axes).tolist())
    image.SetOrigin([float(axis[0]) for axis in axes])
    return image


def _motion(fixed: _Coarse, moving: _Coarse) -> tuple[np.ndarray, np.ndarray] | None:
    """A rotation about the scan's middle and a shift, in the array's axis order. None where nothing matches better."""
    import SimpleITK as sitk

    count, step = fixed.image.GetDimension(), min(fixed.image.GetSpacing())
    motion = sitk.Euler3DTransform() if count == 3 else sitk.Euler2DTransform()
    method = sitk.ImageRegistrationMethod()
    method.SetNumberOfWorkUnits(1)  # sums in another order would give another result
    method.SetMetricAsMattesMutualInformation(32)
    for known, restrict in ((fixed.known, method.SetMetricFixedMask), (moving.known, method.SetMetricMovingMask)):
        if known is not None:
            restrict(known)
    method.SetMetricUseFixedImageGradientFilter(False)
    method.SetMetricUseMovingImageGradientFilter(False)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentage(min(1, _SAMPLES / fixed.image.GetNumberOfPixels()), 1)
    method.SetInterpolator(sitk.sitkLinear)
    radius = 0.3 * max(np.multiply(fixed.image.GetSize(), fixed.image.GetSpacing()))
    method.SetOptimizerScales([radius**2] * (2 * count - 3) + [1] * count)
    method.SetOptimizerAsRegularStepGradientDescent(step / 2, step / 50, 60, 0.6, 1e-12)
    method.SetInitialTransform(motion)
    information: list[float] = []
    method.AddCommand(sitk.sitkIterationEvent, lambda: information.append(-method.GetMetricValue()))
    try:
        method.Execute(fixed.image, moving.image)
    except RuntimeError:  # a constant channel, or no overlap
        return None
    finally:
        method.RemoveAllCommands()
    if not information or information[-1] < max(_LEAST_INFORMATION, _LEAST_GAIN * information[0]):
        return None
    return np.reshape(motion.GetMatrix(), (count, count))[::-1, ::-1], np.array(motion.GetTranslation())[::-1]


@dataclass(frozen=True, eq=False)
class Moved:
    """`Voxels` whose index i holds the source's value at `matrix` i + `offset`, interpolated linearly."""

    source: Voxels
    matrix: np.ndarray
    offset: np.ndarray
    dtype: np.dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.source.shape

    def __getitem__(self, region: Region, /) -> np.ndarray:
        wanted = [range(n)[part] for n, part in zip(self.shape, region, strict=True)]
        shape = tuple(map(len, wanted))
        if not all(shape):
            return np.zeros(shape, self.dtype)
        corners = np.array(list(itertools.product(*[(each[0], each[-1]) for each in wanted])))
        ends = corners @ self.matrix.T + self.offset
        low, high = (np.clip(each, 0, np.array(self.shape) - 1).astype(int) for each in (ends.min(0), ends.max(0) + 1))
        source = np.asarray(self.source[tuple(map(slice, low.tolist(), (high + 1).tolist()))], self.dtype)
        matrix = self.matrix * [each.step for each in wanted]
        return ndimage.affine_transform(source, matrix, ends[0] - low, shape, order=1, mode="nearest")
