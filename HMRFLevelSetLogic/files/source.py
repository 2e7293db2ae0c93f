"""A volume of which only the header has been read."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..result import Flag
from ..voxels.grid import Grid, Region, Voxels
from .headers import NiftiSpace

Pieces = Iterator[tuple[Region, np.ndarray]]


@dataclass(frozen=True)
class Source:
    """`load`, `stored` and `pieces` are three ways to the same voxels, indexed z, y, x."""

    path: Path
    format: str
    grid: Grid
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    stored: Voxels | None = None  # where they can be read in place
    pieces: Callable[[], Pieces] | None = None  # where they can be decoded a part at a time
    has_spacing: bool = True
    has_position: bool = True
    layers: int = 1  # a .seg.nrrd with overlapping segments has more, along a last axis
    fields: dict[str, str] = field(default_factory=dict)  # NRRD key-value pairs
    nifti_space: NiftiSpace | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[Flag, ...] = ()

    @property
    def nbytes(self) -> int:
        return int(np.prod(self.grid.shape, dtype=object)) * self.layers * self.dtype.itemsize


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns the many ways in which libraries fail on a bad file into one error that names it."""
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except MemoryError as error:
        raise InputError(f"{path} does not fit in memory; crop it, or see --memory") from error
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
        raise damaged(path, cause) from error


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"cannot read {path}: it is damaged or incomplete ({cause}). Copy or export it again")


def too_many_dimensions(path: Path, count: int, what: str = "frames") -> InputError:
    return InputError(
        f"{path} has a fourth dimension with {count} {what}. Save one 3D volume of it; others can follow as --channel"
    )


def planes_as_pieces(planes: Iterator[np.ndarray]) -> Pieces:
    for z, plane in enumerate(planes):
        yield (slice(z, z + 1), slice(None), slice(None)), plane[None]


def assemble(pieces: Pieces, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    voxels = np.empty(shape, dtype)
    for region, values in pieces:
        voxels[region] = values
    return voxels


def grid_of_matrix(path: Path, shape: tuple[int, ...], index_to_lps: np.ndarray) -> Grid:
    """The inverse of `Grid.index_to_lps`."""
    axes = index_to_lps[:3, :3]
    spacing = np.linalg.norm(axes, axis=0)
    if not (np.isfinite(index_to_lps).all() and spacing.all() and abs(np.linalg.det(axes / spacing)) > 1e-3):
        raise InputError(f"{path} has an impossible voxel size or orientation in its header. Export it again")
    direction, origin = (axes / spacing).ravel() + 0.0, index_to_lps[:3, 3] + 0.0  # adding zero clears -0.0
    return Grid(shape, tuple(spacing[::-1].tolist()), tuple(origin.tolist()), tuple(direction.tolist()))
