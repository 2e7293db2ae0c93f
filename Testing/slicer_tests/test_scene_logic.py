import numpy as np
import pytest
import slicer
import vtk
from scenes import (
    CORE,
    CORE_RADIUS,
    INDEX_TO_RAS,
    PORE,
    PORE_RADIUS,
    SPACING,
    THREE,
    add_segmentation,
    add_transform,
    add_volume,
    as_before,
    column,
    labels_of,
    mask_of,
    names_of,
    node_ids,
    paint,
    ras_of,
    save_and_reload,
    segments_of,
)

from HMRFLevelSetLib.scene import request
from HMRFLevelSetLib.scene.result_nodes import ResultNodes
from HMRFLevelSetLogic import InputError, Settings, segment
from HMRFLevelSetLogic.anatomy.record import anatomy_named


def matrix_of(volume):
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


@pytest.mark.parametrize("transform", [None, "linear", "warped"])
def test_outputs_lie_exactly_on_the_input(logic, volume, phantom, transform):
    if transform:
        volume.SetAndObserveTransformNodeID(add_transform(warped=transform == "warped").GetID())
    outputs = logic.run(volume, THREE)
    expected = segment(phantom.scan, SPACING, settings=THREE)

    assert np.array_equal(labels_of(outputs.segmentation, volume), expected.labels)
    assert np.mean(expected.labels == phantom.truth) > 0.95
    assert outputs.segmentation.GetTransformNodeID() == volume.GetTransformNodeID()
    for key, voxels in (("bias", expected.bias), ("corrected", expected.corrected)):
        np.testing.assert_allclose(slicer.util.arrayFromVolume(outputs[key]), voxels, rtol=1e-4, atol=1e-3)
        np.testing.assert_allclose(matrix_of(outputs[key]), INDEX_TO_RAS, atol=1e-12)
        assert outputs[key].GetTransformNodeID() == volume.GetTransformNodeID()
    assert np.array_equal(slicer.util.arrayFromVolume(volume), phantom.scan)


def test_a_single_slice_is_segmented(logic, phantom):
    volume = add_volume(phantom.scan[14:15])
    assert np.mean(labels_of(logic.run(volume, THREE).segmentation, volume) == phantom.truth[14:15]) > 0.9


@pytest.mark.parametrize(("sign", "shown"), [(1, [False, True, True]), (-1, [True, True, False])])
def test_what_surrounds_the_subject_starts_hidden(logic, phantom, sign, shown):
    node = logic.run(add_volume(300 + sign * phantom.scan), THREE).segmentation
    assert [node.GetDisplayNode().GetSegmentVisibility(each) for each in segments_of(node)] == shown


def body_ct(phantom):
    noise = np.random.default_rng(0).normal(0, 10, phantom.truth.shape)
    return add_volume((np.array([0, -1000, 40, 900])[phantom.truth] + noise).astype(np.int16))


def identities(node):
    return [
        (each.GetName(), np.round(each.GetColor(), 3).tolist(), each.GetTerminology())
        for each in segments_of(node).values()
    ]


def test_names_colours_and_terminology_survive_a_seg_nrrd(logic, phantom, tmp_path):
    volume = body_ct(phantom)
    node = logic.run(volume, Settings.preset("ct-body")).segmentation
    storage = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationStorageNode")
    storage.SetFileName(str(tmp_path / "labels.seg.nrrd"))
    assert storage.WriteData(node)
    loaded = slicer.modules.segmentations.logic().LoadSegmentationFromFile(storage.GetFileName())

    expected = [(name, list(color), terminology) for name, color, terminology in anatomy_named("ct-body").identities]
    assert identities(node) == identities(loaded) == expected
    assert np.array_equal(labels_of(loaded, volume), labels_of(node, volume))


