import numpy as np
import pytest
import slicer
from clicks import click, type_in
from scenes import SPACING, add_segmentation, add_transform, mask_of, paint
from scipy import ndimage


class Editing:
    """The Segment Editor with the effect active, on the phantom's core painted two voxels off."""

    def __init__(self, host, volume, phantom):
        self.host, self.volume, self.truth = host, volume, phantom.truth == 3
        self.rough = np.roll(self.truth, 2, axis=2)
        self.left = np.indices(self.truth.shape)[1] < 20
        volume.SetAndObserveTransformNodeID(add_transform().GetID())
        self.node = add_segmentation(volume, {"core": self.rough, "left": self.left, "empty": self.left & False})
        self.editor = host.open_segment_editor()
        self.editor.setSegmentationNode(self.node)
        self.editor.setSourceVolumeNode(volume)
        self.editor.setCurrentSegmentID("core")
        self.settings = self.editor._node
        self.settings.SetOverwriteMode(self.settings.OverwriteNone)
        self.effect = self.editor._activate("Snap to image")

    def press(self, button):
        click(button)
        self.host.wait_until(lambda: self.effect.task is None)
        assert not self.effect.messageLabel.visible, self.effect.messageLabel.text

    def mask(self, name="core"):
        return mask_of(self.node, name, self.volume)

    def previews(self):
        return [node for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if node is not self.node]


@pytest.fixture
def editing(host, volume, phantom):
    editing = Editing(host, volume, phantom)
    yield editing
    editing.effect.deactivate()
    editing.editor.close()


def test_preview_apply_and_undo(editing):
    editing.press(editing.effect.previewButton)
    (preview,) = editing.previews()
    shown = mask_of(preview, preview.GetSegmentation().GetNthSegmentID(0), editing.volume)
    assert np.array_equal(editing.mask(), editing.rough)
    assert np.sum(shown != editing.truth) < 0.25 * np.sum(editing.rough != editing.truth)

    click(editing.effect.applyButton)
    assert np.array_equal(editing.mask(), shown) and not editing.previews()
    assert np.array_equal(editing.mask("left"), editing.left)
    editing.editor.undo()
    assert np.array_equal(editing.mask(), editing.rough)


def test_the_preview_logs_no_error(editing):
    editing.press(editing.effect.previewButton)
    assert editing.previews()
    click(editing.effect.cancelButton)
    assert not editing.host.errors


def test_apply_returns_at_once_and_keeps_within_the_distance(editing):
    type_in(editing.effect.distanceSpinBox, "1")
    click(editing.effect.applyButton)
    assert editing.effect.progressBar.visible and np.array_equal(editing.mask(), editing.rough)
    editing.host.wait_until(lambda: editing.effect.task is None)
    moved = editing.mask() != editing.rough
    across = sum(ndimage.distance_transform_edt(side, SPACING) for side in (editing.rough, ~editing.rough))
    assert moved.any() and across[moved].max() <= 1 + max(SPACING) / 2


@pytest.mark.parametrize("masking", ["segment", "intensity"])
def test_masking_settings_are_respected(editing, phantom, masking):
    if masking == "segment":
        editing.settings.SetMaskSegmentID("left")
        editing.settings.SetMaskMode(slicer.vtkMRMLSegmentationNode.EditAllowedInsideSingleSegment)
        editable = editing.left
    else:
        editing.settings.SetSourceVolumeIntensityMaskRange(150, 1000)
        editing.settings.SetSourceVolumeIntensityMask(True)
        editable = phantom.scan >= 150
    editing.press(editing.effect.applyButton)
    moved = editing.mask() != editing.rough
    assert moved[editable].any() and not moved[~editable].any()


@pytest.mark.parametrize("event", ["edit", "select", "distance", "cancel", "leave", "close"])
def test_a_result_that_is_out_of_date_is_never_applied(editing, event):
    click(editing.effect.applyButton)
    task, expected = editing.effect.task, editing.rough
    if event == "edit":
        paint(editing.node, "core", expected := editing.rough & editing.left, editing.volume)
    elif event == "select":
        editing.editor.setCurrentSegmentID("left")
    elif event == "distance":
        type_in(editing.effect.distanceSpinBox, "5")
    elif event == "cancel":
        click(editing.effect.cancelButton)
    elif event == "leave":
        editing.effect.deactivate()
    else:
        slicer.mrmlScene.Clear()
    assert not task.running and editing.effect.previewButton.enabled
    if event != "close":
        editing.host.wait_until(lambda: not any(editing.host.temporary.iterdir()))
        assert np.array_equal(editing.mask(), expected) and np.array_equal(editing.mask("left"), editing.left)


def test_undo_removes_the_preview(editing):
    editing.editor._logic.SaveStateForUndo()
    paint(editing.node, "core", editing.rough & editing.left, editing.volume)
    editing.press(editing.effect.previewButton)
    editing.editor.undo()
    assert not editing.previews()


def test_a_hidden_segment_is_changed_only_once_confirmed(editing):
    editing.node.GetDisplayNode().SetSegmentVisibility("core", False)
    click(editing.effect.applyButton)
    assert editing.effect.task is None and np.array_equal(editing.mask(), editing.rough)


def test_an_empty_segment_is_explained(editing):
    editing.editor.setCurrentSegmentID("empty")
    click(editing.effect.applyButton)
    assert editing.effect.task is None and "Paint it roughly first" in editing.effect.messageLabel.text


def test_a_segment_is_never_snapped_away(editing):
    speck = np.zeros_like(editing.truth)
    speck[3, 3, 3] = True  # in the air
    paint(editing.node, "core", speck, editing.volume)
    click(editing.effect.applyButton)
    editing.host.wait_until(lambda: editing.effect.task is None)
    assert editing.mask().any()


def test_a_distance_under_one_voxel_is_explained(editing):
    type_in(editing.effect.distanceSpinBox, "0.2")
    click(editing.effect.applyButton)
    editing.host.wait_until(lambda: editing.effect.task is None)
    assert "at least one voxel" in editing.effect.messageLabel.text
    assert np.array_equal(editing.mask(), editing.rough)


def test_the_effect_has_an_icon(editing):
    assert editing.effect.icon().availableSizes()
