"""What the user reads and does after a run."""

import numpy as np
import pytest
import qt
import slicer
import vtk
from clicks import choose, choose_result, click, click_row, expand, rows, run, type_in
from PySide6.QtCore import Qt
from scenes import (
    CORE,
    CORE_RADIUS,
    INDEX_TO_RAS,
    PORE,
    THREE,
    add_chest,
    add_transform,
    add_volume,
    column,
    mask_of,
    names_of,
    paint,
    ras_of,
    save_and_reload,
    segments_of,
)
from slicer_host import unwrap
from slicer_host.pythonqt import QFileDialog
from vtk.util.numpy_support import vtk_to_numpy

from HMRFLevelSetLib.scene.wording import number
from HMRFLevelSetLogic import Settings
from HMRFLevelSetLogic.presets import PRESETS

pytestmark = pytest.mark.usefixtures("general")


@pytest.fixture
def show(panel, logic):
    """Segments without the wait for a process, and puts the result in the panel."""

    def show(volume, settings=THREE, **options):
        result = logic.run(volume, settings, **options)
        choose(panel.ui.volumeSelector, volume.GetName())
        choose_result(panel, result.segmentation.GetName())
        panel.results.showTable("segments")
        return result

    return show


def export(panel, path):
    """The points in RAS, and the enclosed volume, which is negative for a surface that is inside out."""
    QFileDialog._answers.append(path)
    reader = vtk.vtkSTLReader()
    reader.SetFileName(str(run(panel, panel.ui.exportButton)))
    reader.Update()
    points = vtk_to_numpy(reader.GetOutput().GetPoints().GetData()).astype(float)
    corners = points[vtk_to_numpy(reader.GetOutput().GetPolys().GetConnectivityArray()).reshape(-1, 3)]
    return points * (-1, -1, 1), np.linalg.det(corners).sum() / 6


@pytest.mark.parametrize(
    ("scale", "unit", "size"), [(1, "mL", 1e3), (30, "mL", 1e3), (0.1, "mm³", 1), (0.001, "µm³", 1e-9)]
)
def test_a_row_has_a_colour_a_name_one_volume_and_a_mean(panel, show, phantom, scale, unit, size):
    result = show(add_volume(phantom.scan, "scan", np.diag((scale, scale, scale, 1))))
    header, body, core, _ = rows(panel.ui.resultsTable)
    assert header == ["Segment", f"Volume ({unit})", "Mean intensity"]
    for row, index in ((body, 1), (core, 2)):
        volume = float(row[1].replace("\u202f", "")) * size
        assert "e" not in row[1] and volume == pytest.approx(column(result["volumes"], "volume_mm3")[index], rel=0.005)
        assert float(row[2]) == pytest.approx(column(result["volumes"], "mean")[index], abs=0.5)
    swatch = unwrap(panel.ui.resultsTable).item(1, 0).data(Qt.DecorationRole)
    expected = result.segmentation.GetSegmentation().GetNthSegment(2).GetColor()
    assert swatch.getRgbF()[:3] == pytest.approx(expected, abs=0.01)


def test_numbers_have_no_exponent():
    values = 1.83949e7, 1450.2, 12.345, 0.012345, 0.0, -820.4, 7, float("nan")
    assert list(map(number, values)) == ["18\u202f394\u202f900", "1450", "12.3", "0.0123", "0", "-820", "7", ""]


def test_the_rows_follow_edits(panel, show, volume):
    node = show(volume).segmentation
    _, body, core = segments_of(node)
    segments_of(node)[body].SetName("<b>casing</b>")
    mask = np.zeros_like(mask_of(node, core, volume))
    mask[:2, :10, :10] = True
    paint(node, core, mask, volume)
    renamed, painted = rows(panel.ui.resultsTable)[1:3]
    assert renamed[0] == "<b>casing</b>" and renamed[2] and painted == ["class 3", "0.300", ""]


def test_a_row_jumps_into_its_segment_or_to_its_pore(panel, show, volume, phantom):
    transform = add_transform()
    volume.SetAndObserveTransformNodeID(transform.GetID())
    show(volume, outputs=["pores"])
    view = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceNode")

    def centre():
        world = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3]
        return transform.GetTransformFromParent().TransformPoint(world)

    for row, label in enumerate((2, 3, 1)):  # the centroids of the first and the last lie outside them
        click_row(panel.ui.resultsTable, row)
        x, y, z, _ = np.rint(np.linalg.solve(INDEX_TO_RAS, (*centre(), 1))).astype(int)
        assert phantom.truth[z, y, x] == label
    choose(panel.ui.tableComboBox, "Pores")
    click_row(panel.ui.resultsTable, 0)
    assert centre() == pytest.approx(ras_of(PORE), abs=0.5)


