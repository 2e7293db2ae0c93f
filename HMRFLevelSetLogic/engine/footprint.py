"""The memory that a run needs, at the default settings, rounded up."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ..errors import InputError
from ..voxels.blocks import BLOCK_VOXELS, LEARNING_BLOCKS, default_threads
from ..voxels.machine import available_memory, describe_bytes

_BYTES_AT_WORK = 250  # for each voxel of a block, where boundaries are as dense as in a brain
_BYTES_AT_REST = 10  # the same between rounds
_SAMPLE_BYTES = 60_000_000
_SEARCH_BYTES = 200_000_000  # for each thread's tile in the search for bone
_SEARCH_BYTES_PER_VOXEL = 30  # all the tiles of a scan together, with their overlap
_COARSE_BYTES = 100_000_000  # the grids on which a CT's anatomy is found


def working_memory(shape: tuple[int, ...], threads: int | None = None, anatomy: str | None = None) -> int:
    """Bytes for the blocks and the global model or, if more, for the search for bone. No `anatomy` means any."""
    voxels, threads = math.prod(shape), threads or default_threads()
    needed = _SAMPLE_BYTES + BLOCK_VOXELS * (_BYTES_AT_WORK * threads + _BYTES_AT_REST * LEARNING_BLOCKS)
    if anatomy is None or anatomy.startswith("ct-"):
        tiles = min(_SEARCH_BYTES * threads, _SEARCH_BYTES_PER_VOXEL * voxels)
        return max(needed, _COARSE_BYTES + tiles + voxels // 8)  # what it finds takes a bit a voxel
    return needed


def memory_needed(
    shape: tuple[int, ...], dtype: Any, channels: int = 1, threads: int | None = None, anatomy: str | None = None
) -> int:
    """Bytes for a run in memory: the scan, a mask, the result's four maps, and the work."""
    voxels = math.prod(shape)
    work = min(working_memory(shape, threads, anatomy), _SAMPLE_BYTES + _BYTES_AT_WORK * voxels)
    return voxels * (5 + channels * np.dtype(dtype).itemsize) + work


def require_memory(name: object, shape: tuple[int, ...], needed: int) -> None:
    """Refuses a run in memory that would not fit."""
    available = available_memory()
    if needed > available:
        raise InputError(
            f"{name} is too large: its {' × '.join(map(str, shape[::-1]))} voxels need {describe_bytes(needed)} of "
            f"memory, and {describe_bytes(available)} is free. Crop it, or stream it with the command's --memory"
        )
