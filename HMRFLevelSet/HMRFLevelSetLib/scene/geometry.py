"""Where a node's voxels lie, and how to bring them onto the input volume's grid."""

from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from HMRFLevelSetLogic.voxels.grid import Grid

RAS_TO_LPS = np.array([-1.0, -1.0, 1.0])  # and back


def voxelsOf(image: Any) -> np.ndarray:
    """A view of a `vtkImageData`, indexed z, y, x."""
    if image.GetPointData().GetScalars() is None or not image.GetNumberOfPoints():
        return np.zeros((0, 0, 0), np.uint8)
    return numpy_support.vtk_to_numpy(image.GetPointData().GetScalars()).reshape(image.GetDimensions()[::-1])


def matrixFrom(getter: Any) -> np.ndarray:
    """What a VTK getter writes into a matrix."""
    matrix = vtk.vtkMatrix4x4()
    getter(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def _fromFirstVoxel(matrix: np.ndarray, image: Any) -> np.ndarray:
    shifted = matrix.copy()
    shifted[:, 3] = matrix @ (*image.GetExtent()[::2], 1)
    return shifted


def indexToRas(volume: Any) -> np.ndarray:
    """From the array's x, y, z to the volume's own RAS, before any parent transform."""
    return _fromFirstVoxel(matrixFrom(volume.GetIJKToRASMatrix), volume.GetImageData())


def labelmapToRas(labelmap: Any) -> np.ndarray:
    """The same for a `vtkOrientedImageData`."""
    return _fromFirstVoxel(matrixFrom(labelmap.GetImageToWorldMatrix), labelmap)


def transformBetween(node: Any, other: Any = None) -> Any:
    """From the node's own RAS to the other's, or to the world's."""
    transform = vtk.vtkGeneralTransform()
    parents = node.GetParentTransformNode(), other and other.GetParentTransformNode()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(*parents, transform)
    return transform


def gridOf(volume: Any) -> Grid:
    matrix = indexToRas(volume)[:3] * RAS_TO_LPS[:, None]
    spacing = np.linalg.norm(matrix[:, :3], axis=0)
    parts = spacing[::-1], matrix[:, 3], (matrix[:, :3] / spacing).ravel()
    return Grid(volume.GetImageData().GetDimensions()[::-1], *(tuple(part.tolist()) for part in parts))


def labelmapOf(labels: np.ndarray, toRas: np.ndarray, first: tuple[int, ...] = (0, 0, 0)) -> Any:
    """A `vtkOrientedImageData` copy of the labels, whose first voxel has the x, y, z index `first`."""
    labelmap = slicer.vtkOrientedImageData()
    labelmap.SetExtent([end for at, size in zip(first, labels.shape[::-1], strict=True) for end in (at, at + size - 1)])
    labelmap.AllocateScalars(vtk.VTK_UNSIGNED_CHAR, 1)
    labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(toRas))
    voxelsOf(labelmap)[:] = labels
    return labelmap


def resampled(
    voxels: np.ndarray, toRas: np.ndarray, owner: Any, volume: Any, *, smooth: bool = False, outside: float = 0
) -> np.ndarray:
    """The voxels, which belong to the node `owner`, on the grid of `volume`. The transforms of both nodes count."""
    shape = volume.GetImageData().GetDimensions()[::-1]
    if not voxels.size:
        return np.zeros(shape, voxels.dtype)
    between, linear = transformBetween(volume, owner), vtk.vtkTransform()
    fromRas, volumeToRas = np.linalg.inv(toRas), indexToRas(volume)
    reslice = vtk.vtkImageReslice()
    if slicer.vtkMRMLTransformNode.IsGeneralTransformLinear(between, linear):
        matrix = fromRas @ slicer.util.arrayFromVTKMatrix(linear.GetMatrix()) @ volumeToRas
        if voxels.shape == shape and np.allclose(matrix, np.eye(4), rtol=0, atol=1e-6):
            return voxels
        reslice.SetResliceAxes(slicer.util.vtkMatrixFromArray(matrix))
    else:
        chain = vtk.vtkGeneralTransform()
        for step in (slicer.util.vtkMatrixFromArray(fromRas), between, slicer.util.vtkMatrixFromArray(volumeToRas)):
            chain.Concatenate(step)
        reslice.SetResliceTransform(chain)

    source = vtk.vtkImageData()
    source.SetDimensions(voxels.shape[::-1])
    source.GetPointData().SetScalars(numpy_support.numpy_to_vtk(voxels.ravel()))
    reslice.SetInputData(source)
    reslice.SetOutputOrigin(0, 0, 0)
    reslice.SetOutputSpacing(1, 1, 1)
    reslice.SetOutputExtent(0, shape[2] - 1, 0, shape[1] - 1, 0, shape[0] - 1)
    reslice.SetBackgroundLevel(outside)
    if smooth:
        reslice.SetInterpolationModeToLinear()
        reslice.SetOutputScalarType(vtk.VTK_FLOAT)
    reslice.Update()
    return voxelsOf(reslice.GetOutput())


def boxOnGrid(roi: Any, volume: Any) -> np.ndarray:
    """1 in the voxels whose centres lie in a markups ROI."""
    size = np.array(roi.GetSize())
    if not size.all():
        return np.zeros(volume.GetImageData().GetDimensions()[::-1], np.uint8)
    # The box is an image of 2 × 2 × 2 voxels.
    toObject = np.diag((*size / 2, 1))
    toObject[:3, 3] = -size / 4
    toRas = slicer.util.arrayFromVTKMatrix(roi.GetObjectToNodeMatrix()) @ toObject
    inside = resampled(np.ones((2, 2, 2), np.uint8), toRas, roi, volume)
    return 1 - inside if roi.GetInsideOut() else inside
