"""Computes the outputs of one result, sharing what several of them need."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..files.tables import Table
from ..result import Result, TissueClass
from ..voxels.blocks import default_threads, split, whole
from ..voxels.grid import Voxels, WritableVoxels
from ..voxels.slabs import Computed, in_order
from .outputs import OF_PORES, OUTPUTS, Output

if TYPE_CHECKING:
    from ..measure.mesh import Mesh
    from ..measure.morphometry import ClassMeasures, Morphometry
    from ..measure.pores import Porosity
    from ..measure.thickness import Thickness

_POROSITY_FIGURES = (
    "pore_volume_mm3",
    "open_volume_mm3",
    "material_volume_mm3",
    "percent",
    "total_percent",
    "open_percent",
    "closed_percent",
)


class Item(NamedTuple):
    """One file or node: an output, and for an output of each class, the class's label."""

    output: Output
    label: int | None = None

    @property
    def key(self) -> str:
        return self.output.stem if self.label is None else f"{self.output.stem}_{self.label}"


def volume_row(tissue: TissueClass) -> dict[str, Any]:
    return {
        "label": int(tissue.label),
        "name": tissue.name,
        "voxels": int(tissue.voxels),
        "volume_mm3": float(tissue.volume_mm3),
        "volume_ml": float(tissue.volume_mm3) / 1000,
    }


def class_rows(result: Result) -> list[dict[str, Any]]:
    """The rows of volumes.csv."""
    rows: list[dict[str, Any]] = [
        volume_row(each)
        | {
            "fraction_volume_mm3": float(each.fraction_volume_mm3),
            "fraction_volume_ml": float(each.fraction_volume_mm3) / 1000,
            "mean": float(each.mean) if each.voxels else None,
            "sd": float(each.sd) if each.voxels else None,
        }
        for each in result.classes
    ]
    if intracranial := result.figures.get("intracranial_volume_ml"):
        return [row | {"intracranial_percent": 100 * row["volume_ml"] / float(intracranial)} for row in rows]
    return rows


def compartment_rows(result: Result) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "volume_mm3": float(volume),
            "volume_ml": float(volume) / 1000,
            "mean": float(mean) if volume else None,
        }
        for name, volume, mean in result.compartments
    ]


