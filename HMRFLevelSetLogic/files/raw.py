"""Uncompressed voxels that stay in their file."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..voxels.grid import Grid
from .source import Source

_WINDOW_BYTES = 16 << 20


@dataclass(frozen=True)
class FileVoxels:
    """`Voxels` in a file, indexed by integers and slices. It pickles as its path, and threads may share it.

    Mapped pages count as the process's memory, so an access maps a few planes at a time and lets go of them.
    """

    path: Path
    shape: tuple[int, ...]
    stored_type: np.dtype
    offset: int = 0

    @classmethod
    def create(cls, path: Path, shape: tuple[int, ...], dtype: Any = np.uint8) -> FileVoxels:
        """A zeroed file. Its space is claimed now, because a full disk would kill a later write through a map."""
        voxels = cls(path.absolute(), tuple(shape), np.dtype(dtype))
        size = math.prod(shape) * voxels.dtype.itemsize
        with open(path, "xb") as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
        return voxels

    @property
    def dtype(self) -> np.dtype:
        return self.stored_type.newbyteorder("=")

    def __getitem__(self, region: Any, /) -> np.ndarray:
        planes, within, shape = self._split(region)
        values = np.empty((len(planes), *np.broadcast_to(0, self.shape[1:])[within].shape), self.dtype)
        for part, window in self._windows(planes, "r"):
            values[part] = window[:, *within]
        return values.reshape(shape)

    def __setitem__(self, region: Any, values: np.ndarray, /) -> None:
        planes, within, shape = self._split(region)
        values = np.broadcast_to(values, shape)
        values = values.reshape(len(planes), *np.broadcast_to(0, self.shape[1:])[within].shape)
        for part, window in self._windows(planes, "r+"):
            window[:, *within] = values[part]

    def _split(self, region: Any) -> tuple[range, tuple[Any, ...], tuple[int, ...]]:
        """The region's planes, its part of each plane, and its shape."""
        z, *within = region if isinstance(region, tuple) else (region,)
        every = range(self.shape[0])
        planes = every[z] if isinstance(z, slice) else range(every[z], every[z] + 1)
        return planes, tuple(within), np.broadcast_to(0, self.shape)[region].shape

    def _windows(self, planes: range, mode: Any) -> Iterator[tuple[slice, np.ndarray]]:
        plane_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        count = max(1, _WINDOW_BYTES // (plane_bytes * abs(planes.step)))
        with open(self.path, mode + "b") as file:
            for start in range(0, len(planes), count):
                some = planes[start : start + count]
                first, last = sorted((some[0], some[-1]))
                shape = (last - first + 1, *self.shape[1:])
                window = np.memmap(file, self.stored_type, mode, self.offset + first * plane_bytes, shape)
                yield slice(start, start + count), window[:: planes.step]


def open_raw(path: Path, size: tuple[int, ...] | None, type_name: str | None, big_endian: bool, offset: int) -> Source:
    """`size` is x, y, z."""
    if not (size and type_name):
        raise InputError(f"{path} has no header. Give its size and type, such as --shape 512,512,300 --dtype uint16")
    shape = (*size, 1)[2::-1]
    voxels = FileVoxels(path.absolute(), shape, np.dtype(type_name).newbyteorder(">" if big_endian else "<"), offset)
    expected, actual = offset + math.prod(shape) * voxels.dtype.itemsize, path.stat().st_size
    if actual != expected:
        raise InputError(
            f"{path} has {actual:,} bytes, but {' × '.join(map(str, size))} voxels of {type_name} need {expected:,}. "
            "Check --shape, --dtype and --header-bytes"
        )
    return Source(
        path, "RAW", Grid(shape), voxels.dtype, lambda: voxels[:], voxels, has_spacing=False, has_position=False
    )
