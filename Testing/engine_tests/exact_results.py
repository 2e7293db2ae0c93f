"""Results with known maps, so that a measurement is tested apart from the engine."""

from dataclasses import replace
from functools import cache

import numpy as np

from HMRFLevelSetLogic import Settings, phantoms, segment
from HMRFLevelSetLogic.result import DEPTH_STEPS, Maps
from HMRFLevelSetLogic.voxels.grid import Grid

TURNED = (0.36, 0.48, -0.8, -0.8, 0.6, 0.0, 0.48, 0.64, 0.6)
MIRRORED = (0.0, 1.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 1.0)


@cache
def _template():
    return segment(phantoms.scanned((20,) * 3, [phantoms.ball((9, 9, 9), 6)], (20, 200), noise=0.02).scan,
                   settings=Settings(classes=2))  # fmt: skip


def distances(shape, figure):
    return np.broadcast_to(figure(*np.ix_(*map(np.arange, shape))), shape)


def exact_result(distance, mask=True, **geometry):
    """Class 2 where `distance`, in voxels, is negative, and class 1 elsewhere in the mask."""
    labels = ((1 + (distance < 0)) * mask).astype(np.uint8)
    depth = np.clip(np.rint(DEPTH_STEPS * np.abs(distance)), 1, 255) * (labels > 0)
    share = np.rint(255 * np.clip(0.5 - np.abs(distance), 0, 1)) * (labels > 0)
    maps = Maps(*(each.astype(np.uint8) for each in (labels, (3 - labels) % 3, depth, share)))
    grid = Grid(labels.shape, **geometry)
    result = replace(
        _template(),
        grid=grid,
        warnings=[],
        _scan=np.float32(100) * labels,
        _maps=maps,
        _input_shape=labels.shape,
        _field=None,
    )

    def counted(each):
        filled = result.fraction(each.label).sum(dtype=float) * grid.voxel_volume
        return replace(each, voxels=int(np.sum(labels == each.label)), fraction_volume_mm3=filled)

    return replace(result, classes=tuple(map(counted, result.classes)))


def alone(result):
    """Class 2 with no class round it, as a bone model has."""
    maps = result._maps._replace(
        labels=result.labels // 2 * 2, rival=(result._maps.rival // 2 * 2) * (result._maps.depth < 255)
    )
    return replace(
        result,
        classes=result.classes[1:],
        histogram=result.histogram._replace(fitted=result.histogram.fitted[1:]),
        _maps=maps,
    )


class OnDisk:
    """Gives regions only, and records the most voxels that were asked for at once."""

    def __init__(self, array):
        self._array, self.shape, self.dtype, self.most_voxels = array, array.shape, array.dtype, 0

    def __getitem__(self, region):
        assert [type(each) for each in region] == [slice] * 3
        self.most_voxels = max(self.most_voxels, self._array[region].size)
        return self._array[region].copy()


def on_disk(result):
    return replace(result, _scan=OnDisk(result._scan), _maps=Maps(*map(OnDisk, result._maps)))


def most_voxels(result):
    return max(each.most_voxels for each in result._maps)


def use_small_blocks(monkeypatch, voxels=1000):
    monkeypatch.setattr("HMRFLevelSetLogic.voxels.blocks.BLOCK_VOXELS", voxels)
    monkeypatch.setattr("HMRFLevelSetLogic.measure.surfaces.PIECE_TRIANGLES", 1500)
