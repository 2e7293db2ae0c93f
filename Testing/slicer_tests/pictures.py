"""Redraws the icons, the sample and the tutorial's pictures: `python Testing/slicer_tests/pictures.py`. Needs EGL."""

import sys

import numpy as np
import SimpleITK as sitk
import slicer
from clicks import choose, click, expand, run, type_in
from PIL import Image, ImageDraw
from PySide6.QtGui import QImage
from scenes import MODULE, ROOT, add_chest, add_head, add_segmentation, add_volume, segments_of
from scipy import ndimage
from slicer_host import Host, unwrap
from slicer_host.views import slice_view, three_d_view

from HMRFLevelSetLogic import phantoms
from HMRFLevelSetLogic.presets import PRESETS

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
    effect.resize((64, 64), Image.LANCZOS).save(MODULE / "HMRFLevelSetSnap/SnapEffect.png", optimize=True)

    effect = Image.new("RGBA", (size, size))
    pen = ImageDraw.Draw(effect)
    pen.polygon(outline(0.44, 0.1, size), "#55a8f2")
    pen.line(
        [(size * (0.3 + 0.02 * n), size * (0.5 + 0.1 * np.sin(n / 3.2))) for n in range(21)],
        "#1d2b3f",
        size // 9,
        "curve",
    )
    effect.resize((64, 64), Image.LANCZOS).save(MODULE / "HMRFLevelSetGrow/GrowEffect.png", optimize=True)


def write_sample():
    image = sitk.GetImageFromArray(phantoms.demo().scan.round().astype(np.int16))
    image.SetDirection((-1, 0, 0, 0, -1, 0, 0, 0, 1))
    sitk.WriteImage(image, MODULE / "Resources/HMRFPhantom.nrrd", useCompression=True)


def side_by_side(*pictures):
    gap = np.full((len(pictures[0]), 4, 3), 255, np.uint8)
    return Image.fromarray(np.hstack([part for picture in pictures for part in (gap, picture)][1:]))


def screenshot(widget, width=440):
    for _ in range(2):
        slicer.app.processEvents()
        widget.resize(width, widget.sizeHint().height())
    image = widget.grab().toImage().convertToFormat(QImage.Format_RGBX8888)
    return np.reshape(image.constBits(), (image.height(), -1, 4))[..., :3].copy()


def draw_preset(host, widget, volume, preset, name):
    """The panel, beside a slice and the 3D view."""
    panel = widget.panel
    choose(panel.ui.presetComboBox, PRESETS[preset].title)
    if not run(panel).models():
        click(panel.ui.show3DButton)
    controls = screenshot(unwrap(widget.parent))
    size = len(controls)
    side_by_side(controls, slice_view(host, volume, size), three_d_view(host, size)).save(
        RESOURCES / name, optimize=True
    )
    slicer.mrmlScene.Clear()


def draw_overview(host, widget, volume):
    """The panel, beside the views of Slicer's Four-Up layout."""
    panel = widget.panel
    choose(panel.ui.presetComboBox, PRESETS["industrial-ct"].title)
    expand(panel.ui.outputsSection)
    click(panel.settings.outputBoxes["thickness"])
    run(panel)
    controls = screenshot(unwrap(widget.parent))
    size = len(controls) // 2
    axial, coronal, sagittal = (slice_view(host, volume, size, each) for each in ("Axial", "Coronal", "Sagittal"))
    views = np.vstack([side_by_side(axial, three_d_view(host, size)), side_by_side(coronal, sagittal)])
    views[size - 2 : size + 2] = 255
    side_by_side(controls[: 2 * size], views).save(RESOURCES / "slicer-overview.png", optimize=True)
    panel.ui.outputsSection.collapsed = True
    slicer.mrmlScene.Clear()


def open_effect(host, segmentation, volume, name):
    editor = host.open_segment_editor()
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    return editor._activate(name)


def draw_effect(host, effect, volume, name):
    """Before, with the preview, and after."""
    steps = [slice_view(host, volume)]
    click(effect.previewButton)
    effect.task.wait()
    steps.append(slice_view(host, volume))
    click(effect.applyButton)
    side_by_side(*steps, slice_view(host, volume)).save(RESOURCES / name, optimize=True)
    slicer.mrmlScene.Clear()


def draw_grow(host):
    lump = phantoms.union(phantoms.ball((20, 30, 27), 11), phantoms.ball((22, 38, 37), 9))
    scan = phantoms.scanned((41, 64, 64), [lump], (100, 140), noise=0.25, blur=0.8).scan
    volume, (z, y, x) = add_volume(scan, "lump", np.eye(4)), np.indices(scan.shape)
    strokes = {
        "object": (z == 20) & (abs(y - 0.8 * x - 8) < 1.2) & (abs(x - 31) < 9),
        "around": (z == 20) & (abs(np.hypot(y - 33, x - 31) - 23) < 0.8),
    }
    node = add_segmentation(volume, strokes)
    for name, colour in (("object", (0.95, 0.4, 0.3)), ("around", (0.3, 0.65, 0.95))):
        segments_of(node)[name].SetColor(colour)
    draw_effect(host, open_effect(host, node, volume, "Grow from strokes"), volume, "slicer-grow.png")


def draw_snap(host, volume):
    part = phantoms.demo().truth > 1
    wobble = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=part.shape), 5)
    depth = ndimage.distance_transform_edt(part) - ndimage.distance_transform_edt(~part)
    rough = add_segmentation(volume, {"part": depth + np.clip(2 * wobble / wobble.std(), -3, 3) > 0})
    segments_of(rough)["part"].SetColor(0.3, 0.65, 0.95)
    rough.GetDisplayNode().SetOpacity2DFill(0.25)
    effect = open_effect(host, rough, volume, "Snap to image")
    type_in(effect.distanceSpinBox, "4")
    draw_effect(host, effect, volume, "slicer-snap.png")


def draw_tutorial(host):
    host.load_folder(MODULE)
    widget = host.open_module("HMRFLevelSet")
    sample = sys.modules["SampleData"].SampleDataLogic().downloadSample
    volume = sample("HMRFPhantom")
    thumbnail = Image.fromarray(slice_view(host, volume)).convert("L").resize((160, 160))
    thumbnail.save(MODULE / "Resources/Icons/HMRFPhantom.png")
    draw_preset(host, widget, volume, "industrial-ct", "slicer-views.png")
    draw_overview(host, widget, sample("HMRFPhantom"))
    draw_preset(host, widget, add_chest(step=2.0), "ct-body", "slicer-body.png")
    draw_preset(host, widget, add_chest(step=2.0), "ct-bone", "slicer-bone.png")
    draw_preset(host, widget, add_head()[0], "brain", "slicer-brain.png")
    draw_grow(host)
    draw_snap(host, sample("HMRFPhantom"))


if __name__ == "__main__":
    draw_icons()
    write_sample()
    with Host() as host:
        draw_tutorial(host)