@dataclass
class Products:
    """`names` are keys of `OUTPUTS`. Go through `items`, and `compute` each; None means that there is none.

    A label map or a volume is `Voxels`, indexed z, y, x. A surface is a `Mesh`, points are their positions and normals,
    a table is a `Table`, a picture is the bytes of a PNG, and a page is HTML.
    """

    result: Result
    names: Collection[str]
    title: str = "Segmentation"
    classes: Sequence[int | str] = ()  # those that get the outputs of each class; empty for all
    tolerance: float | None = None  # in mm, within which surfaces are simplified; by default only those of a CT are
    pore_class: int | str | None = None
    allocate: Callable[[tuple[int, ...], Any], WritableVoxels] = np.zeros  # for volumes that cannot be made in parts
    threads: int | None = None
    least_pore: float = 0.0  # the diameter in mm from which pores are listed

    def __post_init__(self) -> None:
        chosen = dict.fromkeys(self.result.find(key).label for key in self.classes)
        self.class_labels = list(chosen) or [each.label for each in self.result.classes]
        self._thicknesses: dict[int, Thickness] = {}

    def items(self) -> Iterator[Item]:
        for name, output in OUTPUTS.items():
            if name in self.names and output.applies_to(self.result.settings.anatomy):
                yield from (Item(output, label) for label in (self.class_labels if output.per_class else [None]))

    def compute(self, item: Item) -> Any:
        method = getattr(self, item.output.stem)
        return method() if item.label is None else method(item.label)

    @property
    def surface_tolerance(self) -> float:
        from ..measure.surfaces import default_tolerance

        return default_tolerance(self.result) if self.tolerance is None else self.tolerance

    @cached_property
    def _probabilities(self) -> dict[int, WritableVoxels]:
        """Each class's posterior needs those of all the others, so they are computed together, once."""
        result, labels = self.result, [each.label for each in self.result.classes]
        maps = {label: self.allocate(result.grid.shape, np.float32) for label in self.class_labels}
        regions = [block.core for block in split(whole(result.grid.shape))]
        for region, values in zip(
            regions, in_order(result.probabilities_in, regions, self.threads or default_threads()), strict=True
        ):
            for label, voxels in maps.items():
                voxels[region] = values[labels.index(label)]
        return maps

    @cached_property
    def porosity(self) -> Porosity | None:
        """None unless pores were asked for."""
        if not any(name in self.names for name in OF_PORES):
            return None
        from ..measure.pores import find_pores

        return find_pores(
            self.result, self.pore_class, least_diameter=self.least_pore, allocate=self.allocate, threads=self.threads
        )

    @cached_property
    def _morphometry(self) -> Morphometry:
        from ..measure.morphometry import Morphometry

        return Morphometry(self.result, self.pore_class, allocate=self.allocate, threads=self.threads)

    @cached_property
    def measures(self) -> list[ClassMeasures]:
        """Empty unless morphometry was asked for."""
        return [self._morphometry.measures(label) for label in self.class_labels if "morphometry" in self.names]

    def thickness_of(self, label: int) -> Thickness:
        if label not in self._thicknesses:
            self._thicknesses[label] = self._morphometry.thickness(label)
        return self._thicknesses[label]

    def findings(self) -> dict[str, Any]:
        """What was measured, for a run's record."""
        result = self.result
        found: dict[str, Any] = {"classes": class_rows(result), **result.figures, "figures": list(result.figures)}
        found["compartments"] = compartment_rows(result)
        if self.measures:
            found["morphometry"] = [row._asdict() for row in self.measures]
        if porosity := self.porosity:
            found["porosity"] = {"pores": porosity.count} | {key: getattr(porosity, key) for key in _POROSITY_FIGURES}
        return found

    def labels(self) -> Voxels:
        return Computed(self.result.grid.shape, self.result.labels_in, np.dtype(np.uint8))

    def brain_mask(self) -> Voxels:
        labels = self.labels()
        return Computed(labels.shape, lambda region: (labels[region] > 0).view(np.uint8), labels.dtype)

    def bias(self) -> Voxels | None:
        return Computed(self.result.grid.shape, self.result.bias_in) if self.result.has_field else None

    def corrected(self) -> Voxels | None:
        return Computed(self.result.grid.shape, self.result.corrected_in) if self.result.has_field else None

    def compartments(self) -> Table | None:
        return Table.of(compartment_rows(self.result)) if self.result.compartments else None

    def fraction(self, label: int) -> Voxels:
        return Computed(self.result.grid.shape, partial(self.result.fraction, label))

    def probability(self, label: int) -> Voxels:
        return self._probabilities[label]

    def surface(self, label: int) -> Mesh | None:
        from ..measure.surfaces import surface

        if not self.result.find(label).voxels:
            return None
        return surface(self.result, label, tolerance=self.surface_tolerance, threads=self.threads)

    def points(self, label: int) -> tuple[np.ndarray, ...] | None:
        from ..measure.surfaces import point_pieces

        pieces = point_pieces(self.result, label, threads=self.threads)
        return tuple(map(np.concatenate, zip(*pieces, strict=True))) or None

    def thickness(self, label: int) -> Voxels:
        return self.thickness_of(label).map

    def morphometry(self) -> Table:
        return Table(self.measures[0]._fields, self.measures)

    def pore_labels(self) -> Voxels | None:
        return self.porosity.label_map(self.allocate) if self.porosity else None

    def pores(self) -> Table:
        from ..measure.pores import Pore

        return Table(Pore._fields, self.porosity.rows() if self.porosity else ())

    def preview(self) -> bytes:
        from ..report.preview import preview_png

        return preview_png(self.result)

    def report(self) -> str:
        from ..report.page import report_html

        return report_html(self.result, self.title, self.porosity, self.measures)
