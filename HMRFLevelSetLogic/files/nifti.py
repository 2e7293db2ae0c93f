"""NIfTI, through VTK. SimpleITK invents the voxels of a truncated file, turns NaN into 0 and refuses a skewed sform."""

from __future__ import annotations

import gzip
import struct
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkCommand
from vtkmodules.vtkIOImage import vtkNIFTIImageReader

from ..errors import InputError
from ..result import Flag
from .headers import LPS_TO_RAS, NIFTI_TYPES, NiftiSpace
from .source import Source, damaged, grid_of_matrix, spans_space, too_many_dimensions
from .units import millimetres

_MILLIMETRES_PER_UNIT = {1: 1000.0, 3: 0.001}
_SCANNER_FRAME = 1  # NIFTI_XFORM_SCANNER_ANAT
_SKEW = 1e-4  # the most that ITK allows in an sform
_FORMS_AGREE = 0.01  # as a share of a voxel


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
    space = _space(header)
    slope, intercept, unit = header.GetSclSlope(), header.GetSclInter(), _MILLIMETRES_PER_UNIT.get(space.units, 1.0)
    if not header.GetMagic():
        slope, intercept, unit = _analyze_scales(path)
    intercept = np.nan_to_num(intercept)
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

    (grid, sound), *others = (grid_of_matrix(shape, unit * each) for each in _placements(space))
    other_grids = tuple(each for each, valid in others if valid)
    unscaled = grid_of_matrix(shape, grid.index_to_lps / unit)[0]  # as programs that ignore the unit read it
    notes, flags = [], []
    if any(abs(each.index_to_lps - grid.index_to_lps).max() > _FORMS_AGREE * min(grid.spacing) for each in other_grids):
        notes.append("The header's sform differs from its qform or voxel size. The scan lies where 3D Slicer puts it.")
    if rivals := [each for each in other_grids if abs(each.voxel_volume / grid.voxel_volume - 1) > _FORMS_AGREE]:
        taken, other = (" × ".join(f"{size:.4g}" for size in each.spacing[::-1]) for each in (grid, rivals[0]))
        message = f"The header gives two voxel sizes. {taken} mm was taken, as in 3D Slicer, and not {other} mm."
        flags.append(Flag("two-voxel-sizes", f"{message} To use the other, give it with --spacing."))
    return Source(
        path,
        "NIfTI",
        grid,
        dtype,
        load,
        has_spacing=sound,
        has_position=sound and max(space.codes) > 0,
        other_grids=other_grids + (unscaled,) * (unit != 1),
        nifti_space=space if sound and header.GetMagic() else NiftiSpace.of_grid(grid),
        notes=tuple(notes),
        warnings=tuple(flags),
    )


def _analyze_scales(path: Path) -> tuple[float, float, float]:
    """SPM's slope and intercept, and the length of `vox_units`, which VTK does not report for Analyze 7.5."""
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        header = file.read(120)
    slope, intercept = struct.unpack_from("<2f" if header[0] else ">2f", header, 112)  # it begins with its size, 348
    return slope, intercept, millimetres(header[56:60].decode("latin-1").strip(".\0")) or 1.0


def _space(header: Any) -> NiftiSpace:
    qform = [getattr(header, f"Get{name}")() for name in ("QuaternB", "QuaternC", "QuaternD")]
    return NiftiSpace(
        tuple(header.GetPixDim(axis) for axis in range(4)),
        header.GetXYZTUnits() & 7,
        (header.GetQFormCode(), header.GetSFormCode()),
        (*qform, header.GetQOffsetX(), header.GetQOffsetY(), header.GetQOffsetZ()),
        (*header.GetSRowX(), *header.GetSRowY(), *header.GetSRowZ()),
    )


def _placements(space: NiftiSpace) -> list[np.ndarray]:
    """Each matrix from indices to LPS that the header gives, beginning with the one that ITK, and so Slicer, takes.

    That is the qform, unless the sform has no skew and is in the scanner's frame. The voxel size is always `pixdim`.
    See `NiftiImageIO::SetImageIOOrientationFromNIfTI`. A skewed sform alone, which ITK refuses, is taken as it is.
    """
    sizes = np.abs(space.pixdim[1:])
    forms = [_qform(space, sizes)] if space.codes[0] > 0 else []
    if space.codes[1] > 0:
        sform = np.vstack([np.reshape(space.sform, (3, 4)), (0, 0, 0, 1)])
        forms.append(sform)
        if spans_space(sform[:3, :3]):
            axes = sform[:3, :3] / np.linalg.norm(sform[:3, :3], axis=0)
            if abs(axes @ axes.T - np.eye(3)).max() <= _SKEW and (len(forms) == 1 or space.codes[1] == _SCANNER_FRAME):
                forms.insert(0, np.block([[axes * sizes, sform[:3, 3:]], [sform[3:]]]))
    # An sform is the more precise where two agree, and any sound form is better than a broken one.
    if forms and np.allclose(forms[0], forms[-1], rtol=0, atol=_SKEW * np.nan_to_num(sizes).min()):
        forms[0] = forms[-1]
    forms.sort(key=lambda each: not spans_space(each[:3, :3]))
    return [LPS_TO_RAS.diagonal()[:, None] * each for each in forms] or [np.diag([*sizes, 1.0])]


def _qform(space: NiftiSpace, sizes: np.ndarray) -> np.ndarray:
    """Method 2 of nifti1.h."""
    v, matrix = np.array(space.qform[:3]), np.eye(4)
    a = np.sqrt(1 - v @ v) if 1 - v @ v > 1e-7 else 0.0
    rotation = ((a * a - v @ v) * np.eye(3) + 2 * np.outer(v, v) + 2 * a * np.cross(np.eye(3), v)) / (a * a + v @ v)
    matrix[:3, :3] = rotation * sizes * (1, 1, -1 if space.pixdim[0] < 0 else 1)
    matrix[:3, 3] = space.qform[3:]
    return matrix
