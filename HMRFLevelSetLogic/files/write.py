"""Writes NRRD and NIfTI slab by slab, so that a volume never has to be in memory whole."""

from __future__ import annotations

import os
import struct
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..voxels.grid import Grid, Region, Voxels
from ..voxels.slabs import in_order, slabs
from .headers import NiftiSpace, nifti_header, nrrd_header

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # RFC 1952, with no name and no time
_LAST_DEFLATE_BLOCK = b"\x03\0"


def write_volume(
    path: str | os.PathLike,
    voxels: Voxels,
    grid: Grid,
    *,
    compress: bool = True,
    fields: Mapping[str, str] | None = None,
    space: NiftiSpace | None = None,
    threads: int = 1,
) -> None:
    """Writes `.nii` or `.nii.gz`, in the input's `space` if given, or for any other name NRRD with these `fields`.

    The name tells whether NIfTI is compressed, and `compress` whether NRRD is.
    """
    dtype = voxels.dtype.newbyteorder("<")
    name = Path(path).name.lower()
    if nifti := name.endswith((".nii", ".nii.gz")):
        header, compress = nifti_header(grid.shape, dtype, space or NiftiSpace.of_grid(grid)), name.endswith(".gz")
    else:
        header = nrrd_header(grid, dtype, "gzip" if compress else "raw", fields or {})

    def slab(region: Region) -> memoryview:
        return np.ascontiguousarray(voxels[region], dtype).reshape(-1).view(np.uint8).data

    with open(path, "wb") as file:
        if not (nifti and compress):
            file.write(header)
        if not compress:
            file.writelines(in_order(slab, slabs(grid.shape), threads))
            return

        def deflated(part: bytes | Region) -> tuple[bytes | memoryview, bytes]:
            plain = part if isinstance(part, bytes) else slab(part)
            strategy = zlib.Z_RLE if dtype.itemsize == 1 else zlib.Z_DEFAULT_STRATEGY
            packer = zlib.compressobj(1, wbits=-15, strategy=strategy)
            return plain, packer.compress(plain) + packer.flush(zlib.Z_SYNC_FLUSH)

        # Slabs that each end on a flush join into one gzip stream, which every reader accepts.
        parts: list[bytes | Region] = [*[header] * nifti, *slabs(grid.shape)]
        checksum = length = 0
        file.write(_GZIP_HEADER)
        for plain, packed in in_order(deflated, parts, threads):
            checksum, length = zlib.crc32(plain, checksum), length + len(plain)
            file.write(packed)
        file.write(_LAST_DEFLATE_BLOCK + struct.pack("<II", checksum, length & 0xFFFFFFFF))
