"""Redraws the icons and the tutorial's pictures: `python Testing/slicer_tests/pictures.py`. Needs EGL."""

import sys

import numpy as np
import slicer
from clicks import click, type_in
from PIL import Image, ImageDraw
from scenes import MODULE, ROOT, add_segmentation, segments_of
from scipy import ndimage
from slicer_host import Host, unwrap
from slicer_host.views import slice_view, three_d_view

RESOURCES = ROOT / "Resources"


def outline(radius, wobble, size):
    angles = np.linspace(0, 2 * np.pi, 200)
    lengths = size * radius * (1 + wobble * np.sin(3 * angles + 0.6))
    return list(zip(size / 2 + lengths * np.cos(angles), size / 2 + lengths * np.sin(angles), strict=True))


def draw_icons(size=1024):
    icon = Image.new("RGBA", (size, size))
    pen = ImageDraw.Draw(icon)
    pen.rounded_rectangle((0, 0, size - 1, size - 1), size // 6, "#1d2b3f")
    for radius, colour in ((0.39, "#55a8f2"), (0.27, "#f2c455"), (0.13, "#f26a55")):
        pen.polygon(outline(radius, 0.1, size), colour)
    for path in (RESOURCES / "HMRFLevelSet.png", MODULE / "Resources/Icons/HMRFLevelSet.png"):
        icon.resize((128, 128), Image.LANCZOS).save(path, optimize=True)

    effect = Image.new("RGBA", (size, size))
    pen = ImageDraw.Draw(effect)
    pen.polygon(outline(0.29, 0.12, size), "#55a8f2")
    for start in range(0, 360, 45):
        pen.arc((20, 20, size - 20, size - 20), start, start + 28, "#e8a000", size // 12)
    effect.resize((64, 64), Image.LANCZOS).save(MODULE / "HMRFLevelSetSnap/SegmentEditorEffect.png", optimize=True)


def side_by_side(*pictures):
    gap = np.full((len(pictures[0]), 4, 3), 255, np.uint8)
    return Image.fromarray(np.hstack([part for picture in pictures for part in (gap, picture)][1:]))


def screenshot(widget, name, width=460):
    for _ in range(2):
        slicer.app.processEvents()
        widget.resize(width, widget.sizeHint().height())
    widget.grab().save(str(RESOURCES / name))


def draw_tutorial(host):
    host.load_folder(MODULE)
    widget = host.open_module("HMRFLevelSet")
    panel, ui = widget.panel, widget.panel.ui
    volume, phantom = sys.modules["HMRFLevelSetLib.scene.sample"].load()
    scan = slice_view(host, volume)
    Image.fromarray(scan).convert("L").resize((160, 160)).save(MODULE / "Resources/Icons/HMRFPhantom.png")
    click(ui.applyButton)
    panel.task.wait()
    panel.editors["classes"].widget.clearFocus()
    screenshot(unwrap(widget.parent), "slicer-panel.png")
    node = ui.segmentationSelector.currentNode()
    overlaid = slice_view(host, volume)
    click(ui.show3DButton)
    node.GetDisplayNode().SetSegmentOpacity3D(list(segments_of(node))[1], 0.35)
    side_by_side(scan, overlaid, three_d_view(host)).save(RESOURCES / "slicer-views.png", optimize=True)
    slicer.mrmlScene.RemoveNode(node)

    part = phantom.truth > 1
    wobble = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=part.shape), 5)
    depth = ndimage.distance_transform_edt(part) - ndimage.distance_transform_edt(~part)
    rough = add_segmentation(volume, {"part": depth + np.clip(2 * wobble / wobble.std(), -3, 3) > 0})
    segments_of(rough)["part"].SetColor(0.3, 0.65, 0.95)
    rough.GetDisplayNode().SetOpacity2DFill(0.25)
    editor = host.open_segment_editor()
    editor.setSegmentationNode(rough)
    editor.setSourceVolumeNode(volume)
    editor.setCurrentSegmentID("part")
    effect = editor._activate("Snap to image")
    steps = [slice_view(host, volume)]
    type_in(effect.distanceSpinBox, "4")
    click(effect.previewButton)
    effect.task.wait()
    steps.append(slice_view(host, volume))
    click(effect.applyButton)
    side_by_side(*steps, slice_view(host, volume)).save(RESOURCES / "slicer-snap.png", optimize=True)


if __name__ == "__main__":
    draw_icons()
    with Host() as host:
        draw_tutorial(host)
