"""OME-Zarr: versions 0.4 and 0.5 are read, and 0.4 is written."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..result import Flag, TissueClass
from ..voxels.grid import Grid, Region, Voxels
from ..voxels.slabs import in_order
from .optional import library
from .placing import upright
from .source import Pieces, Source, grid_of_matrix, too_many_dimensions
from .units import millimetres

_CHUNK = 128
_PIECE_VOXELS = 1 << 23
_OBLIQUE = 0.5  # voxels by which a corner may miss its place when the rotation is left out
_OURS = "hmrf_levelset"  # these versions cannot describe a rotation, so it goes in an attribute of our own


def require_zarr(purpose: str = "writing OME-Zarr") -> Any:
    return library("zarr", purpose)


def open_ome_zarr(path: Path) -> Source:
    """The finest level of the first image."""
    array = node = require_zarr(f"reading {path}").open(path, mode="r")
    image: dict[str, Any] = {}
    transforms = []
    if not hasattr(node, "shape"):
        if "multiscales" not in (attributes := node.attrs.get("ome", node.attrs)):
            if "0" in node:  # as bioformats2raw lays it out
                return open_ome_zarr(path / "0")
            raise InputError(f"{path} is a Zarr group without an OME image. Name the folder of one image in it")
        image = attributes["multiscales"][0]
        array = node[image["datasets"][0]["path"]]
        transforms = [
            each for part in (image["datasets"][0], image) for each in part.get("coordinateTransformations", ())
        ]
    axes = [each if isinstance(each, dict) else {"name": each} for each in image.get("axes", "tczyx"[-array.ndim :])]
    names = [each["name"].lower() for each in axes]
    if (frames := math.prod(n for n, name in zip(array.shape, names, strict=True) if name not in "zyx")) > 1:
        raise too_many_dimensions(path, frames, "frames or channels")
    if array.dtype.kind not in "biuf":
        raise InputError(f"{path} does not hold one real number for each voxel")
    scale, shift = np.ones(array.ndim), np.zeros(array.ndim)
    for each in transforms:
        scale, shift = scale * each.get("scale", 1), shift * each.get("scale", 1) + each.get("translation", 0)
    units = [millimetres(each.get("unit", "")) for each in axes]

    def zyx(values: Any, default: Any) -> list[Any]:
        return [values[names.index(name)] if name in names else default for name in "zyx"]

    shape, lengths = tuple(zyx(array.shape, 1)), [unit or 1.0 for unit in units]
    matrix = np.eye(4)
    matrix[:3, :3] = np.reshape(node.attrs.get(_OURS, {}).get("direction", np.eye(3)), (3, 3))
    matrix[:3, :3] *= zyx(scale * lengths, 1.0)[::-1]
    matrix[:3, 3] = zyx(shift * lengths, 0.0)[::-1]
    dtype = np.dtype(np.uint8) if array.dtype == bool else array.dtype.newbyteorder("=")
    order = np.argsort([-"xyz".index(name) for name in names if name in "zyx"])

    def pieces() -> Pieces:
        tile = zyx(array.chunks, 1)
        for axis in (2, 1):  # whole chunks, several at a time
            tile[axis] = min(shape[axis], tile[axis] * max(1, _PIECE_VOXELS // math.prod(tile)))
        for region in _tiles(shape, tile):
            values = array[tuple(region["zyx".index(name)] if name in "zyx" else 0 for name in names)]
            yield region, values.transpose(order).reshape([part.stop - part.start for part in region])

    grid, sound = grid_of_matrix(shape, matrix)
    return Source(
        path,
        "OME-Zarr",
        grid,
        dtype,
        pieces=pieces,
        has_spacing=sound and all(zyx(units, True)),
        has_position=sound and bool(transforms),
    )


def _tiles(shape: Sequence[int], tile: Sequence[int]) -> Iterator[Region]:
    spans = ([slice(at, min(at + step, n)) for at in range(0, n, step)] for n, step in zip(shape, tile, strict=True))
    return product(*spans)


def write_ome_zarr(path: Path, voxels: Voxels, grid: Grid, classes: Sequence[TissueClass], threads: int) -> list[Flag]:
    """A pyramid whose levels each keep every second voxel of the one before. With `classes`, it is a label image.

    The format places voxels by scale and translation alone, so they are stored along L, P and S.
    Returns a flag if the grid is too oblique for that.
    """
    voxels, grid = upright(voxels, grid)
    group = require_zarr().open_group(path, mode="w-", zarr_format=2)
    datasets: list[dict[str, Any]] = []
    level = voxels
    while not datasets or max(level.shape) > 2 * _CHUNK:
        level = _write_level(group, str(len(datasets)), level, 2 if datasets else 1, threads)
        scale = {"type": "scale", "scale": [size * 2 ** len(datasets) for size in grid.spacing]}
        shift = {"type": "translation", "translation": list(grid.origin[::-1])}
        datasets.append({"path": str(len(datasets)), "coordinateTransformations": [scale, shift]})
    axes = [{"name": name, "type": "space", "unit": "millimeter"} for name in "zyx"]
    image = {"version": "0.4", "name": path.name.partition(".")[0], "axes": axes, "datasets": datasets}
    attributes = {"multiscales": [image], _OURS: {"direction": list(grid.direction)}}
    if classes:
        attributes["image-label"] = {
            "version": "0.4",
            "colors": [
                {"label-value": c.label, "rgba": [round(255 * part) for part in (*c.color, 1)]} for c in classes
            ],
            "properties": [{"label-value": c.label, "name": c.name} for c in classes],
        }
    group.attrs.update(attributes)
    extents = np.multiply(grid.shape, grid.spacing)[::-1]
    miss = np.linalg.norm(abs(np.reshape(grid.direction, (3, 3)) - np.eye(3)) @ extents)
    if miss <= _OBLIQUE * min(grid.spacing):
        return []
    message = (
        "The scan is oblique, which OME-Zarr cannot describe: other programs will show the outputs up to "
        f"{miss:.2g} mm from their place. Leave out --zarr to keep it."
    )
    return [Flag("oblique-zarr", message)]


def _write_level(group: Any, name: str, finer: Voxels, step: int, threads: int) -> Voxels:
    shape = tuple(-(-size // step) for size in finer.shape)
    chunks = tuple(min(size, _CHUNK) for size in shape)
    array = group.create_array(
        name,
        shape=shape,
        chunks=chunks,
        dtype=finer.dtype,
        fill_value=0,
        compressors={"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1},
        chunk_key_encoding={"name": "v2", "separator": "/"},
    )

    def copy(region: Region) -> None:
        covered = tuple(slice(part.start * step, part.stop * step) for part in region)
        array[region] = finer[covered][::step, ::step, ::step]

    for _ in in_order(copy, _tiles(shape, chunks), threads):
        pass
    return array
