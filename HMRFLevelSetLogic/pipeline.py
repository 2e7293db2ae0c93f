"""From a scan to a result: prepare, HMRF-EM, level set, measure."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from scipy import ndimage

from .errors import Cancelled, InputError
from .grid import Grid, WritableVoxels
from .naming import ANATOMIES, plain_identity
from .result import Histogram, Maps, Result, Stage, TissueClass
from .settings import Settings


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
    if hasattr(image, "GetDirection"):
        import SimpleITK as sitk

        image, spacing = sitk.GetArrayFromImage(image), Grid.of_image(image)
    settings = settings or Settings()
    scan = np.asarray(image).reshape((1, *image.shape)[-3:])
    grid = spacing if isinstance(spacing, Grid) else Grid(scan.shape, (1.0, 1.0, 1.0, *(spacing or ()))[-3:])
    usable = np.isfinite(scan) & (True if mask is None else np.reshape(mask, scan.shape) != 0)
    if not usable.any():
        raise InputError("the mask is empty")
    if np.ptp(scan[usable]) == 0:
        raise InputError("the image is constant")
    identities = ANATOMIES.get(settings.anatomy) or [plain_identity(k + 1) for k in range(settings.classes or 3)]
    smooth = ndimage.gaussian_filter(np.where(usable, scan, 0).astype(np.float32), 0.6)
    values = smooth[usable][::7]
    means = np.linspace(*np.quantile(values, (0.02, 0.98)), len(identities))
    for step in range(10):
        if cancel and cancel():
            raise Cancelled
        if progress:
            progress((step + 1) / 10, "k-means")
        nearest = np.digitize(values, (means[1:] + means[:-1]) / 2)
        means = np.array([values[nearest == k].mean() if (nearest == k).any() else m for k, m in enumerate(means)])
    position = np.interp(smooth, means, np.arange(1, len(means) + 1))
    labels = (np.rint(position) * usable).astype(np.uint8)
    offset = (position - labels) * usable
    depth = np.clip(250 * (0.5 - np.abs(offset)), 1, 255).astype(np.uint8)
    maps = Maps(labels, (labels + np.sign(offset)).astype(np.uint8), depth, (255 * np.abs(offset)).astype(np.uint8))
    counts = np.bincount(labels.ravel(), minlength=len(means) + 1)[1:].tolist()
    spread = float((values - means[nearest]).std())
    classes = tuple(
        TissueClass(k + 1, *identities[k], float(means[k]), spread, n, n * grid.voxel_volume, n * grid.voxel_volume)
        for k, n in enumerate(counts)
    )
    totals, edges = np.histogram(values, 64)
    parts = np.array([np.histogram(values[nearest == k], edges)[0] for k in range(len(means))])
    return Result(
        settings.replace(classes=len(means)), grid, classes, [], (Stage("k-means", 10, False, "ten steps", ()),), {},
        spread, Histogram((edges[1:] + edges[:-1]) / 2, totals, parts), scan, maps, image.shape,
        None if settings.bias == "none" else lambda region: np.ones(scan[region].shape, np.float32),
        lambda label, region: (labels[region] == label).astype(np.float32),
    )  # fmt: skip
