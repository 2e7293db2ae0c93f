"""The NRRD and NIfTI headers that we write. Nothing but geometry comes from the input."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from ..voxels.grid import Grid

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
NIFTI_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
NIFTI_MAX_SIZE = 32767
_MILLIMETRES = 2


def nrrd_header(grid: Grid, dtype: np.dtype, encoding: str, fields: Mapping[str, str]) -> bytes:
    matrix = grid.index_to_lps
    lines = [
        "NRRD0004",
        "type: " + {"float32": "float", "float64": "double"}.get(dtype.name, dtype.name),
        "dimension: 3",
        "space: left-posterior-superior",
        "sizes: " + " ".join(map(str, grid.shape[::-1])),
        "space directions: " + " ".join(map(_vector, matrix[:3, :3].T)),
        "kinds: domain domain domain",
        "endian: little",
        f"encoding: {encoding}",
        f"space origin: {_vector(matrix[:3, 3])}",
        *(f"{key}:={_escaped(value)}" for key, value in fields.items()),
    ]
    return "\n".join([*lines, "", ""]).encode("utf-8", "replace")


def _vector(values: Iterable[float]) -> str:
    return "(" + ",".join(repr(float(value)) for value in values) + ")"


def _escaped(text: str) -> str:
    return "\\n".join(text.replace("\\", "\\\\").splitlines())


class NiftiSpace(NamedTuple):
    """Where a NIfTI header puts its voxels. Viewers differ on which form wins, so outputs repeat both of the input."""

    pixdim: tuple[float, ...]  # handedness, x, y, z
    units: int
    codes: tuple[int, int]  # of the qform and the sform
    qform: tuple[float, ...]  # quaternion b, c, d, then the offset
    sform: tuple[float, ...]  # three rows of four

    @classmethod
    def of_grid(cls, grid: Grid) -> NiftiSpace:
        """The sform is exact; the qform is the nearest matrix without skew."""
        matrix = LPS_TO_RAS @ grid.index_to_lps
        left, _, right = np.linalg.svd(matrix[:3, :3] / grid.spacing[::-1])
        rotation = left @ right
        handedness = np.sign(np.linalg.det(rotation))
        qform = (*_quaternion(rotation * (1, 1, handedness)), *matrix[:3, 3])
        return cls((handedness, *grid.spacing[::-1]), _MILLIMETRES, (1, 1), qform, tuple(matrix[:3].ravel()))


def nifti_header(shape: tuple[int, ...], dtype: np.dtype, space: NiftiSpace) -> bytes:
    """The offsets are those of nifti1.h."""
    code = next(code for code, name in NIFTI_TYPES.items() if np.dtype(name) == dtype)
    header = bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, 3, *shape[::-1], 1, 1, 1, 1)
    struct.pack_into("<2h", header, 70, code, 8 * dtype.itemsize)
    struct.pack_into("<8f", header, 76, *space.pixdim, 1, 1, 1, 1)
    struct.pack_into("<3f3xB", header, 108, len(header), 1, 0, space.units)  # vox_offset, scl_slope, scl_inter
    struct.pack_into("<2h18f", header, 252, *space.codes, *space.qform, *space.sform)
    header[344:347] = b"n+1"
    return bytes(header)


def _quaternion(r: np.ndarray) -> np.ndarray:
    """b, c and d of a rotation. For q = (a, b, c, d), `products` is 4 q qᵀ, whose largest row is the stablest."""
    products = np.empty((4, 4))
    products[0, 0] = 1 + np.trace(r)
    products[0, 1:] = products[1:, 0] = r[2, 1] - r[1, 2], r[0, 2] - r[2, 0], r[1, 0] - r[0, 1]
    products[1:, 1:] = r + r.T + (1 - np.trace(r)) * np.eye(3)
    q = products[np.argmax(products.diagonal())]
    return q[1:] / np.copysign(np.linalg.norm(q), q[0])