def test_a_flag_is_plain_text_and_its_button_does_what_it_advises(panel, show, volume):
    result = show(volume)
    fixes = {"classes": 2}, None, {"classes": 2}, {"preset": "industrial-ct"}
    result.record = result.record | {"warnings": [{"message": "<b>lung</b> is empty", "fix": fix} for fix in fixes]}
    panel.refresh()
    label, buttons = panel.ui.warningsLabel, panel.results.fixButtons
    assert label.visible and "<b>lung</b> is empty" in label.text and label.textFormat == qt.Qt.PlainText
    titles = ["Apply again with 2 classes", f"Apply again with the preset {PRESETS['industrial-ct'].title}"]
    assert [each.text for each in buttons if each.visible] == titles
    assert run(panel, buttons[0]).segmentation is result.segmentation
    assert names_of(result.segmentation) == ["class 1", "class 2"]
    assert panel.settings.editors["classes"].widget.value == 2

    result.record = result.record | {"warnings": [{"message": "", "fix": fixes[-1]}]}
    panel.refresh()
    click(buttons[0])
    assert panel.parameters.settings() == Settings.preset("industrial-ct") and not buttons[0].enabled


def test_show_3d_shows_bone_and_lungs_through_the_skin_and_centres_the_view(panel, show):
    chest = add_chest()
    chest.SetOrigin(0, 0, -1200)  # along the scanner's table
    node = show(chest, Settings.preset("ct-body")).segmentation
    camera = slicer.app.layoutManager().threeDWidget(0).threeDView().cameraNode().GetCamera()
    display = node.GetDisplayNode()
    click(panel.ui.show3DButton)
    opacity = {
        segment.GetName(): display.GetSegmentVisibility(each) * display.GetSegmentOpacity3D(each)
        for each, segment in segments_of(node).items()
    }
    assert opacity["bone"] == opacity["lung"] == 1 and opacity["air"] == 0
    assert 0 < opacity["fat"] < 0.2 and opacity["soft tissue"] < 0.2
    assert camera.GetFocalPoint() == pytest.approx((150, 110, -1122), abs=3) and camera.GetDistance() > 304
    assert (*camera.GetViewPlaneNormal(), *camera.GetViewUp()) == pytest.approx((0, 1, 0, 0, 0, 1), abs=1e-6)


