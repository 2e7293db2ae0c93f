from pathlib import Path

import numpy as np
import pytest
import SampleData
import slicer
from clicks import choose, choose_result, click, expand, rows, run, tick, type_in
from PySide6 import QtWidgets
from scenes import (
    THREE,
    add_segmentation,
    add_volume,
    labels_of,
    names_of,
    node_ids,
    save_and_reload,
)
from slicer_host import scripted, unwrap
from slicer_host.pythonqt import QFileDialog

from HMRFLevelSetLib.scene.result_nodes import ResultNodes
from HMRFLevelSetLogic import Settings
from HMRFLevelSetLogic.files.settings_file import load_preset_and_settings
from HMRFLevelSetLogic.presets import PRESETS
from HMRFLevelSetLogic.settings import METHODS, PARAMETERS

pytestmark = pytest.mark.usefixtures("general")


def finish(host, panel):
    host.wait_until(lambda: panel.task is None)


def test_apply_gives_segments_and_results(host, panel, volume, phantom, tmp_path):
    ui = panel.ui
    view = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceCompositeNode")
    type_in(panel.settings.editors["classes"].widget, "3")
    expand(ui.outputsSection)
    for name in ("bias", "pores", "report"):
        click(panel.settings.outputBoxes[name])
    assert not ui.resultsSection.visible
    click(ui.applyButton)
    assert ui.progressBar.visible and ui.cancelButton.visible and not ui.applyButton.enabled
    finish(host, panel)

    outputs = ResultNodes(ui.segmentationSelector.currentNode())
    assert np.mean(labels_of(outputs.segmentation, volume) == phantom.truth) > 0.95
    assert outputs["bias"] is None and outputs["corrected"] is not None
    assert ui.volumeSelector.currentNode() is volume and view.GetBackgroundVolumeID() == volume.GetID()
    assert ui.applyButton.enabled and not (ui.progressBar.visible or ui.messageLabel.visible)
    assert [row[0] for row in rows(ui.resultsTable)] == ["Segment", "class 2", "class 3", "class 1 (hidden)"]
    assert "Closed pores: 1." in ui.notesLabel.text and "% open" in ui.notesLabel.text
    choose(ui.tableComboBox, "Pores")
    assert len(rows(ui.resultsTable)) == 2

    click(ui.show3DButton)
    assert outputs.segmentation.GetSegmentation().ContainsRepresentation("Closed surface")
    click(ui.histogramButton)
    assert host.application_logic.GetSelectionNode().GetActivePlotChartID() == outputs["histogram"].GetID()
    QFileDialog._answers.append(tmp_path / "report.html")
    click(ui.reportButton)
    assert "class 3" in (tmp_path / "report.html").read_text(encoding="utf-8")

    add_segmentation(volume, {"core": phantom.truth == 3}, "truth")
    choose(ui.referenceSelector, "truth")
    click(ui.compareButton)
    finish(host, panel)
    (scores,) = rows(ui.resultsTable)[1:]
    assert scores[:2] == ["core", "class 3"] and float(scores[2]) > 0.9

    editor = host.open_segment_editor()
    click(ui.editButton)
    assert unwrap(slicer.util.moduleSelector())._selected == "SegmentEditor"
    assert (editor._node.GetSegmentationNode(), editor._node.GetSourceVolumeNode()) == (outputs.segmentation, volume)


def test_apply_needs_a_volume_and_cancel_stops_it(host, panel, phantom):
    assert not panel.ui.applyButton.enabled
    volume = add_volume(phantom.scan)
    click(panel.ui.applyButton)
    click(panel.ui.cancelButton)
    assert panel.ui.applyButton.enabled and panel.ui.messageLabel.text == "Cancelled."
    host.wait_until(lambda: not any(host.temporary.iterdir()))
    assert node_ids() == {volume.GetID()}


def test_a_refused_scan_is_explained_in_the_panel(host, panel):
    volume = add_volume(np.zeros((8, 8, 8), np.int16))
    click(panel.ui.applyButton)
    finish(host, panel)
    assert panel.ui.messageLabel.visible and "constant" in panel.ui.messageLabel.text
    assert node_ids() == {volume.GetID()}


