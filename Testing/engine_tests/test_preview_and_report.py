from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
from exact_results import exact_result

from HMRFLevelSetLogic import Settings, find_pores, phantoms, report_html, segment
from HMRFLevelSetLogic.result import Flag, Stage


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
