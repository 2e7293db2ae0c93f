"""A volume of which only the header has been read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..result import Flag
from ..voxels.grid import Grid, Region, Voxels
from .headers import NiftiSpace
from .segments import Segment

Pieces = Iterator[tuple[Region, np.ndarray]]


@dataclass(frozen=True)
class Source:
    """`load`, `stored` and `pieces` are three ways to the same voxels, indexed z, y, x. It has `load` or `pieces`."""

    path: Path
    format: str
    grid: Grid
    dtype: np.dtype
    load: Callable[[], np.ndarray] | None = None
    stored: Voxels | None = None  # where they can be read in place
    pieces: Callable[[], Pieces] | None = None  # where they can be decoded a part at a time
    has_spacing: bool = True
    has_position: bool = True
    layers: int = 1  # a .seg.nrrd with overlapping segments has more, along a last axis
    segments: tuple[Segment, ...] = ()
    only: Callable[[Sequence[Segment]], Source] | None = None  # for a DICOM SEG, where one segment can hide another
    other_grids: tuple[Grid, ...] = ()  # where other programs put the same voxels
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


def rescaled_type(limits: tuple[int, int] | None, slope: float, intercept: float) -> np.dtype:
    """The smallest type that holds integers within `limits`, or any floats for None, after a linear rescaling."""
    if limits and float(slope).is_integer() and float(intercept).is_integer():
        low, high = sorted(slope * each + intercept for each in limits)
        for dtype in (np.uint8, np.int16, np.uint16, np.int32):
            if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
                return np.dtype(dtype)
    return np.dtype(np.float32)


def spans_space(axes: np.ndarray) -> bool:
    """Whether three columns are the edges of a voxel: finite, not zero, and not in one plane."""
    lengths = np.linalg.norm(axes, axis=0)
    return bool(np.isfinite(lengths).all() and lengths.all() and abs(np.linalg.det(axes / lengths)) > 1e-3)


def grid_of_matrix(shape: tuple[int, ...], index_to_lps: np.ndarray) -> tuple[Grid, bool]:
    """The inverse of `Grid.index_to_lps`, and whether the matrix is sound.

    Of a broken one, the voxel's valid edges are kept. A missing edge is as long as the first valid one, or 1 mm.
    """
    axes, origin = index_to_lps[:3, :3].copy(), np.nan_to_num(index_to_lps[:3, 3], posinf=0, neginf=0)
    spacing = np.linalg.norm(axes, axis=0)
    valid = np.isfinite(spacing) & (spacing > 0)
    lone = np.equal(shape[::-1], 1)  # the one slice of a picture needs no thickness
    spacing[~valid] = np.where(lone, 1, spacing[valid][0] if valid.any() else 1)[~valid]
    axes /= spacing
    if valid.sum() == 2:
        missing = valid.argmin()
        axes[:, missing] = np.cross(axes[:, missing - 2], axes[:, missing - 1])
    spanned = spans_space(axes)
    direction = (axes if spanned else np.eye(3)).ravel() + 0.0  # adding zero clears -0.0
    grid = Grid(shape, tuple(spacing[::-1].tolist()), tuple((origin + 0.0).tolist()), tuple(direction.tolist()))
    return grid, bool((valid | lone).all() and spanned)
