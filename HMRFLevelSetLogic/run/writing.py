"""Writes the outputs that `--save` names as files."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from ..files.headers import NIFTI_MAX_SIZE, NiftiSpace
from ..files.results import rounded_bias, rounded_corrected
from ..files.segments import segment_fields
from ..files.source import Source
from ..files.tables import Table, write_table
from ..files.write import write_volume
from ..result import Flag, Result, TissueClass
from ..voxels.grid import Grid, Voxels
from .job import Saving
from .outputs import OUTPUTS
from .products import Item, Products, class_rows
from .record import VOLUMES

_ROUNDED = {"bias": rounded_bias, "corrected": rounded_corrected}  # so that their files compress
Progress = Callable[[float, str], None]


@dataclass(frozen=True)
class VolumeWriter:
    """Writes volumes into `folder`: as NIfTI for a NIfTI scan, and otherwise as NRRD, unless `zarr` is set."""

    folder: Path
    scan: Source
    grid: Grid
    zarr: bool
    threads: int

    def write(self, name: str, voxels: Voxels, classes: tuple[TissueClass, ...] = ()) -> list[Flag]:
        grid, space = self.grid, self.scan.nifti_space
        if self.zarr:
            from ..files.ome_zarr import write_ome_zarr

            return write_ome_zarr(self.folder / f"{name}.ome.zarr", voxels, grid, classes, self.threads)
        ending, fields = ".nrrd", None
        if space and max(grid.shape) <= NIFTI_MAX_SIZE:
            ending, space = ".nii.gz", space if grid == self.scan.grid else NiftiSpace.of_grid(grid)
        elif classes:
            ending, fields = ".seg.nrrd", segment_fields(classes, grid.shape)
        path = self.folder / (name + ending)
        write_volume(path, voxels, grid, fields=fields, space=space, threads=self.threads)
        return []


def write_outputs(products: Products, saving: Saving, volumes: VolumeWriter, progress: Progress) -> list[Flag]:
    """Returns the flags of writing, among them one for each output that was asked for and does not exist."""
    items, flags = list(products.items()), []
    pictures = [item for item in items if item.output.kind == "picture"]
    with ThreadPoolExecutor(1) as background:
        # Drawing is mostly Python, and volumes mostly zlib, so they overlap well.
        drawn = background.map(lambda item: _write(item, products, saving, volumes), pictures)
        if volumes.threads == 1:
            list(drawn)
        for done, item in enumerate(items):
            progress(done / len(items), f"Writing {item.key}")
            if item not in pictures:
                flags += _write(item, products, saving, volumes)
        list(drawn)
    write_table(volumes.folder / VOLUMES, *Table.of(class_rows(products.result)))
    return flags


def _write(item: Item, products: Products, saving: Saving, volumes: VolumeWriter) -> list[Flag]:
    kind, path, result = item.output.kind, volumes.folder / item.key, products.result
    if item.label is not None and kind in ("surface", "points"):
        from ..files.meshes import write_points, write_surface  # piece by piece, where `compute` would hold it whole

        if kind == "points":
            written = write_points(path.with_suffix(".ply"), result, item.label, threads=volumes.threads)
        else:
            path = path.with_suffix(f".{saving.mesh_format}")
            written = write_surface(path, result, item.label, tolerance=products.tolerance, threads=volumes.threads)
        return [] if written else _absence(item, result, saving)
    if (content := products.compute(item)) is None:
        return _absence(item, result, saving)
    if kind == "table":
        write_table(path.with_suffix(".csv"), *content)
    elif kind == "picture":
        path.with_suffix(".png").write_bytes(content)
    elif kind == "page":
        path.with_suffix(".html").write_text(content, encoding="utf-8")
    else:
        content = _ROUNDED[item.key](result) if item.key in _ROUNDED else content
        return volumes.write(item.key, content, result.classes if item.output is OUTPUTS["labels"] else ())
    return []


def _absence(item: Item, result: Result, saving: Saving) -> list[Flag]:
    if item.label is not None:
        message = f"Class {item.label} ({result.find(item.label).name}) is empty, so it has no surface or points."
        return [Flag("no-surface", message)]
    if item.output.kind == "volume" and item.key in saving.outputs:  # by name, and not as one of the defaults
        return [Flag("no-field", f"No field was estimated, so there is no {item.key} volume.")]
    return []
