"""Small scenes with known answers."""

from functools import cache
from pathlib import Path

import numpy as np
import slicer
import vtk
from scipy.spatial.transform import Rotation

from HMRFLevelSetLogic import Settings, phantoms

ROOT = Path(__file__).resolve().parents[2]
MODULE = ROOT / "HMRFLevelSet"
THREE = Settings(classes=3)
SPACING = (1.5, 1.0, 1.0)
CORE, CORE_RADIUS = (21.0, 20.0, 30.0), 6.0  # z, y, x in millimetres from the first voxel
PORE, PORE_RADIUS = (21.0, 20.0, 16.0), 3.5

INDEX_TO_RAS = np.eye(4)
INDEX_TO_RAS[:3, :3] = Rotation.from_euler("xyz", (20, -35, 50), degrees=True).as_matrix() * (1, -1, 1) * SPACING[::-1]
INDEX_TO_RAS[:3, 3] = (12, -40, 7)


@cache
def small_phantom():
    """Air, a body with a pore, and a bright core off the centre, so that any flip or swap of axes shows."""
    body = phantoms.without(phantoms.box((21, 20, 24), (31.5, 29, 37), 4), phantoms.ball(PORE, PORE_RADIUS))
    shapes = body, phantoms.ball(CORE, CORE_RADIUS)
    return phantoms.scanned((28, 40, 48), shapes, (20, 110, 200), noise=0.03, blur=0.5, shading=0.1, spacing=SPACING)


@cache
def chest(step=4.0):
    """A CT in Hounsfield units, with skin and fat, two lungs, ribs and a spine. Its truth is ct-body's labels."""
    z, y, x = np.meshgrid(*(np.arange(-half, half, step) for half in (80, 112, 152)), indexing="ij", sparse=True)

    def oval(wide, deep, at_x=0, at_y=0):
        """Roughly the distance from an upright elliptic cylinder."""
        return (np.hypot((x - at_x) / wide, (y - at_y) / deep) - 1) * min(wide, deep) + 0 * z

    lungs = (np.sqrt(((abs(x) - 56) / 40) ** 2 + (y / 52) ** 2 + (z / 72) ** 2) - 1) * 40
    ribs = np.hypot(oval(113, 74), (z + 0.25 * y) % 32 - 16) - 5.5
    spine = np.minimum(oval(17, 17, at_y=-58), np.maximum(oval(12, 6, at_y=74), abs(z) - 55))
    parts = (oval(140, 100), 3, -100), (oval(126, 87), 4, 45), (lungs, 2, -820), (np.minimum(ribs, spine), 5, 700)
    scan, truth = np.full(lungs.shape, -1000.0), np.ones(lungs.shape, np.uint8)
    for distance, label, level in parts:
        scan += np.clip(0.5 - distance / step, 0, 1) * (level - scan)
        truth[distance < 0] = label
    return (scan + np.random.default_rng(0).normal(0, 12, scan.shape)).astype(np.int16), truth


def add_chest(name="chest", step=4.0):
    return add_volume(chest(step)[0], name, np.diag((step, step, step, 1)))


def add_head(name="head", weighting="t1"):
    """A whole head with three lesions, made from the atlas. Also returns its truth."""
    from Testing.engine_tests import heads

    tissues = heads.head_tissues(lesions=True)
    # The generator's array runs along R, A and S.
    return add_volume(heads.mri(tissues, weighting), name, np.diag((*heads.SPACING, 1))), heads.LABELS[tissues]


def ras_of(position):
    """Where a z, y, x position in the phantom lies in the volume's RAS."""
    return (INDEX_TO_RAS @ (*np.divide(position, SPACING)[::-1], 1))[:3]


def add_volume(voxels, name="scan", index_to_ras=INDEX_TO_RAS):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    node.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(index_to_ras))
    slicer.util.updateVolumeFromArray(node, voxels)
    return node


def add_segmentation(volume, masks, name="painted"):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
    node.CreateDefaultDisplayNodes()
    node.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for segment_name, mask in masks.items():
        paint(node, node.GetSegmentation().AddEmptySegment(segment_name, segment_name), mask, volume)
    return node


def paint(segmentation, segment_id, mask, volume):
    slicer.util.updateSegmentBinaryLabelmapFromArray(mask.astype(np.uint8), segmentation, segment_id, volume)


def add_transform(warped=False):
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    if warped:
        source, target, transform = vtk.vtkPoints(), vtk.vtkPoints(), vtk.vtkThinPlateSplineTransform()
        for index, corner in enumerate(np.ndindex(2, 2, 2)):
            source.InsertNextPoint(200 * np.array(corner) - 100)
            target.InsertNextPoint(200 * np.array(corner) - 90 + 15 * (index == 3))
        transform.SetBasisToR()
        transform.SetSourceLandmarks(source)
        transform.SetTargetLandmarks(target)
    else:
        transform = vtk.vtkTransform()
        transform.Translate(30, -12, 5)
        transform.RotateWXYZ(40, 1, 2, 3)
    node.SetAndObserveTransformToParent(transform)
    return node


def segments_of(node):
    return {each: node.GetSegmentation().GetSegment(each) for each in node.GetSegmentation().GetSegmentIDs()}


def names_of(node):
    return [segment.GetName() for segment in segments_of(node).values()]


def mask_of(node, segment_id, volume):
    """Through Slicer's own export, which places the segment by its physical position."""
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, volume) != 0


def labels_of(node, volume):
    return sum(label * mask_of(node, each, volume) for label, each in enumerate(segments_of(node), 1))


def column(table, name):
    values = table.GetTable().GetColumnByName(name)
    return [values.GetValue(row) for row in range(values.GetNumberOfValues())]


def node_ids():
    """The nodes that a user sees."""
    nodes = (node for node in slicer.mrmlScene.GetNodes() if not node.IsA("vtkMRMLSubjectHierarchyNode"))
    return {node.GetID() for node in nodes if not node.GetHideFromEditors()}


def as_before(volume):
    """Slicer reverses the slices of a left-handed volume as it loads it. This is a volume on the original grid."""
    grid = add_volume(small_phantom().scan, "original grid")
    grid.SetAndObserveTransformNodeID(volume.GetTransformNodeID())
    return grid


def save_and_reload(host, folder):
    path, staging, unpacked = folder / "scene.mrb", folder / "scene", folder / "unpacked"
    for each in (staging, unpacked):
        each.mkdir()
    assert host.application_logic.SaveSceneToSlicerDataBundleDirectory(str(staging))
    assert host.application_logic.Zip(str(path), str(staging))
    slicer.mrmlScene.Clear()
    assert host.application_logic.OpenSlicerDataBundle(str(path), str(unpacked))