def test_a_run_finishes_while_another_module_is_open(host, module_widget, panel, volume):
    click(panel.ui.applyButton)
    module_widget.exit()
    finish(host, panel)
    module_widget.enter()
    assert panel.ui.resultsSection.visible and panel.ui.applyButton.enabled


def test_the_panel_works_after_reload(host, volume):
    old = host.open_module("HMRFLevelSet")
    old.cleanup()
    old.parent.reload()
    new = old.parent.self()
    try:
        click(new.panel.ui.applyButton)
        assert new.panel.task is not None
    finally:
        new.cleanup()
        new.parent.close()


def test_apply_does_not_pass_the_focus_to_a_setting(panel, volume):
    click(panel.ui.applyButton)
    assert QtWidgets.QApplication.focusWidget() is None


def test_the_histogram_leaves_the_3d_view_in_place(panel, logic, volume):
    layouts, manager = slicer.vtkMRMLLayoutNode, slicer.app.layoutManager()
    manager.setLayout(layouts.SlicerLayoutFourUpView)
    choose_result(panel, logic.run(volume, THREE).segmentation.GetName())
    click(panel.ui.histogramButton)
    assert manager.layout == layouts.SlicerLayoutConventionalPlotView


def test_editing_starts_on_a_segment_that_is_shown(host, panel, logic, volume):
    node = logic.run(volume, THREE).segmentation
    choose_result(panel, node.GetName())
    editor = host.open_segment_editor()
    click(panel.ui.editButton)
    assert editor.currentSegmentID() == node.GetSegmentation().GetNthSegmentID(1)


def test_only_the_settings_of_the_method_are_shown_and_used(panel, volume):
    expand(panel.ui.advancedSection)
    choose(panel.settings.editors["method"].widget, "fuzzy")
    type_in(panel.settings.editors["fuzziness"].widget, "2.5")
    for method in METHODS:
        choose(panel.settings.editors["method"].widget, method)
        shown = {
            name for name, editor in panel.settings.editors.items() if editor.widget.visible and editor.label.visible
        }
        assert shown == {
            name for name, each in PARAMETERS.items() if method in each.methods and "none" in each.anatomies
        }
        assert panel.ui.startSelector.visible == (method != "hmrf")
        assert panel.parameters.settings().fuzziness == (2.5 if method == "fuzzy" else PARAMETERS["fuzziness"].default)


@pytest.mark.parametrize("name", [name for name, each in PARAMETERS.items() if each.kind in (int, float)])
def test_a_number_can_be_typed_at_both_limits(panel, name):
    parameter, widget = PARAMETERS[name], panel.settings.editors[name].widget
    expand(panel.ui.advancedSection)
    choose(panel.settings.editors["anatomy"].widget, parameter.anatomies[0])
    choose(panel.settings.editors["method"].widget, parameter.methods[0])
    assert widget.toolTip == parameter.help
    assert widget.text == "automatic" if parameter.default is None else widget.value == parameter.default
    for value in (parameter.maximum, parameter.minimum):
        type_in(widget, str(value))
        assert getattr(panel.parameters.settings(), name) == value
    if parameter.default is None:
        widget.stepDown()
        assert getattr(panel.parameters.settings(), name) is None


@pytest.mark.parametrize(
    ("text", "means"),
    [("-5, 80.5, 200", (-5, 80.5, 200)), ("1,2", (1, 2)), ("1 2; 3,", (1, 2, 3)), ("0,5; 1,5", None), ("dark", None)],
)
def test_starting_means_are_read_or_refused(panel, volume, text, means):
    expand(panel.ui.advancedSection)
    type_in(panel.settings.editors["means"].widget, text)
    assert panel.settings.editors["means"].widget.text == text
    assert panel.ui.applyButton.enabled == (means is not None)
    if means:
        assert panel.parameters.settings().means == means
    else:
        assert "list of numbers" in panel.ui.messageLabel.text


