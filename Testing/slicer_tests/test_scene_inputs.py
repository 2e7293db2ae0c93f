"""Regions, seeds, start labels, priors and channels reach the engine on the volume's grid."""

import numpy as np
import pytest
import slicer
import vtk
from scenes import (
    CORE,
    CORE_RADIUS,
    INDEX_TO_RAS,
    THREE,
    add_segmentation,
    add_transform,
    add_volume,
    labels_of,
    names_of,
    ras_of,
    segments_of,
)
from scipy import ndimage

from HMRFLevelSetLib.scene.request import Request, inNameOrder
from HMRFLevelSetLogic import InputError, Settings


def steering(volume, **options):
    return Request(volume, **options).message()["steering"]


def world_positions(volume, voxels=None):
    """Each voxel's centre in world RAS, one point at a time."""
    shape = slicer.util.arrayFromVolume(volume).shape
    to_ras, to_world = vtk.vtkMatrix4x4(), vtk.vtkGeneralTransform()
    volume.GetIJKToRASMatrix(to_ras)
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(volume.GetParentTransformNode(), None, to_world)
    points = [to_world.TransformDoublePoint(to_ras.MultiplyDoublePoint((*at[::-1], 1))[:3]) for at in np.ndindex(shape)]
    return np.reshape(points, (*shape, 3))


@pytest.mark.parametrize("warped", [False, True])
def test_a_channel_is_placed_by_world_position(phantom, warped):
    volume = add_volume(phantom.scan[::2, ::2, ::2])
    volume.SetAndObserveTransformNodeID(add_transform(warped).GetID())
    at = world_positions(volume)
    # A ramp on a coarse, upright grid that starts in the middle of the volume along R.
    to_ras = np.diag((4.0, 5.0, 6.0, 1))
    to_ras[:3, 3] = (np.median(at[..., 0]), *(at.min(axis=(0, 1, 2))[1:] - 10))
    k, j, i = np.indices((20, 20, 20))
    channel = add_volume((4 * i + 10 * j - 18 * k).astype(np.int16), "ramp", to_ras)

    (found,) = steering(volume, channels=[channel])["channels"]
    offset = at - to_ras[:3, 3]
    np.testing.assert_allclose(found[offset[..., 0] > 0], (offset @ (1, 2, -3))[offset[..., 0] > 0], atol=0.01)
    assert (offset[..., 0] < -2.1).any() and np.isnan(found[offset[..., 0] < -2.1]).all()


def test_an_roi_box_is_the_region_whatever_its_axes(phantom):
    volume = add_volume(phantom.scan[::2, ::2, ::2])
    transform = add_transform()
    volume.SetAndObserveTransformNodeID(transform.GetID())
    at = world_positions(volume)
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.SetAndObserveTransformNodeID(add_transform().GetID())
    roi.SetCenterWorld(at.mean(axis=(0, 1, 2)) + 0.123)
    roi.SetSize(9.1, 14.3, 20.2)

    expected = np.reshape([roi.IsPointInROIWorld(point) for point in at.reshape(-1, 3)], at.shape[:3])
    assert 0 < expected.mean() < 0.5
    assert np.array_equal(steering(volume, region=roi)["mask"], expected)
    roi.SetCenter(500, 0, 0)
    with pytest.raises(InputError, match="outside the volume"):
        steering(volume, region=roi)


def test_nothing_is_segmented_outside_the_region_segment(logic, volume, phantom):
    region = add_segmentation(volume, {"air": phantom.truth == 1, "inside": phantom.truth > 1})
    labels = labels_of(
        logic.run(volume, Settings(classes=2), region=region, regionSegmentID="inside").segmentation, volume
    )
    assert np.array_equal(labels > 0, phantom.truth > 1)
    assert steering(volume, region=region)["mask"].all()
    with pytest.raises(InputError, match="no segment gone"):
        steering(volume, region=region, regionSegmentID="gone")


def test_a_region_that_is_only_a_surface_is_filled_and_left_as_it_was(volume, phantom):
    sphere = vtk.vtkSphereSource()
    sphere.SetCenter(ras_of(CORE))
    sphere.SetRadius(CORE_RADIUS)
    sphere.SetThetaResolution(40)
    sphere.SetPhiResolution(40)
    sphere.Update()
    region = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    region.GetSegmentation().SetSourceRepresentationName("Closed surface")
    segment = slicer.vtkSegment()
    segment.SetName("ball")
    segment.AddRepresentation("Closed surface", sphere.GetOutput())
    region.GetSegmentation().AddSegment(segment)
    core = phantom.truth == 3
    assert np.sum(steering(volume, region=region)["mask"] != core) < 0.1 * core.sum()
    assert not region.GetSegmentation().ContainsRepresentation("Binary labelmap")


def test_seeds_on_a_coarser_grid_define_name_and_colour_the_classes(logic, volume, phantom):
    coarse = add_volume(phantom.scan[::2, ::2, ::2], "coarse", INDEX_TO_RAS @ np.diag((2, 2, 2, 1)))
    strokes = [ndimage.binary_erosion(phantom.truth == label, iterations=3)[::2, ::2, ::2] for label in (3, 1, 2)]
    seeds = add_segmentation(
        coarse, {"insert": strokes[0], "unused": strokes[0] & False, "gas": strokes[1], "Körper": strokes[2]}
    )
    segments_of(seeds)["insert"].SetColor(0.25, 0.5, 0.75)

    node = logic.run(volume, seeds=seeds).segmentation
    assert names_of(node) == ["insert", "gas", "Körper"]
    assert next(iter(segments_of(node).values())).GetColor() == (0.25, 0.5, 0.75)
    assert np.mean(np.array([0, 3, 1, 2])[labels_of(node, volume)] == phantom.truth) > 0.95


def test_start_labels_are_refined_and_keep_their_names(logic, volume, phantom):
    rough = np.roll(phantom.truth, 1, axis=2)
    start = add_segmentation(volume, {"core": rough == 3, "body": rough == 2})
    node = logic.run(volume, start=start).segmentation
    assert names_of(node) == ["class 1", "body", "core"]
    assert np.sum(labels_of(node, volume) != phantom.truth) < 0.5 * np.sum(rough != phantom.truth)


def test_priors_order_and_name_the_classes(logic, volume, phantom):
    maps = {"map 10": 1, "Map 2": 2, "map 1": 3}
    priors = [
        add_volume(ndimage.gaussian_filter(np.float32(phantom.truth == label), 1.5), name)
        for name, label in maps.items()
    ]
    node = logic.run(volume, priors=inNameOrder(priors)).segmentation
    assert names_of(node) == ["map 1", "Map 2", "map 10"]
    assert np.mean(4 - labels_of(node, volume) == phantom.truth) > 0.95


def test_a_second_channel_shows_what_the_first_lacks(logic, phantom):
    noise = np.random.default_rng(0).normal(0, 4, (2, *phantom.truth.shape))
    first = add_volume(np.array([0, 20, 110, 110])[phantom.truth] + noise[0])
    second = add_volume(np.array([0, 20, 60, 160])[phantom.truth] + noise[1], "second")
    core = phantom.truth == 3
    labels = labels_of(logic.run(first, THREE, channels=[second]).segmentation, first)
    assert np.sum((labels == np.median(labels[core])) != core) < 0.2 * core.sum()


def test_unpainted_seeds_are_refused(volume, phantom):
    with pytest.raises(InputError, match="Nothing is painted"):
        steering(volume, seeds=add_segmentation(volume, {"empty": phantom.truth > 9}))
