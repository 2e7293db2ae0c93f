import numpy as np
import pytest
import slicer
from clicks import click
from scenes import INDEX_TO_RAS, add_segmentation, add_transform, add_volume, mask_of, segments_of

from HMRFLevelSetLib.scene.edits import Grow
from HMRFLevelSetLib.scene.geometry import labelmapOf
from HMRFLevelSetLogic.voxels.blocks import bounds


class Growing:
    """The Segment Editor on the phantom's core, with a stroke across it and a ring round it in one slice."""

    def __init__(self, host, volume, phantom):
        self.host, self.volume, self.truth = host, volume, phantom.truth == 3
        z, y, x = np.indices(self.truth.shape)
        self.left = y < 20
        self.strokes = {
            "core": (z == 14) & (y == 20) & (abs(x - 30) < 5),
            "around": (z == 14) & (abs(np.hypot(y - 20, x - 30) - 9) < 0.6),
        }
        volume.SetAndObserveTransformNodeID(add_transform().GetID())
        self.node = add_segmentation(volume, {})
        for name in self.strokes:
            self.node.GetSegmentation().AddEmptySegment(name, name)
        self.editor = host.open_segment_editor()
        self.editor.setSegmentationNode(self.node)
        self.editor.setSourceVolumeNode(volume)
        self.settings = self.editor._node
        self.effect = self.editor._activate("Grow from strokes")

    def paint(self, name, mask):
        box = bounds(mask)
        self.editor._paint(name, labelmapOf(mask[box], INDEX_TO_RAS, tuple(part.start for part in box[::-1])))

    def paint_strokes(self):
        for name, mask in self.strokes.items():
            self.paint(name, mask)

    def press(self, button):
        click(button)
        self.host.wait_until(lambda: self.effect.task is None)
        assert not self.effect.messageLabel.visible, self.effect.messageLabel.text

    def next_preview(self):
        last = self.effect.preview
        self.host.wait_until(lambda: self.effect.preview is not last, seconds=60)
        return self.shown()

    def previews(self):
        return [node for node in slicer.util.getNodesByClass("vtkMRMLSegmentationNode") if node is not self.node]

    def shown(self):
        (preview,) = self.previews()
        return [mask_of(preview, each, self.volume) for each in segments_of(preview)]

    def mask(self, name="core"):
        return mask_of(self.node, name, self.volume)


@pytest.fixture
def growing(host, volume, phantom):
    growing = Growing(host, volume, phantom)
    yield growing
    growing.effect.cleanup()
    growing.editor.close()


def test_paint_preview_correct_apply_and_undo(growing):
    growing.paint_strokes()
    growing.press(growing.effect.previewButton)
    (first,) = growing.shown()
    assert np.sum(first != growing.truth) < 0.15 * growing.truth.sum()
    assert np.array_equal(growing.mask(), growing.strokes["core"])

    correction = np.zeros_like(first)
    correction[14, 23:28, 29:32] = True
    growing.paint("around", correction)
    (second,) = growing.next_preview()
    assert first[correction].any() and not second[correction].any()

    click(growing.effect.applyButton)
    strokes = growing.strokes["around"] | correction
    assert np.array_equal(growing.mask(), second) and not growing.previews()
    assert growing.mask("around")[strokes].all() and growing.mask("around").sum() > second.sum()
    assert growing.node.GetDisplayNode().GetVisibleSegmentIDs() == ("core",)
    growing.editor.undo()
    assert np.array_equal(growing.mask(), growing.strokes["core"]) and np.array_equal(growing.mask("around"), strokes)


def test_apply_straight_after_a_stroke_takes_that_stroke_in(growing):
    growing.paint_strokes()
    growing.node.CreateClosedSurfaceRepresentation()
    growing.press(growing.effect.previewButton)
    assert growing.previews()[0].GetSegmentation().ContainsRepresentation("Closed surface")
    pore = np.zeros_like(growing.truth)
    pore[14, 20, 14:19] = True
    growing.paint(growing.node.GetSegmentation().AddEmptySegment("pore"), pore)
    growing.press(growing.effect.applyButton)
    assert growing.mask("pore").sum() > 10 * pore.sum() and not growing.previews()