def test_settings_go_to_and_from_the_commands_file(panel, tmp_path):
    ui, path = panel.ui, tmp_path / "settings.json"
    expand(ui.advancedSection)
    choose(ui.presetComboBox, PRESETS["brain-t1"].title)
    type_in(panel.settings.editors["length_weight"].widget, "0.25")
    QFileDialog._answers += [path, path, path]
    click(ui.saveButton)
    assert load_preset_and_settings(path)[1] == Settings.preset("brain-t1", length_weight=0.25)

    click(ui.resetButton)
    assert panel.parameters.settings() == Settings.preset("brain-t1")
    choose(ui.presetComboBox, PRESETS["general"].title)
    click(ui.loadButton)
    assert ui.presetComboBox.currentText == PRESETS["brain-t1"].title
    assert panel.settings.editors["length_weight"].widget.value == 0.25

    path.write_text('{"classes": 99}')
    click(ui.loadButton)
    assert "classes must be" in ui.messageLabel.text
    assert panel.parameters.settings() == Settings.preset("brain-t1", length_weight=0.25)


def test_every_choice_survives_saving_the_scene(host, panel, volume, phantom, tmp_path):
    ui = panel.ui
    second = add_volume(phantom.scan, "second")
    add_segmentation(volume, {"air": phantom.truth == 1, "part": phantom.truth > 1})
    choose(ui.volumeSelector, "second")
    choose(ui.regionSelector, "painted")
    choose(ui.regionSegmentComboBox, "part")
    expand(ui.outputsSection)
    click(panel.settings.outputBoxes["surfaces"])
    expand(ui.advancedSection)
    choose(ui.seedsSelector, "painted")
    tick(ui.channelsSelector, volume)
    tick(ui.priorsSelector, second)
    choose(panel.settings.editors["method"].widget, "lic")
    type_in(panel.settings.editors["means"].widget, "1, 2")
    settings = panel.parameters.settings()

    save_and_reload(host, tmp_path)
    options = panel.parameters.options()
    assert panel.parameters.settings() == settings and panel.settings.editors["method"].widget.currentText == "lic"
    assert ui.volumeSelector.currentNode().GetName() == "second"
    assert options["region"] is options["seeds"] is ui.seedsSelector.currentNode() is slicer.util.getNode("painted")
    assert (options["regionSegmentID"], ui.regionSegmentComboBox.currentText) == ("part", "part")
    assert options["channels"] == list(ui.channelsSelector.checkedNodes()) == [slicer.util.getNode("scan")]
    assert options["priors"] == [slicer.util.getNode("second")]
    assert panel.settings.outputBoxes["surfaces"].checked and "surfaces" in options["outputs"]

    slicer.mrmlScene.Clear()
    assert panel.parameters.settings() == Settings() and not panel.settings.outputBoxes["surfaces"].checked


def test_a_scene_of_format_1_still_opens(panel):
    slicer.mrmlScene.SetURL(str(Path(__file__).with_name("scene_format_1.mrml")))
    assert slicer.mrmlScene.Import()
    assert panel.parameters.settings() == Settings(classes=4, method="hmrf", means=(1, 2, 3, 4), denoising=0.5)
    assert panel.ui.presetComboBox.currentText == PRESETS["industrial-ct"].title
    assert panel.parameters.outputs == ["bias", "pores"]
    assert "Class 4 is empty." in panel.ui.warningsLabel.text and "0.500%" in panel.ui.notesLabel.text


