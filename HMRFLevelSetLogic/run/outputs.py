"""Turns a result into the files that `--save` names."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..files.headers import NIFTI_MAX_SIZE, NiftiSpace
from ..files.segments import segment_fields
from ..files.source import Source
from ..files.tables import write_table
from ..files.write import write_volume
from ..result import Flag, Result
from ..voxels.grid import Voxels
from ..voxels.slabs import Computed
from .job import Saving

if TYPE_CHECKING:
    from ..measure.pores import Porosity


def class_rows(result: Result) -> list[dict[str, object]]:
    """The rows of volumes.csv."""
    return [
        {
            "label": int(each.label),
            "name": each.name,
            "voxels": int(each.voxels),
            "volume_mm3": float(each.volume_mm3),
            "volume_ml": float(each.volume_mm3) / 1000,
            "fraction_volume_mm3": float(each.fraction_volume_mm3),
            "fraction_volume_ml": float(each.fraction_volume_mm3) / 1000,
            "mean": float(each.mean) if each.voxels else None,
            "sd": float(each.sd) if each.voxels else None,
        }
        for each in result.classes
    ]


class Outputs:
    """Writes into `folder`. After `write`, `porosity` is set if pores were asked for."""

    def __init__(self, result: Result, scan: Source, saving: Saving, folder: Path, threads: int) -> None:
        self.result, self.scan, self.saving, self.folder, self.threads = result, scan, saving, folder, threads
        self.labels = list(dict.fromkeys(result.find(key).label for key in saving.classes))
        self.labels = self.labels or [each.label for each in result.classes]
        self.porosity: Porosity | None = None
        self.warnings = list(result.warnings)  # with those of writing

    def write(self, progress: Callable[[float, str], None]) -> None:
        steps = list(self._steps())
        with ThreadPoolExecutor(1) as background:
            # Drawing is mostly Python, and volumes mostly zlib, so they overlap well.
            preview = background.submit(self._preview)
            if self.threads == 1:
                preview.result()
            for done, (name, step) in enumerate(steps):
                progress(done / len(steps), f"Writing {name}")
                step()
            preview.result()

    def _steps(self) -> Iterator[tuple[str, Callable[[], object]]]:
        result, saving, shape = self.result, self.saving, self.result.grid.shape

        def volume(name: str, voxels: Voxels, compress: bool = True) -> tuple[str, Callable[[], object]]:
            return name, partial(self._volume, name, voxels, compress)

        if "labels" in saving:
            yield volume("labels", Computed(shape, result.labels_in, np.dtype(np.uint8)))
        for name, compute in (("bias", result.bias_in), ("corrected", result.corrected_in)):
            if name in saving and result.has_field:
                yield volume(name, Computed(shape, compute), compress=False)
            elif name in saving.outputs:
                self.warnings.append(Flag("no-field", f"No field was estimated, so there is no {name} volume."))
        for label in self.labels:
            if "fractions" in saving:
                yield volume(f"fraction_{label}", Computed(shape, partial(result.fraction, label)))
            if "probabilities" in saving:
                yield volume(f"probability_{label}", Computed(shape, partial(result.probability, label)))
            if "surfaces" in saving or "points" in saving:
                yield f"the surface of class {label}", partial(self._meshes, label)
        if "pores" in saving:
            yield "pores", self._pores
        if "report" in saving:
            yield "the report", self._report
        yield "volumes", self._table

    def _volume(self, name: str, voxels: Voxels, compress: bool) -> None:
        grid, space = self.result.grid, self.scan.nifti_space
        if self.saving.zarr:
            from ..files.ome_zarr import write_ome_zarr

            write_ome_zarr(
                self.folder / f"{name}.ome.zarr",
                voxels,
                grid,
                self.result.classes if name == "labels" else (),
                self.threads,
            )
            return
        ending, fields = ".nrrd", None
        if space and max(grid.shape) <= NIFTI_MAX_SIZE:
            ending, space = ".nii.gz", space if grid == self.scan.grid else NiftiSpace.of_grid(grid)
        elif name == "labels":
            ending, fields = ".seg.nrrd", segment_fields(self.result.classes, grid.shape)
        path = self.folder / (name + ending)
        write_volume(path, voxels, grid, compress=compress, fields=fields, space=space, threads=self.threads)

    def _preview(self) -> None:
        if "preview" in self.saving:
            from ..report.preview import preview_png

            (self.folder / "preview.png").write_bytes(preview_png(self.result))

    def _meshes(self, label: int) -> None:
        from ..files.meshes import write_points, write_surface

        if not (empty := self.result.find(label)).voxels:
            message = f"Class {label} ({empty.name}) is empty, so it has no surface or points."
            self.warnings.append(Flag("no-surface", message))
        if "surfaces" in self.saving:
            path = self.folder / f"surface_{label}.{self.saving.mesh_format}"
            write_surface(path, self.result, label, tolerance=self.saving.decimation)
        if "points" in self.saving:
            write_points(self.folder / f"points_{label}.ply", self.result, label)

    def _pores(self) -> None:
        from ..measure.pores import Pore, find_pores

        self.porosity = find_pores(self.result, self.saving.pore_class)
        write_table(self.folder / "pores.csv", Pore._fields, self.porosity.pores)

    def _report(self) -> None:
        from ..report.page import report_html

        page = report_html(self.result, self.scan.path.absolute().name, self.porosity)
        (self.folder / "report.html").write_text(page, encoding="utf-8")

    def _table(self) -> None:
        rows = class_rows(self.result)
        write_table(self.folder / "volumes.csv", list(rows[0]), (list(row.values()) for row in rows))