def test_a_saved_scene_keeps_every_output_and_can_be_rerun(host, logic, volume, tmp_path):
    volume.SetAndObserveTransformNodeID(add_transform().GetID())
    wanted = ["bias", "corrected", "surfaces", "pores", "report"]
    outputs = logic.run(volume, THREE, outputs=wanted)
    outputs.record = outputs.record | {"notes": ['a; b: 5%3B "<é>" & c']}
    labels, record, keys = labels_of(outputs.segmentation, volume), outputs.record, set(outputs.nodes())
    report, corrected = outputs["report"].GetText(), slicer.util.arrayFromVolume(outputs["corrected"]).copy()

    save_and_reload(host, tmp_path)
    volume, outputs = slicer.util.getNode("scan"), ResultNodes(slicer.util.getNode("scan segmentation"))
    assert np.array_equal(labels_of(outputs.segmentation, as_before(volume)), labels)
    assert np.array_equal(slicer.util.arrayFromVolume(outputs["corrected"])[::-1], corrected)
    np.testing.assert_allclose(matrix_of(outputs["corrected"]), matrix_of(volume), atol=1e-6)
    assert (outputs.record, set(outputs.nodes()), outputs["report"].GetText()) == (record, keys, report)

    before = node_ids()
    logic.run(volume, THREE, outputs=wanted, segmentation=outputs.segmentation)
    assert names_of(outputs.segmentation) == ["class 1", "class 2", "class 3"]
    assert node_ids() == before


def test_the_volume_table_agrees_with_the_segments(logic, volume):
    """Segment Statistics multiplies the voxels of each segment's labelmap by the product of its spacing."""
    outputs = logic.run(volume, THREE)
    volumes = []
    for segment_id in segments_of(outputs.segmentation):
        labelmap = slicer.vtkOrientedImageData()
        outputs.segmentation.GetBinaryLabelmapRepresentation(segment_id, labelmap)
        voxels = vtk.util.numpy_support.vtk_to_numpy(labelmap.GetPointData().GetScalars())
        volumes.append(np.count_nonzero(voxels) * np.prod(labelmap.GetSpacing()))
    assert column(outputs["volumes"], "name") == names_of(outputs.segmentation)
    assert column(outputs["volumes"], "volume_mm3") == pytest.approx(volumes)
    assert column(outputs["volumes"], "volume_ml") == pytest.approx(np.divide(volumes, 1000))


def test_the_plot_has_the_histogram_and_a_curve_at_each_class(logic, volume):
    chart = logic.run(volume, THREE)["histogram"]
    series = [chart.GetNthPlotSeriesNode(index) for index in range(chart.GetNumberOfPlotSeriesNodes())]
    table = series[0].GetTableNode()
    peaks = [column(table, each.GetXColumnName())[np.argmax(column(table, each.GetYColumnName()))] for each in series]
    assert peaks == pytest.approx([20, 20, 110, 200], abs=20)
    counts, *curves = (column(table, each.GetYColumnName()) for each in series)
    np.testing.assert_allclose(np.sum(curves, axis=0), counts, rtol=0.01, atol=0.5)
    assert not chart.GetLegendVisibility()


def test_measurements_land_on_the_image(logic, volume):
    transform = add_transform()
    volume.SetAndObserveTransformNodeID(transform.GetID())
    outputs = logic.run(volume, THREE, outputs=["fractions", "probabilities", "surfaces", "points", "pores"])

    for key in ("fraction", "probability"):
        total = sum(slicer.util.arrayFromVolume(outputs[f"{key}_{label}"]) for label in (1, 2, 3))
        np.testing.assert_allclose(total, 1, atol=0.01)
    for key in ("surface_3", "points_3"):
        outward = slicer.util.arrayFromModelPoints(outputs[key]) - ras_of(CORE)
        normals = slicer.util.arrayFromModelPointData(outputs[key], "Normals")
        np.testing.assert_allclose(np.linalg.norm(outward, axis=1), CORE_RADIUS, atol=0.8)
        assert np.sum(outward * normals, axis=1).min() > 0
        assert outputs[key].GetParentTransformNode() is transform
    assert outputs["surface_3"].GetPolyData().GetNumberOfPolys() > 100
    assert outputs["points_3"].GetPolyData().GetNumberOfVerts() == len(outward)

    pores = outputs["pores"]
    centre = [column(pores, f"{axis}_mm")[0] for axis in "ras"]
    assert centre == pytest.approx(transform.GetTransformToParent().TransformPoint(ras_of(PORE)), abs=0.5)
    assert column(pores, "diameter_mm") == pytest.approx([2 * PORE_RADIUS], abs=1)