def test_a_scene_saved_by_0_1_0_opens_whole_and_runs_again(host, panel, tmp_path):
    """That version's panel made it: Body CT on "ct", then Industrial CT with three classes and pores on "part"."""
    ui = panel.ui
    assert host.application_logic.OpenSlicerDataBundle(str(Path(__file__).with_name("scene_0.1.0.mrb")), str(tmp_path))
    assert ui.volumeSelector.currentNode().GetName() == "part"
    assert panel.parameters.settings() == Settings(classes=3, field_width=6, curvature_reach=0.92)
    assert panel.parameters.options()["outputs"] == ["bias", "pores"] and panel.parameters.result["bias"] is not None
    choose(ui.tableComboBox, "Pores")
    assert len(rows(ui.resultsTable)) == 2 and "2.66%" in ui.notesLabel.text
    choose(ui.tableComboBox, "Segments")
    assert rows(ui.resultsTable)[1] == ["class 2", "211", "94.5"]
    click(ui.exportButton)
    assert "Click Apply" in ui.messageLabel.text

    node = panel.parameters.result.segmentation
    choose(ui.volumeSelector, "ct")
    assert "bone" in [row[0] for row in rows(ui.resultsTable)] and not node.GetDisplayNode().GetVisibility()
    choose(ui.volumeSelector, "part")
    assert panel.parameters.settings() == Settings(classes=3, field_width=6, curvature_reach=0.92)
    assert run(panel).segmentation is node and names_of(node) == ["class 1", "class 2", "class 3"]


def test_deleting_a_chosen_node_does_not_choose_its_neighbour(panel, volume, phantom):
    for name in ("first", "second", "third"):
        add_segmentation(volume, {"part": phantom.truth > 1}, name)
    choose(panel.ui.regionSelector, "second")
    slicer.mrmlScene.RemoveNode(slicer.util.getNode("second"))
    assert panel.ui.regionSelector.currentNode() is None and panel.parameters.options()["region"] is None


def test_the_next_volume_gets_a_segmentation_of_its_own(panel, logic, volume, phantom):
    node = logic.run(volume, THREE).segmentation
    choose_result(panel, node.GetName())
    add_volume(phantom.scan, "next")
    choose(panel.ui.volumeSelector, "next")
    assert panel.parameters.options()["segmentation"] is None and len(names_of(node)) == 3


def test_a_volume_deleted_in_another_module_keeps_its_result(module_widget, panel, logic, volume, phantom):
    choose_result(panel, logic.run(volume, THREE, outputs=[]).segmentation.GetName())
    module_widget.exit()
    slicer.mrmlScene.RemoveNode(volume)
    following = add_volume(phantom.scan, "next")
    module_widget.enter()
    assert panel.parameters.reference("volume") is following and panel.parameters.options()["segmentation"] is None


def test_adding_a_scene_keeps_the_choices(panel, logic, volume, phantom):
    second = add_volume(phantom.scan, "second")
    node = logic.run(second, THREE).segmentation
    choose(panel.ui.volumeSelector, "second")
    choose_result(panel, node.GetName())
    for step in (slicer.mrmlScene.StartState, slicer.mrmlScene.EndState):
        step(slicer.mrmlScene.ImportState)
    assert panel.ui.volumeSelector.currentNode() is second and panel.ui.segmentationSelector.currentNode() is node


def test_steering_shows_while_advanced_is_collapsed(panel, volume, phantom):
    add_segmentation(volume, {"air": phantom.truth == 1, "part": phantom.truth > 1})
    expand(panel.ui.advancedSection)
    choose(panel.ui.seedsSelector, "painted")
    assert panel.ui.advancedSection.text == "Advanced (using seeds)"
    choose(panel.ui.seedsSelector, "None")
    assert panel.ui.advancedSection.text == "Advanced"


def test_a_script_can_load_the_sample(panel, logic):
    volume = SampleData.SampleDataLogic().downloadSample("HMRFPhantom")
    assert Path(scripted.SAMPLES["HMRFPhantom"].thumbnail).is_file()
    assert panel.ui.volumeSelector.currentNode() is volume and logic.suggestPreset(volume) == "industrial-ct"


def test_the_adapter_refuses_what_pythonqt_refuses(panel):
    button = panel.ui.applyButton
    with pytest.raises(TypeError):
        button.text()
    with pytest.raises(AttributeError):
        button.state = 1
    with pytest.raises(AttributeError):
        button.connect("clicked(int)", lambda: None)
    with pytest.raises(TypeError):
        button.connect("clicked()", lambda checked=False: None)
    with pytest.raises(AttributeError):
        panel.ui.volumeSelector.currentNodeName()
