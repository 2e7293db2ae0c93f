"""Surfaces and point clouds as binary PLY and STL, written a piece at a time.

Slicer reads "SPACE=LPS" in either header, and so puts the model on the image.
"""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import IO, TypeVar

import numpy as np

from ..errors import InputError
from ..measure.mesh import Mesh, unit
from ..measure.solid import Cancel, Solid, Workers
from ..measure.surfaces import Piece, default_tolerance, point_pieces, surface_pieces
from ..result import Result
from .staging import whole_file

_PLY_FACE = np.dtype([("corners", "u1"), ("vertices", "<i4", 3)])
_STL_FACE = np.dtype([("normal", "<f4", 3), ("vertices", "<f4", (3, 3)), ("attributes", "<u2")])
_Part = TypeVar("_Part")


def write_surface(
    path: str | PathLike[str],
    result: Result,
    key: int | str,
    *,
    tolerance: float | None = None,
    threads: int | None = None,
    cancel: Cancel = None,
) -> bool:
    """Writes a class's surface as .ply or .stl. An empty class gives False and no file.

    `tolerance` is as in `surface`. By default only models from clinical CT are lightened: see `default_tolerance`.
    """
    tolerance = default_tolerance(result) if tolerance is None else tolerance
    solid = Solid.of_class(result, result.find(key).label)
    return _write_pieces(path, surface_pieces(solid, tolerance, Workers(threads, cancel)))


def write_mesh(path: str | PathLike[str], mesh: Mesh) -> bool:
    """`write_surface` for a mesh in memory."""
    count = len(mesh.vertices)
    return _write_pieces(path, iter([Piece(mesh, np.arange(count), np.ones(count, bool))] if count else []))


def _write_pieces(path: str | PathLike[str], parts: Iterator[Piece]) -> bool:
    path = _checked(path, ".ply", ".stl")
    pieces = _unless_empty(parts)
    if pieces and path.suffix.lower() == ".stl":
        _write_stl(path, pieces)
    elif pieces:
        _write_ply(path, ("x", "y", "z"), (piece.addition() for piece in pieces))
    return bool(pieces)


def write_points(
    path: str | PathLike[str], result: Result, key: int | str, *, threads: int | None = None, cancel: Cancel = None
) -> bool:
    """Writes the surface's vertices and outward normals as .ply. An empty class is treated as in `write_surface`."""
    path = _checked(path, ".ply")
    pieces = _unless_empty(point_pieces(result, key, cancel, threads))
    if pieces:
        _write_ply(path, ("x", "y", "z", "nx", "ny", "nz"), ((np.hstack(each), np.empty((0, 3))) for each in pieces))
    return bool(pieces)


def _checked(path: str | PathLike[str], *suffixes: str) -> Path:
    if Path(path).suffix.lower() not in suffixes:
        raise InputError(f"cannot write {path}: the name must end in {' or '.join(suffixes)}")
    return Path(path)


def _unless_empty(parts: Iterator[_Part]) -> Iterator[_Part] | None:
    for first in parts:
        return chain([first], parts)
    return None


def _write_ply(path: Path, columns: Sequence[str], parts: Iterable[tuple[np.ndarray, np.ndarray]]) -> None:
    # The header holds both counts and all vertices precede the faces, so both wait in files beside the target.
    with tempfile.TemporaryFile(dir=path.parent) as vertex_file, tempfile.TemporaryFile(dir=path.parent) as face_file:
        vertex_count = face_count = 0
        for vertices, triangles in parts:
            faces = np.empty(len(triangles), _PLY_FACE)
            faces["corners"], faces["vertices"] = 3, triangles
            vertex_file.write(vertices.astype("<f4").tobytes())
            face_file.write(faces.tobytes())
            vertex_count, face_count = vertex_count + len(vertices), face_count + len(faces)
        lines = ["ply", "format binary_little_endian 1.0", "comment SPACE=LPS", "comment millimetres"]
        lines += [f"element vertex {vertex_count}", *(f"property float {name}" for name in columns)]
        lines += [f"element face {face_count}", "property list uchar int vertex_indices", "end_header", ""]
        _join(path, "\n".join(lines).encode(), vertex_file, face_file)


def _write_stl(path: Path, pieces: Iterable[Piece]) -> None:
    with tempfile.TemporaryFile(dir=path.parent) as face_file:
        count = 0
        for mesh, _, _ in pieces:
            faces = np.zeros(len(mesh.triangles), _STL_FACE)
            faces["normal"], faces["vertices"] = unit(mesh.area_vectors()), mesh.vertices.take(mesh.triangles, axis=0)
            face_file.write(faces.tobytes())
            count += len(faces)
        _join(
            path, b"HMRFLevelSet surface in millimetres. SPACE=LPS".ljust(80) + count.to_bytes(4, "little"), face_file
        )


def _join(path: Path, header: bytes, *parts: IO[bytes]) -> None:
    with whole_file(path) as temporary, temporary.open("wb") as file:
        file.write(header)
        for part in parts:
            part.seek(0)
            shutil.copyfileobj(part, file)