def test_an_empty_class_has_a_segment_but_no_surface(logic, phantom):
    outputs = logic.run(body_ct(phantom), Settings.preset("ct-body"), outputs=["surfaces", "points"])
    empty = [label for label, count in enumerate(column(outputs["volumes"], "voxels"), 1) if not count]
    assert empty and all(outputs[f"surface_{label}"] is None for label in empty)
    assert len(names_of(outputs.segmentation)) == 5
    assert any("is empty" in note for note in outputs.record["notes"])


def test_a_rerun_replaces_its_own_outputs_and_drops_stale_ones(logic, volume):
    first = logic.run(volume, THREE, outputs=["bias", "fractions"])
    first.segmentation.CreateClosedSurfaceRepresentation()
    bias, stale, renamed = first["bias"], first["fraction_3"], first["fraction_2"]
    renamed.SetName("mine now")
    kept = slicer.util.arrayFromVolume(renamed).copy()

    second = logic.run(volume, Settings(classes=2), outputs=["bias", "fractions"], segmentation=first.segmentation)
    assert second.segmentation is first.segmentation and second["bias"] is bias
    assert names_of(second.segmentation) == ["class 1", "class 2"]
    assert second.segmentation.GetSegmentation().ContainsRepresentation("Closed surface")
    assert not slicer.mrmlScene.IsNodePresent(stale)
    assert slicer.mrmlScene.IsNodePresent(renamed) and np.array_equal(slicer.util.arrayFromVolume(renamed), kept)


@pytest.mark.parametrize("reload", [False, True])
def test_a_rerun_keeps_the_segments_that_the_user_made_or_edited(host, logic, volume, phantom, tmp_path, reload):
    node = logic.run(volume, THREE).segmentation
    labels = labels_of(node, volume)
    _, body, core = segments_of(node)
    edited = labels == 3
    edited[tuple(np.argwhere(edited)[40])] = False
    paint(node, core, edited, volume)
    segments_of(node)[body].SetName("liver")
    mine = np.zeros_like(edited)
    mine[2:6, 3:9, 4:20] = True
    paint(node, node.GetSegmentation().AddEmptySegment("mine", "mine"), mine, volume)
    if reload:
        save_and_reload(host, tmp_path)
        volume, node = slicer.util.getNode("scan"), slicer.util.getNode("scan segmentation")

    grid = as_before(volume)
    for _ in range(2):
        outputs = logic.run(volume, THREE, segmentation=node)
        assert names_of(node) == ["liver", "class 3", "mine", "class 1", "class 2", "class 3 (rerun)"]
        masks = [mask_of(node, segment_id, grid) for segment_id in segments_of(node)]
        assert np.array_equal(masks[:3], [labels == 2, edited, mine])
        assert np.mean(np.equal(masks[3:], [labels == 1, labels == 2, labels == 3])) > 0.999
        assert "liver, class 3, mine" in outputs.record["notes"][0]


def test_the_users_segments_on_another_grid_are_left_alone(logic, volume, phantom):
    other = add_volume(phantom.scan, "other", np.eye(4))
    node = add_segmentation(other, {"mine": phantom.truth == 3})
    assert logic.run(volume, THREE, segmentation=node).segmentation is not node
    assert names_of(node) == ["mine"] and np.array_equal(mask_of(node, "mine", other), phantom.truth == 3)