def test_thickness_colours_the_model_and_morphometry_is_listed_in_micrometres(panel, logic, phantom):
    volume = add_volume(phantom.scan, "scan", np.diag((0.01, 0.01, 0.015, 1)))
    expand(panel.ui.outputsSection)
    type_in(panel.settings.editors["classes"].widget, "3")
    for name in ("thickness", "morphometry"):
        click(panel.settings.outputBoxes[name])
    result = run(panel)
    core, display = result["surface_3"], result["surface_3"].GetDisplayNode()
    assert np.median(slicer.util.arrayFromModelPointData(core, "Thickness")) == pytest.approx(0.12, rel=0.1)
    assert display.GetScalarVisibility() and display.GetActiveScalarName() == "Thickness" and display.GetColorNode()
    assert len(slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")) == 1
    choose(panel.ui.tableComboBox, "Morphometry")
    header, *classes = rows(panel.ui.resultsTable)
    assert float(classes[2][header.index("Thickness mean (µm)")]) == pytest.approx(120, rel=0.1)

    logic.run(volume, THREE, outputs=["surfaces"], segmentation=result.segmentation)
    assert not display.GetScalarVisibility() and not slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")


def test_editing_swaps_the_models_for_the_segments(host, panel, show, volume):
    result = show(volume, outputs=["surfaces"])
    host.open_segment_editor()
    click(panel.ui.editButton)
    assert not any(model.GetDisplayNode().GetVisibility() for model in result.models())
    assert result.segmentation.GetSegmentation().ContainsRepresentation("Closed surface")


def test_export_saves_the_sub_voxel_surface_where_the_scene_shows_it(host, panel, show, volume, tmp_path):
    transform = add_transform()
    transform.GetTransformToParent().Scale(1, 1, -1)
    volume.SetAndObserveTransformNodeID(transform.GetID())
    centre = transform.GetTransformToParent().TransformPoint(ras_of(CORE))
    model = slicer.util.arrayFromModelPoints(show(volume, outputs=["surfaces"])["surface_3"])
    radii = np.sort(np.linalg.norm(model - ras_of(CORE), axis=1))
    save_and_reload(host, tmp_path)

    click_row(panel.ui.resultsTable, 1)
    points, enclosed = export(panel, tmp_path / "core")
    np.testing.assert_allclose(np.sort(np.linalg.norm(points - centre, axis=1)), radii, atol=0.01)
    assert enclosed == pytest.approx(4 / 3 * np.pi * CORE_RADIUS**3, rel=0.1)
    assert panel.ui.messageLabel.text == f"Saved class 3 as {tmp_path / 'core.stl'}"

    QFileDialog._answers.append(tmp_path / "core")
    click(panel.ui.exportButton)
    assert panel.task is None and "exists" in panel.ui.messageLabel.text


def test_export_takes_what_is_solid_in_3d_with_the_edits(panel, show, volume, tmp_path):
    node = show(volume).segmentation
    _, body, core = segments_of(node)
    cut = mask_of(node, body, volume)
    cut[:, :, :14] = False
    paint(node, body, cut, volume)
    voxels = np.count_nonzero(cut | mask_of(node, core, volume))
    assert export(panel, tmp_path / "part.stl")[1] == pytest.approx(1.5 * voxels, rel=0.04)


def test_export_refuses_segments_that_left_their_grid(panel, show, volume):
    node = show(volume).segmentation
    node.SetAndObserveTransformNodeID(add_transform().GetID())
    node.HardenTransform()
    click(panel.ui.exportButton)
    assert panel.task is None and "moved or resampled" in panel.ui.messageLabel.text


def test_each_volume_shows_its_own_result_and_settings(panel, show, volume, phantom):
    ui = panel.ui
    choose(ui.presetComboBox, PRESETS["industrial-ct"].title)
    expand(ui.outputsSection)
    click(panel.settings.outputBoxes["surfaces"])
    first = run(panel)
    second = show(add_volume(phantom.scan[4:], "next"))
    choose(ui.presetComboBox, PRESETS["paper"].title)

    def drawn():
        nodes = first.segmentation, first["surface_1"], first["surface_2"], second.segmentation
        return [bool(node.GetDisplayNode().GetVisibility()) for node in nodes]

    assert drawn() == [False, False, False, True]
    view = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceCompositeNode")
    choose(ui.volumeSelector, "scan")
    assert drawn() == [True, False, True, False] and view.GetBackgroundVolumeID() == volume.GetID()
    assert ui.resultsSection.visible and panel.parameters.result.segmentation is first.segmentation
    assert panel.parameters.settings() == Settings.preset("industrial-ct")


@pytest.mark.parametrize("outputs", [[], ["corrected"]])
def test_deleting_the_scan_leaves_its_result_on_show(show, volume, outputs):
    display = show(volume, outputs=outputs).segmentation.GetDisplayNode()
    slicer.mrmlScene.RemoveNode(volume)
    assert display.GetVisibility()


def test_a_result_that_arrives_for_the_last_volume_waits_there(panel, volume, phantom):
    click(panel.ui.applyButton)
    add_volume(phantom.scan, "next")
    choose(panel.ui.volumeSelector, "next")
    display = panel.task.wait().segmentation.GetDisplayNode()
    assert not display.GetVisibility() and not panel.ui.resultsSection.visible
    choose(panel.ui.volumeSelector, "scan")
    assert display.GetVisibility() and panel.ui.resultsSection.visible


def test_the_panel_goes_on_to_a_scan_loaded_after_a_result(host, panel, show, volume, phantom):
    def put_on_show(node):
        host.application_logic.GetSelectionNode().SetActiveVolumeID(node.GetID())
        return panel.ui.volumeSelector.currentNode()

    assert put_on_show(add_volume(phantom.scan, "flair")) is volume
    result = show(volume)
    assert put_on_show(result["corrected"]) is volume
    assert put_on_show(add_volume(phantom.scan, "next")).GetName() == "next"
    assert not result.segmentation.GetDisplayNode().GetVisibility()


def test_the_panel_opens_on_the_scan_that_the_views_show(host, panel, phantom):
    panel.exit()
    volumes = [add_volume(phantom.scan, name) for name in ("first", "on show", "last")]
    host.application_logic.GetSelectionNode().SetActiveVolumeID(volumes[1].GetID())
    panel.enter()
    assert panel.ui.volumeSelector.currentNode() is volumes[1]


def test_a_rerun_that_makes_models_draws_them_in_place_of_the_segments(panel, logic, show, volume):
    node = show(volume).segmentation
    click(panel.ui.show3DButton)
    segments_of(node)[node.GetSegmentation().GetNthSegmentID(2)].SetName("kept")
    result = logic.run(volume, THREE, outputs=["surfaces"], segmentation=node)
    assert any(model.GetDisplayNode().GetVisibility() for model in result.models())
    assert not node.GetSegmentation().ContainsRepresentation("Closed surface")
