"""Walks a volume in runs of whole slices, so that measuring it takes bounded memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from ..errors import Cancelled

SLAB_VOXELS = 1 << 20
Cancel = Callable[[], bool] | None


def slabs(shape: Sequence[int], cancel: Cancel = None) -> Iterator[tuple[int, int]]:
    """The first slice of each slab, and the one after its last."""
    thickness = max(2, SLAB_VOXELS // (shape[1] * shape[2]))
    for start in range(0, shape[0], thickness):
        if cancel and cancel():
            raise Cancelled
        yield start, min(start + thickness, shape[0])
