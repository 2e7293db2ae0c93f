import io
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from exact_results import distances, exact_result, most_slices, on_disk, use_thin_slabs
from PIL import Image
from scipy import ndimage

from HMRFLevelSetLogic import Settings, find_pores, phantoms, preview_png, report_html, segment
from HMRFLevelSetLogic.report.preview import comparison_png, field_png
from HMRFLevelSetLogic.result import Flag, Stage

RED, GREEN = (255, 0, 0), (0, 255, 0)


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png)))


def painted(result):
    colors = ((1, 0, 0), (0, 1, 0))
    return replace(result, classes=tuple(replace(a, color=b) for a, b in zip(result.classes, colors, strict=True)))


def outlines(result):
    """The box of each green outline, from left to right. The legend's swatch is too small to count."""
    green = (pixels(preview_png(painted(result))) == GREEN).all(axis=2)
    boxes = ndimage.find_objects(ndimage.label(green, np.ones((3, 3)))[0])
    return sorted((box for box in boxes if box[0].stop - box[0].start > 15), key=lambda box: box[1].start)


def test_a_ball_in_thick_slices_is_round_in_all_three_planes_wherever_it_lies():
    ball = distances((20, 60, 60), lambda z, y, x: phantoms.ball((15, 44, 14), 10)(3 * z, y, x))
    boxes = outlines(exact_result(ball / 3, spacing=(3, 1, 1)))
    sizes = [[each.stop - each.start for each in box] for box in boxes]
    assert np.array(sizes) == pytest.approx(np.full((3, 2), 400 * 20 / 60), abs=4)


def test_planes_hang_upright_however_the_scan_is_stored():
    left_front_top = distances((41,) * 3, phantoms.ball((30, 9, 29), 6))
    result = exact_result(left_front_top, origin=(1, 1, 1))
    axial, coronal, sagittal = outlines(result)
    assert max(box[0].stop for box in (axial, coronal, sagittal)) < 230  # the front and the top are up
    assert axial[1].start > 210 and coronal[1].start > 620  # the patient's left is on the right
    assert sagittal[1].stop < 1030  # and they face left

    stored = left_front_top.transpose(2, 0, 1)[:, ::-1, ::-1]
    turned = exact_result(stored, origin=(1, 1, 1), direction=(0, 0, 1, -1, 0, 0, 0, -1, 0))
    for box, expected in zip(outlines(turned), (axial, coronal, sagittal), strict=True):
        assert [each.start for each in box] == pytest.approx([each.start for each in expected], abs=3)


def test_a_volume_on_disk_is_read_a_slab_at_a_time(monkeypatch):
    result = exact_result(distances((20, 21, 22), phantoms.ball((9, 9, 9), 6)))
    whole = preview_png(result)
    use_thin_slabs(monkeypatch)
    streamed = on_disk(result)
    assert preview_png(streamed) == whole
    assert most_slices(streamed) == 2


def test_a_picture_has_one_plane_and_nan_outside_the_mask_is_black():
    result = exact_result(distances((30, 30), phantoms.ball((15, 15), 8))[None], mask=np.arange(30) > 3)
    result._scan[result.labels == 0] = np.nan
    assert len(outlines(result)) == 1
    assert pixels(preview_png(result))[200, 20].tolist() == [0, 0, 0]


def test_a_comparison_shows_each_labelling():
    result = painted(exact_result(distances((20,) * 3, phantoms.ball((9, 9, 9), 6))))
    picture = pixels(comparison_png(result, {"before": np.ones((20,) * 3, int), "after": result.labels}))
    assert [tuple(picture[220, x]) for x in (610, 1020)] == [RED, GREEN]


def test_the_field_is_blue_below_one_and_red_above():
    result = exact_result(distances((20,) * 3, phantoms.ball((9, 9, 9), 6)))
    field = np.broadcast_to(np.linspace(0.8, 1.2, 20), (20,) * 3)
    low, high = pixels(field_png(result, field.__getitem__))[220, [15, 405]].astype(int)
    assert low[2] - low[0] > 100 and high[0] - high[2] > 100


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, text):
        self.texts.append(text)


def test_the_report_of_a_real_run_has_every_part_and_loads_nothing():
    shell = phantoms.without(phantoms.ball((19, 20, 20), 15), phantoms.ball((18, 21, 19), 5))
    scan = phantoms.scanned((40,) * 3, [shell], (20, 200), noise=0.03, shading=0.2).scan
    result = segment(scan, settings=Settings(classes=2, bias="multiplicative"))
    page = Page(report_html(result, "shell.nrrd", find_pores(result)))
    assert {"shell.nrrd", "Bias field", "Convergence", f"{result.classes[0].voxels:,}"} <= set(page.texts)
    assert {stage.name for stage in result.stages} <= set(page.texts)
    assert any(text.startswith("Closed pores: 1,") for text in page.texts)
    assert page.tags.count("svg") == 1 + sum(len(stage.energy) > 1 for stage in result.stages)
    assert [value[:15] for name, value in page.attributes if name in ("src", "href")] == ["data:image/png;"] * 2


def test_the_report_gives_a_measured_blur_along_x_y_and_z():
    result = exact_result(np.ones((6, 6, 6)))
    assert "Blur: 0.50 × 0.75 × 1.25 voxels." in report_html(replace(result, blur=(1.25, 0.75, 0.5)))
    assert "Blur: " not in report_html(replace(result, blur=(0, 0, 0)))


def test_names_stay_text_and_odd_numbers_break_no_chart():
    name = '</title></svg><i class="x">A&amp;B 患者'
    result = exact_result(np.ones((6, 6, 6)))
    result = replace(
        result,
        classes=tuple(replace(each, name=name, mean=np.nan) for each in result.classes),
        warnings=[Flag("code", name)],
        stages=(Stage(name, 3, False, name, (5.0, np.nan, 5.0)),),
        timings={name: 1.0},
    )
    html = report_html(result, name + "\udcff")
    page = Page(html.encode().decode())
    assert "i" not in page.tags
    assert page.texts.count(name) >= 9
    assert not any("nan" in value for key, value in page.attributes if key in ("points", "d", "x", "y"))
