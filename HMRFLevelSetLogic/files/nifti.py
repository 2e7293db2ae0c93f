"""NIfTI, through VTK. SimpleITK invents the voxels of a truncated file, turns NaN into 0 and refuses a skewed sform."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkCommand
from vtkmodules.vtkIOImage import vtkNIFTIImageReader

from ..errors import InputError
from .headers import LPS_TO_RAS, NIFTI_TYPES, NiftiSpace
from .source import Source, damaged, grid_of_matrix, too_many_dimensions

_MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}


def open_nifti(path: Path) -> Source:
    reader, failures = vtkNIFTIImageReader(), []
    for reporter in (reader, reader.GetExecutive()):
        reporter.AddObserver(vtkCommand.ErrorEvent, lambda *_: failures.append(True))
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    header = reader.GetNIFTIHeader()
    sizes = [header.GetDim(axis) if axis <= header.GetDim(0) else 1 for axis in range(1, 8)]
    if failures or min(sizes[:3]) < 1:
        raise damaged(path, "no valid NIfTI header")
    if (frames := int(np.prod(np.maximum(sizes[3:], 1)))) > 1:
        raise too_many_dimensions(path, frames)
    if header.GetDataType() not in NIFTI_TYPES:
        raise InputError(f"{path} holds colour or complex voxels. Save one intensity for each voxel")
    shape, stored_type = tuple(sizes[2::-1]), np.dtype(NIFTI_TYPES[header.GetDataType()])
    slope, intercept = header.GetSclSlope(), np.nan_to_num(header.GetSclInter())
    scaled = bool(np.isfinite(slope) and slope != 0 and (slope, intercept) != (1, 0))
    dtype = np.promote_types(stored_type, np.float32) if scaled else stored_type

    def load() -> np.ndarray:
        reader.Update()
        if failures:
            raise damaged(path, "its voxels end early or fail their checksum")
        voxels = vtk_to_numpy(reader.GetOutput().GetPointData().GetScalars()).reshape(shape)
        reader.GetOutput().ReleaseData()
        if reader.GetQFac() < 0:  # VTK reverses the slices of a left-handed volume
            voxels = voxels[::-1]
        if scaled:
            voxels = np.multiply(voxels, slope, dtype=dtype)
            voxels += intercept
        return voxels

    space = _space(header)
    placed = any(code > 0 for code in space.codes)
    sized = space.codes[1] > 0 or all(size for size, n in zip(space.pixdim[1:], sizes, strict=False) if n > 1)
    grid = grid_of_matrix(path, shape, _index_to_lps(space))
    return Source(path, "NIfTI", grid, dtype, load, has_spacing=sized, has_position=placed, nifti_space=space)


def _space(header: Any) -> NiftiSpace:
    qform = [getattr(header, f"Get{name}")() for name in ("QuaternB", "QuaternC", "QuaternD")]
    return NiftiSpace(
        tuple(header.GetPixDim(axis) for axis in range(4)),
        header.GetXYZTUnits() & 7,
        (header.GetQFormCode(), header.GetSFormCode()),
        (*qform, header.GetQOffsetX(), header.GetQOffsetY(), header.GetQOffsetZ()),
        (*header.GetSRowX(), *header.GetSRowY(), *header.GetSRowZ()),
    )


def _index_to_lps(space: NiftiSpace) -> np.ndarray:
    """Methods 3, 2 and 1 of nifti1.h, in that order of preference."""
    matrix = np.diag([*(abs(size) or 1.0 for size in space.pixdim[1:]), 1.0])
    if space.codes[1] > 0:
        matrix[:3] = np.reshape(space.sform, (3, 4))
    elif space.codes[0] > 0:
        v = np.array(space.qform[:3])
        a = np.sqrt(1 - v @ v) if 1 - v @ v > 1e-7 else 0.0
        rotation = ((a * a - v @ v) * np.eye(3) + 2 * np.outer(v, v) + 2 * a * np.cross(np.eye(3), v)) / (a * a + v @ v)
        matrix[:3, :3] = rotation @ matrix[:3, :3] * (1, 1, -1 if space.pixdim[0] < 0 else 1)
        matrix[:3, 3] = space.qform[3:]
    matrix[:3] *= _MILLIMETRES_PER_UNIT.get(space.units, 1.0)
    return LPS_TO_RAS @ matrix if max(space.codes) > 0 else matrix
