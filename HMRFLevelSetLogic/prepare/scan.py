"""The checked inputs of one run, and how a block of them is read."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from ..voxels.grid import Grid, Region, Voxels, marked

MAX_CHANNELS = 8
_FURTHEST = 1000  # working ranges from zero. Float32 still resolves the bulk beside such a value


@dataclass(frozen=True)
class Scan:
    """Every volume is 3D. The engine works on `(intensity - shift) / scale`, one shift and scale to a channel."""

    grid: Grid
    channels: tuple[Voxels, ...]
    mask: Voxels | None = None
    seeds: Voxels | None = None
    priors: tuple[Voxels, ...] = ()
    start: Voxels | None = None
    shift: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    channel_weights: tuple[float, ...] = ()  # as in `Guidance`
    tissue_spread: float = 0.0  # as in `Guidance`

    @property
    def spacing(self) -> tuple[float, ...]:
        """Relative to the finest axis; infinite along an axis one voxel long."""
        lengths = [h if n > 1 else math.inf for n, h in zip(self.grid.shape, self.grid.spacing, strict=True)]
        return tuple(round(h / min(lengths), 6) for h in lengths)

    def read_raw(self, region: Region) -> tuple[list[np.ndarray], np.ndarray]:
        """The channels as stored, and which voxels are usable."""
        channels = [channel[region] for channel in self.channels]
        usable = np.ones(channels[0].shape, bool) if self.mask is None else marked(self.mask[region])
        for values in channels:
            if values.dtype.kind == "f":
                usable &= np.isfinite(values)
        return channels, usable

    def normalised(self, channels: Sequence[np.ndarray]) -> np.ndarray:
        """Channels first, in the engine's units. Values far outside the working range are clipped."""
        result = np.empty((len(channels), *channels[0].shape), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for out, values, shift, scale in zip(result, channels, self.shift, self.scale, strict=True):
                precise = np.float32 if values.dtype.itemsize < 4 else np.float64
                np.divide(np.subtract(values, shift, dtype=precise), precise(scale), out=out, casting="same_kind")
                if values.dtype.kind == "f":
                    out[np.isnan(out)] = 0
        return np.clip(result, -_FURTHEST, _FURTHEST, out=result)

    def read(self, region: Region) -> tuple[np.ndarray, np.ndarray]:
        channels, usable = self.read_raw(region)
        return self.normalised(channels), usable


def checked_scan(
    image: Any,
    spacing: Sequence[float] | Grid | None,
    mask: Any = None,
    channels: Sequence[Any] = (),
    seeds: Any = None,
    priors: Sequence[Any] = (),
    start: Any = None,
) -> tuple[Scan, tuple[int, ...]]:
    """The inputs as a `Scan`, and the shape that the image came in."""
    voxels = _as_voxels(image, "the image")
    shape = tuple(voxels.shape)
    solid = shape[len(shape) - 3 :] if len(shape) > 3 and math.prod(shape[:-3]) == 1 else (1, *shape)[-3:]
    if len(shape) < 2 or math.prod(solid) != math.prod(shape):
        raise InputError(f"the image must have 2 or 3 dimensions, but its shape is {shape}; pass one frame or channel")
    if math.prod(shape) < 2:
        raise InputError(f"the image is empty or a single voxel: its shape is {shape}")
    if len(channels) >= MAX_CHANNELS:
        raise InputError(f"there are {len(channels) + 1} channels, and the limit is {MAX_CHANNELS}")
    if spacing is None and _is_image(image):
        spacing = Grid.of_image(image)
    grid = _checked_grid(spacing, solid, len(shape))

    def alike(volume: Any, name: str) -> Any:
        if volume is None:
            return None
        if _is_image(volume) and _is_image(image):
            own, wanted = (Grid.of_image(each).index_to_lps for each in (volume, image))
            if not np.allclose(own, wanted, rtol=1e-4, atol=0.01 * min(grid.spacing)):
                raise InputError(f"{name} lies on another grid than the image; resample it to the image first")
        volume = _as_voxels(volume, name)
        if tuple(volume.shape) not in (shape, solid):
            raise InputError(f"{name} has the shape {tuple(volume.shape)}, but the image has {shape}")
        return volume if tuple(volume.shape) == solid else volume.reshape(solid)

    return Scan(
        grid,
        (alike(voxels, "the image"), *(alike(each, f"channel {n}") for n, each in enumerate(channels, 2))),
        alike(mask, "the mask"),
        alike(seeds, "the seed volume"),
        tuple(alike(each, f"prior {n}") for n, each in enumerate(priors, 1)),
        alike(start, "the start"),
    ), shape


def _is_image(volume: Any) -> bool:
    return hasattr(volume, "GetNumberOfComponentsPerPixel")


def _as_voxels(volume: Any, name: str) -> Any:
    if _is_image(volume):
        import SimpleITK as sitk

        if volume.GetNumberOfComponentsPerPixel() > 1 or volume.GetDimension() > 3:
            raise InputError(f"{name} has several components or more than 3 dimensions; pass one frame or channel")
        return sitk.GetArrayFromImage(volume)
    if isinstance(volume, np.ma.MaskedArray):
        volume = np.ma.filled(volume.astype(float), np.nan)
    if not hasattr(volume, "shape") or not isinstance(getattr(volume, "dtype", None), np.dtype):
        raise InputError(f"{name} must be a NumPy array or a SimpleITK image, not {type(volume).__name__}")
    if volume.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, not {volume.dtype}")
    return volume


def _checked_grid(spacing: Any, shape: tuple[int, ...], dimensions: int) -> Grid:
    if isinstance(spacing, Grid):
        if tuple(spacing.shape) != shape:
            raise InputError(f"the grid has the shape {spacing.shape}, but the image has {shape}")
        grid = spacing
    else:
        try:
            lengths = [1.0] * 3 if spacing is None else [float(length) for length in spacing]
        except (TypeError, ValueError):
            lengths = []
        if len(lengths) not in (3, min(dimensions, 3)):
            raise InputError(f"spacing must be one number for each of the image's axes, not {spacing!r}")
        grid = Grid(shape, (1.0, *lengths)[-3:])
    if not all(0 < length < math.inf for length in grid.spacing):
        raise InputError(f"spacing must be positive and finite, not {grid.spacing}")
    return grid