def test_the_users_segments_past_the_volume_are_left_alone(logic, volume, phantom):
    """Segment Editor's effects cut a segment off at the edge of the segmentation's grid."""
    node = add_segmentation(volume, {"mine": phantom.truth == 2})
    assert logic.run(add_volume(phantom.scan[:18], "cropped"), THREE, segmentation=node).segmentation is not node


def test_a_rerun_keeps_a_segment_copied_from_another_result(logic, volume):
    source, target = (logic.run(volume, Settings(classes=count)).segmentation for count in (3, 2))
    core = list(segments_of(source))[2]
    assert target.GetSegmentation().CopySegmentFromSegmentation(source.GetSegmentation(), core)
    logic.run(volume, Settings(classes=2), segmentation=target)
    assert names_of(target) == ["class 3", "class 1", "class 2"]


def test_a_rerun_keeps_a_segment_that_was_given_a_terminology(logic, volume):
    node = logic.run(volume, THREE).segmentation
    segment = node.GetSegmentation().GetNthSegment(2)
    segment.SetTag(segment.GetTerminologyEntryTagName(), "list~SCT^49755003^Altered~SCT^4147007^Mass~^^~list~^^~^^")
    logic.run(volume, THREE, segmentation=node)
    assert segment in segments_of(node).values()


def test_inputs_are_never_overwritten(logic, volume):
    first = logic.run(volume, THREE)
    corrected, labels = first["corrected"], labels_of(first.segmentation, volume)
    voxels = slicer.util.arrayFromVolume(corrected).copy()
    assert (
        logic.run(volume, THREE, region=first.segmentation, segmentation=first.segmentation).segmentation
        is not first.segmentation
    )
    assert np.array_equal(labels_of(first.segmentation, volume), labels)
    assert logic.run(corrected, THREE, segmentation=first.segmentation)["corrected"] is not corrected
    assert slicer.mrmlScene.IsNodePresent(corrected) and np.array_equal(slicer.util.arrayFromVolume(corrected), voxels)


def test_comparison_pairs_by_name_and_then_by_overlap(logic, volume, phantom):
    core, body = phantom.truth == 3, phantom.truth == 2
    shifted = np.roll(core, 2, axis=2)
    ours = add_segmentation(volume, {"a": body, "b": core})
    reference = add_segmentation(volume, {"tumour": shifted, "A": core}, "reference")
    table = logic.compare(ours, reference, volume)
    assert list(zip(column(table, "reference"), column(table, "segment"), strict=True)) == [("tumour", "b"), ("A", "a")]
    assert column(table, "dice") == pytest.approx([np.sum(core & shifted) / core.sum(), 0])
    assert column(table, "surface_distance_95_mm")[0] == pytest.approx(2, abs=0.3)


@pytest.mark.parametrize(
    ("voxels", "cause"),
    [
        (np.full((8, 8, 8), 5, np.int16), "constant"),
        (None, "no voxels"),
        (np.ones((8, 8, 8, 3), np.uint8), "several values"),
    ],
)
def test_an_unusable_volume_is_refused_and_changes_nothing(logic, voxels, cause):
    volume = slicer.mrmlScene.AddNewNodeByClass(
        "vtkMRMLVectorVolumeNode" if np.ndim(voxels) == 4 else "vtkMRMLScalarVolumeNode"
    )
    if voxels is not None:
        slicer.util.updateVolumeFromArray(volume, voxels)
    before = node_ids()
    with pytest.raises(InputError, match=cause):
        logic.run(volume)
    assert node_ids() == before


def test_a_task_too_large_for_memory_is_refused_before_it_starts(host, logic, volume, monkeypatch):
    monkeypatch.setattr(request, "available_memory", lambda: 100_000)
    with pytest.raises(InputError, match="Crop it"):
        logic.start(volume)
    assert not any(host.temporary.iterdir())
