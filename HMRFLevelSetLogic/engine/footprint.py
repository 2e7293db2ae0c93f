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


def working_memory(threads: int | None = None) -> int:
    """Bytes for the blocks and the global model, whatever the size of the scan."""
    per_voxel = _BYTES_AT_WORK * (threads or default_threads()) + _BYTES_AT_REST * LEARNING_BLOCKS
    return _SAMPLE_BYTES + BLOCK_VOXELS * per_voxel


def memory_needed(shape: tuple[int, ...], dtype: Any, channels: int = 1, threads: int | None = None) -> int:
    """Bytes for a run in memory: the scan, a mask, the result's four maps, and the work."""
    voxels = math.prod(shape)
    work = min(working_memory(threads), _SAMPLE_BYTES + _BYTES_AT_WORK * voxels)
    return voxels * (5 + channels * np.dtype(dtype).itemsize) + work


def require_memory(
    shape: tuple[int, ...], dtype: Any, channels: int = 1, threads: int | None = None, name: object = "the volume"
) -> None:
    """Refuses a run in memory that would not fit."""
    needed, available = memory_needed(shape, dtype, channels, threads), available_memory()
    if needed > available:
        raise InputError(
            f"{name} is too large: its {' × '.join(map(str, shape[::-1]))} voxels need {describe_bytes(needed)} of "
            f"memory, and {describe_bytes(available)} is free. Crop it, or stream it with the command's --memory"
        )