@pytest.mark.parametrize("masking", ["segment", "intensity"])
def test_masking_holds_in_the_preview_and_on_apply_and_loses_no_stroke(growing, phantom, masking):
    growing.paint(growing.node.GetSegmentation().AddEmptySegment("left"), growing.left)
    growing.node.GetDisplayNode().SetSegmentVisibility("left", False)
    growing.settings.SetOverwriteMode(growing.settings.OverwriteNone)
    growing.paint_strokes()
    click(growing.effect.previewButton)
    if masking == "segment":
        growing.settings.SetMaskSegmentID("left")
        growing.settings.SetMaskMode(slicer.vtkMRMLSegmentationNode.EditAllowedInsideSingleSegment)
        editable = growing.left
    else:
        growing.settings.SetSourceVolumeIntensityMaskRange(0, np.median(phantom.scan[growing.truth]))
        growing.settings.SetSourceVolumeIntensityMask(True)
        editable = phantom.scan <= np.median(phantom.scan[growing.truth])
    (shown,) = growing.next_preview()
    click(growing.effect.applyButton)
    assert np.array_equal(growing.mask(), shown) and shown[editable].sum() > 100
    assert np.array_equal(shown & ~editable, growing.strokes["core"] & ~editable)
    assert np.array_equal(growing.mask("left"), growing.left)


def test_overlapping_strokes_and_hidden_segments_survive_overwrite_all(growing):
    done = np.zeros_like(growing.truth)
    done[11:13, 11:14, 21:24] = True
    growing.paint(growing.node.GetSegmentation().AddEmptySegment("done"), done)
    growing.node.GetDisplayNode().SetSegmentVisibility("done", False)
    growing.settings.SetOverwriteMode(growing.settings.OverwriteNone)
    growing.strokes["core"] = growing.strokes["core"].copy()
    growing.strokes["core"][14, 20, 39] = True  # on the ring
    growing.paint_strokes()
    growing.settings.SetOverwriteMode(growing.settings.OverwriteAllSegments)
    growing.press(growing.effect.applyButton)
    assert all(growing.mask(name)[mask].all() for name, mask in growing.strokes.items())
    assert np.array_equal(growing.mask("done"), done) and growing.mask("around")[12, 12, 24]


def test_undoing_every_stroke_removes_the_preview_until_the_next(growing):
    growing.paint("core", growing.strokes["core"])
    growing.press(growing.effect.previewButton)
    growing.editor.undo()
    growing.host.wait_until(lambda: not growing.previews())
    assert "no strokes" in growing.effect.messageLabel.text
    growing.paint("core", growing.strokes["core"])
    assert growing.next_preview()[0].sum() > 100


@pytest.mark.parametrize("event", ["cancel", "volume", "close"])
def test_the_preview_ends_and_leaves_the_strokes(growing, phantom, event):
    growing.paint_strokes()
    click(growing.effect.previewButton)
    task = growing.effect.task
    if event == "cancel":
        click(growing.effect.cancelButton)
    elif event == "volume":
        growing.editor.setSourceVolumeNode(add_volume(phantom.scan, "other"))
    else:
        slicer.mrmlScene.Clear()
    assert not task.running and not growing.effect.cancelButton.enabled
    if event != "close":
        assert np.array_equal(growing.mask(), growing.strokes["core"])


@pytest.mark.parametrize(("first", "size", "cause"), [(5, 0, "no strokes"), (5, 1, "one voxel"), (90, 4, "outside")])
def test_strokes_that_cannot_grow_are_explained(growing, first, size, cause):
    if size:
        growing.editor._paint("core", labelmapOf(np.ones((1, 1, size)), INDEX_TO_RAS, (first, 5, 5)))
    click(growing.effect.previewButton)
    assert growing.effect.task is None and cause in growing.effect.messageLabel.text


def test_only_the_box_of_the_strokes_goes_to_the_worker(host, phantom):
    growing = Growing(host, add_volume(np.pad(phantom.scan, (0, 100))), phantom)
    growing.paint_strokes()
    message = Grow(growing.effect.scriptedEffect.sourceVolumeImageData(), growing.settings).message()
    assert message["scan"].shape == message["seeds"].shape and message["scan"].size < phantom.scan.size
    growing.editor.close()
