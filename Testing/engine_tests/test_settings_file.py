import json
from pathlib import Path

import pytest
from scan_files import ball, record_in, save, succeed

from HMRFLevelSetLogic import InputError, Settings
from HMRFLevelSetLogic.anatomy import suggest
from HMRFLevelSetLogic.cli.options import build_parser
from HMRFLevelSetLogic.cli.segment import job_of
from HMRFLevelSetLogic.files.settings_file import load_preset_and_settings, save_settings
from HMRFLevelSetLogic.presets import PRESETS


@pytest.fixture
def file(tmp_path):
    return tmp_path / "settings.json"


def job_from(*words):
    return job_of(build_parser().parse_args(["segment", "scan", "-o", "out", *map(str, words)]))


def settings_from(*words):
    return job_from(*words).settings


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("changes", [{}, {"method": "fuzzy", "means": (-1, 2.5), "anatomy": "none"}])
def test_saved_settings_load_unchanged(file, preset, changes):
    settings = Settings.preset(preset, **changes)
    save_settings(file, settings, preset)
    assert load_preset_and_settings(file) == (preset, settings)
    assert settings_from("--settings", file) == settings


@pytest.mark.parametrize(
    "stored",
    [
        # Files of format 1, which every later release must read.
        '{"format_version": 1, "preset": "brain-t1", "settings": {"method": "hmrf", "classes": null, "denoising": 2}}',
        '{"format_version": 1, "program_version": "0.1.0", "warnings": [], "preset": "brain-t1", "classes": [{}],'
        ' "settings": {"potts_weight": 0.3}, "requested_settings": {"method": "hmrf", "denoising": 2}}',
        '{"format_version": "1", "preset": "brain-t1", "settings": {"method": "hmrf", "denoising": 2}}',
        '\ufeff{"Preset": "Brain-T1",\r\n "Method": "HMRF", "denoising": 2.0}',
    ],
)
def test_stored_and_typed_files_are_read(file, stored):
    file.write_text(stored, encoding="utf-8")
    assert load_preset_and_settings(file)[1] == Settings.preset("brain-t1", method="hmrf", denoising=2)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ("{'classes': 3}", "not valid JSON.*line 1"),
        ("[]", "expected an object"),
        ('{"format_version": 2}', "update"),
        ('{"preset": "liver"}', "no preset"),
        ('{"clases": 3}', "no setting 'clases'"),
        ('{"classes": 99}', "2 to 32"),
        ('{"classes": 3, "classes": 4}', "twice"),
        ('{"classes": 3, "settings": {"classes": 4}}', "twice"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(file, stored, cause):
    file.write_text(stored)
    with pytest.raises(InputError, match=f"settings.json.*{cause}"):
        load_preset_and_settings(file)


def test_options_override_the_file_and_the_file_the_preset(file):
    save_settings(file, Settings(denoising=2, gaussians=2, potts_weight=1))
    found = settings_from("--settings", file, "--preset", "brain-t1", "--gaussians", 3, "--potts-weight", "auto")
    assert found == Settings.preset("brain-t1", denoising=2, gaussians=3)


def test_a_run_record_repeats_its_run(tmp_path):
    scan, first, second = save(tmp_path / "scan.nrrd", ball()[0]), tmp_path / "first", tmp_path / "second"
    succeed("segment", scan, "-o", first, "--method", "hmrf", "--no-mixed-voxels", "--means", "-900,2100")
    succeed("segment", scan, "-o", second, "--settings", first / "run.json")
    assert record_in(second)["settings"] == record_in(first)["settings"]
    assert record_in(second)["requested_settings"]["means"] == [-900, 2100]
    assert (second / "labels.seg.nrrd").read_bytes() == (first / "labels.seg.nrrd").read_bytes()


@pytest.mark.parametrize(
    "options",
    ["--classes 3", "--means 1,2", "--method hmrf", "--anatomy ct-body", "--seeds s", "--prior p", "--start-labels s"],
)
def test_options_that_define_the_classes_keep_the_general_preset(options):
    assert job_from(*options.split()).preset == "general"


def test_the_preset_is_otherwise_taken_from_the_scan_and_named(tmp_path, file, monkeypatch):
    file.write_text("{}")
    assert job_from("--settings", file).preset == "general"
    assert job_from("--mask", "m", "--channel", "c").preset == job_from("--preset", "auto", "--classes", 3).preset
    monkeypatch.setattr(suggest, "suggest_preset", lambda *_: "industrial-ct")
    words = ("segment", save(tmp_path / "scan.nrrd", ball()[0]), "-o", tmp_path / "out", "--denoising", 2)
    assert "The preset is industrial-ct" in succeed(*words, "--save", "labels").out
    assert settings_from("--settings", tmp_path / "out/run.json") == Settings.preset("industrial-ct", denoising=2)


@pytest.mark.parametrize("name", ["ct-body", "brain-t1", "paper", "run"])
def test_files_that_the_first_release_wrote_keep_every_value(name):
    path = Path(__file__).with_name("first_release") / f"{name}.json"
    stored = json.loads(path.read_bytes())
    values = stored.get("requested_settings", stored["settings"])
    assert settings_from("--settings", path).applicable().items() >= values.items()


def test_a_setting_of_stage_two_asks_for_it_in_a_preset_without(tmp_path):
    (path := tmp_path / "typed.json").write_text('{"preset": "ct-body", "settings": {"length_weight": 0.3}}')
    assert load_preset_and_settings(path)[1] == Settings(anatomy="ct-body", denoising=2, length_weight=0.3)
    path.write_text('{"preset": "ct-body", "settings": {"denoising": 0.5}}')
    assert settings_from("--settings", path, "--length-weight", "0.3").method == "two-stage"
