"""One click for each job, and only the controls that belong to it."""

import csv

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from clicks import choose, click, expand, rows, run, tick, type_in
from PySide6.QtCore import QPoint
from scenes import add_chest, add_head, add_segmentation, chest, column, labels_of, segments_of
from slicer_host import unwrap

from HMRFLevelSetLogic import Settings
from HMRFLevelSetLogic.cli.main import main
from HMRFLevelSetLogic.presets import PRESETS

LAPTOP = 520  # pixels: a screen 768 high, less Slicer's menus, toolbar, logo and help


def use(panel, preset):
    choose(panel.ui.presetComboBox, PRESETS[preset].title)


def in_inputs(panel):
    """The controls that show without opening a section."""
    controls = {name: editor.widget for name, editor in panel.settings.editors.items()}
    controls["channels"] = panel.ui.channelsSelector
    return {name for name, widget in controls.items() if widget.visible and widget.enabled}


@pytest.mark.parametrize(
    ("preset", "controls", "offered", "left_out"),
    [
        ("general", {"classes", "channels"}, {"bias", "pores"}, {"brain-mask"}),
        ("ct-bone", {"bone_sensitivity"}, {"surfaces"}, {"bias", "corrected", "pores", "probabilities"}),
        ("brain", {"channels"}, {"bias", "corrected", "brain-mask"}, {"pores"}),
        ("ct-body", {"bone_sensitivity"}, {"compartments"}, {"bias", "corrected", "pores"}),
    ],
)
def test_a_preset_shows_only_its_own_controls_and_outputs(panel, volume, preset, controls, offered, left_out):
    use(panel, "brain")
    use(panel, preset)
    assert in_inputs(panel) == controls
    expand(panel.ui.outputsSection)
    shown = {name for name, box in panel.settings.outputBoxes.items() if box.visible}
    assert offered <= shown and not left_out & shown and set(panel.parameters.options()["outputs"]) <= shown


def test_the_users_choice_carries_over_to_a_scan_of_the_same_kind_only(panel, logic, volume):
    ui, suggested = panel.ui, logic.suggestPreset(add_chest())
    add_chest("next")
    choose(ui.volumeSelector, "chest")
    assert suggested.startswith("ct") and ui.presetComboBox.currentText == PRESETS[suggested].title
    use(panel, "paper")
    choose(ui.volumeSelector, "next")
    assert panel.parameters.settings() == Settings.preset("paper")
    assert PRESETS[suggested].title in ui.presetHintLabel.text
    choose(ui.volumeSelector, "scan")
    assert panel.parameters.settings() == Settings.preset(logic.suggestPreset(volume))


def test_a_bone_model(panel):
    add_segmentation(add_chest(), {"left over": chest()[1] == 2}, "seeds")
    use(panel, "general")
    expand(panel.ui.advancedSection)
    choose(panel.ui.seedsSelector, "seeds")
    use(panel, "ct-bone")
    assert not panel.ui.seedsSelector.visible and panel.ui.advancedSection.text == "Advanced"
    type_in(panel.settings.editors["bone_sensitivity"].widget, "0.6")
    result = run(panel)
    found, truth = labels_of(result.segmentation, result.volume) > 0, chest()[1] == 5
    assert 2 * np.sum(found & truth) / (found.sum() + truth.sum()) > 0.8
    assert result.record["settings"]["bone_sensitivity"] == 0.6
    assert [row[0] for row in rows(panel.ui.resultsTable)[1:]] == ["bone"]
    assert [model.GetDisplayNode().GetVisibility() for model in result.models()] == [True]


def test_a_brain_with_a_flair(panel):
    ui, (first, truth), (flair, _) = panel.ui, add_head(), add_head("flair", "flair")
    add_head("next subject")
    assert ui.presetComboBox.currentText == PRESETS["brain"].title
    tick(ui.channelsSelector, flair)
    node = run(panel).segmentation
    assert np.mean((labels_of(node, first) == truth)[truth > 0]) > 0.85
    assert [row[0] for row in rows(ui.resultsTable)[1:]] == ["CSF", "grey matter", "white matter", "lesion"]
    assert "Intracranial volume: 1" in ui.notesLabel.text
    click(ui.show3DButton)
    assert list(map(node.GetDisplayNode().GetSegmentVisibility3D, segments_of(node))) == [False, True, True, True]

    choose(ui.volumeSelector, "next subject")
    assert not panel.parameters.options()["channels"] and not ui.channelsSelector.checkedNodes()
    choose(ui.volumeSelector, "head")
    assert panel.parameters.options()["channels"] == [flair]


def test_apply_and_the_results_fit_on_a_laptop(panel):
    add_chest()
    use(panel, "ct-body")
    run(panel)
    table = unwrap(panel.ui.resultsTable)
    assert len(rows(table)) == 6 and not table.verticalScrollBar().isVisible()
    assert table.mapTo(unwrap(panel.widget), QPoint(0, table.height())).y() < LAPTOP


@pytest.mark.parametrize(("kind", "ending"), [("part", ".nii.gz"), ("chest", ".nrrd")])
def test_apply_and_the_command_agree_on_the_same_file(panel, phantom, tmp_path, kind, ending):
    """The file is left-handed, so Slicer reverses its slices as it loads it."""
    image = sitk.GetImageFromArray(phantom.scan if kind == "part" else chest()[0])
    image.SetSpacing((1, 1, 1.5) if kind == "part" else (4, 4, 4))
    image.SetDirection((1, 0, 0, 0, -1, 0, 0, 0, 1))
    sitk.WriteImage(image, path := tmp_path / f"scan{ending}")
    slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "scan")
    table = run(panel)["volumes"]
    assert main(["segment", str(path), "-o", str(tmp_path / "out")]) == 0
    with (tmp_path / "out/volumes.csv").open(encoding="utf-8-sig") as file:
        expected = {row["name"]: float(row["volume_mm3"]) for row in csv.DictReader(file)}
    assert dict(zip(column(table, "name"), column(table, "volume_mm3"), strict=True)) == pytest.approx(
        expected, rel=0.005
    )
