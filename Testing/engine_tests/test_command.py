import errno
import io
import itertools
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from ct_phantoms import CHEST_SPACING, chest
from heads import SPACING, head_tissues, mri
from scan_files import OBLIQUE, ball, command, record_in, rows_in, save, succeed, voxels_in, wait_for

from HMRFLevelSetLogic import Result, Settings, segment
from HMRFLevelSetLogic.cli.demo import best_thresholding
from HMRFLevelSetLogic.cli.options import build_parser, option_of
from HMRFLevelSetLogic.cli.terminal import progress_bar
from HMRFLevelSetLogic.engine import footprint
from HMRFLevelSetLogic.run import writing
from HMRFLevelSetLogic.settings import METHODS, PARAMETERS
from HMRFLevelSetLogic.voxels.grid import Grid

SCAN, TRUTH = ball()
PAGE = Path(__file__).parents[2] / "docs" / "command-line.md"


@pytest.fixture
def scan(tmp_path):
    return save(tmp_path / "scan.nrrd", SCAN, OBLIQUE)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results" / "out"


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_default_outputs_are_those_of_the_api_on_the_grid_of_the_scan(scan, out):
    succeed("segment", scan, "-o", out, "--classes", 2, "--bias", "multiplicative")
    names = {"labels.seg.nrrd", "bias.nrrd", "corrected.nrrd", "preview.png", "volumes.csv", "run.json"}
    assert set(contents(out)) == names
    result = segment(sitk.ReadImage(scan), settings=Settings(classes=2, bias="multiplicative"))
    labels = sitk.ReadImage(out / "labels.seg.nrrd")
    np.testing.assert_array_equal(sitk.GetArrayFromImage(labels), result.labels)
    np.testing.assert_allclose(Grid.of_image(labels).index_to_lps, OBLIQUE.index_to_lps, atol=1e-9)
    np.testing.assert_allclose(voxels_in(out / "corrected.nrrd") * voxels_in(out / "bias.nrrd"), SCAN, rtol=1e-3)
    assert [labels.GetMetaData(f"Segment1_{key}") for key in ("Name", "LabelValue")] == ["class 2", "2"]
    row = rows_in(out / "volumes.csv")[1]
    assert int(row["voxels"]) == np.sum(result.labels == 2)
    assert float(row["volume_mm3"]) == pytest.approx(0.525 * int(row["voxels"]))
    assert float(row["fraction_volume_ml"]) == pytest.approx(0.525e-3 * result.fraction(2).sum(), rel=1e-4)
    record = record_in(out)
    assert (record["format_version"], record["settings"]["classes"], record["warnings"]) == (1, 2, [])
    assert (record["noise"], record["blur_voxels"]) == (result.noise, list(result.blur[::-1]))
    assert all(stage["stopped_because"] for stage in record["stages"])


def test_nifti_outputs_repeat_both_forms_of_the_input(tmp_path, out):
    image = nibabel.Nifti1Image(SCAN.T, None)
    image.set_qform(np.diag([-1, 1, 2, 1]), "scanner")
    image.set_sform(OBLIQUE.index_to_lps, "mni")
    nibabel.save(image, tmp_path / "scan.nii")
    succeed("segment", tmp_path / "scan.nii", "-o", out, "--classes", 2, "--save", "labels")
    written = nibabel.load(out / "labels.nii.gz")
    for form in ("get_qform", "get_sform"):
        np.testing.assert_equal(getattr(written.header, form)(True), getattr(image.header, form)(True))


def test_every_output_for_one_class(scan, out):
    succeed("segment", scan, "-o", out, "--classes", 2, "--save", "all", "--save-class", 2, "--stl", "--decimate", 0.1)
    per_class = {name for name in contents(out) if "_" in name}
    assert per_class == {
        "fraction_2.nrrd",
        "probability_2.nrrd",
        "surface_2.stl",
        "points_2.ply",
        "thickness_2.nrrd",
        "pore_labels.nrrd",
    }
    assert {"report.html", "pores.csv"} < set(record_in(out)["files"])
    assert record_in(out)["porosity"]["pores"] == 0


def test_a_small_porous_sample_is_measured_and_shown_in_micrometres(tmp_path, out):
    porous = ball((32, 32, 32), 13)[0]
    porous[10:16, 10:16, 10:16] -= 1000
    porous[19:22, 19:22, 19:22] -= 1000
    words = ("segment", save(tmp_path / "scan.nrrd", porous), "-o", out, "--classes", 2, "--spacing", 0.01)
    printed = succeed(*words, "--save", "pore-labels,morphometry", "--save-class", 2, "--min-pore", 0.05).out
    (row,), porosity = rows_in(out / "morphometry.csv"), record_in(out)["porosity"]
    assert (row["label"], row["euler_number"]) == ("2", "3")
    assert f"{1000 * float(row['thickness_mean_mm']):.5g}" in printed.partition("thickness, µm")[2]
    assert porosity["closed_percent"] == pytest.approx(100 * (6**3 + 3**3) / (4.19 * 13**3), rel=0.2)
    assert (porosity["pores"], len(rows_in(out / "pores.csv"))) == (1, 1)
    assert voxels_in(out / "pore_labels.nrrd")[[13, 20], [13, 20], [13, 20]].tolist() == [1, 0]


def test_probabilities_are_computed_once_for_all_classes(scan, out, monkeypatch):
    calls, compute = [], Result.probabilities_in
    monkeypatch.setattr(Result, "probabilities_in", lambda *arguments: calls.append(1) or compute(*arguments))
    succeed("segment", scan, "-o", out, "--classes", 2, "--save", "probabilities")
    inside = voxels_in(out / "probability_2.nrrd")
    np.testing.assert_allclose(inside + voxels_in(out / "probability_1.nrrd"), 1, atol=1e-5)
    assert (len(calls), np.mean((inside > 0.5) == (TRUTH == 2)) > 0.99) == (1, True)


def test_a_head_gets_its_mask_and_shares_of_its_intracranial_volume(tmp_path, out):
    head = mri(head_tissues(), "t1")
    words = ("segment", save(tmp_path / "t1.nrrd", head, Grid(head.shape, SPACING)), "-o", out, "--preset", "brain")
    assert "Intracranial volume, mL" in succeed(*words, "--save", "labels,brain-mask").out
    np.testing.assert_array_equal(voxels_in(out / "brain_mask.nrrd"), voxels_in(out / "labels.seg.nrrd") > 0)
    for row in rows_in(out / "volumes.csv"):
        share = float(row["volume_ml"]) / record_in(out)["intracranial_volume_ml"]
        assert float(row["intracranial_percent"]) == pytest.approx(100 * share)


def test_a_ct_gives_a_model_to_print_or_its_composition_by_default(tmp_path, out):
    units = chest().units
    words = ("segment", save(tmp_path / "ct.nrrd", units, Grid(units.shape, CHEST_SPACING)), "-o", out)
    succeed(*words, "--preset", "ct-bone")
    assert set(record_in(out)["files"]) == {"labels.seg.nrrd", "surface_1.stl", "preview.png", "volumes.csv"}
    assert command(*words, "--overwrite", "--save", "brain-mask").refused("ct-body was chosen from the scan")
    assert "left lung" in succeed(*words, "--overwrite").out
    volumes = {
        row["name"]: row["volume_ml"] for row in (*record_in(out)["classes"], *rows_in(out / "compartments.csv"))
    }
    assert float(volumes["left lung"]) + float(volumes["right lung"]) == pytest.approx(volumes["lung"])


def test_a_guessed_voxel_size_is_flagged_until_it_is_given(tmp_path, out):
    SCAN.tofile(tmp_path / "scan.raw")
    words = ("segment", tmp_path / "scan.raw", "-o", out, "--shape", "24x22x20", "--dtype", "uint16", "--classes", 2)
    assert "--spacing" in succeed(*words).err
    assert [flag["code"] for flag in record_in(out)["warnings"]] == ["guessed-voxel-size"]
    assert not succeed(*words, "--overwrite", "--spacing", "0.5,0.7,1.5").err
    assert sitk.ReadImage(out / "labels.seg.nrrd").GetSpacing() == (0.5, 0.7, 1.5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--classes 1", "classes must be"),
        ("--classes 2.5", "classes must be"),
        ("--means -5,-5", "different numbers"),
        ("--method hmrf --fuzziness 3", "does not apply"),
        ("--preset liver", "brain-t1"),
        ("--save lables", "labels"),
        ("--stl", "surfaces"),
        ("--min-pore 1", "pores"),
        ("--classes 2 --save brain-mask", "brain preset"),
        ("--classes 2 --save surfaces --save-class 3", "no class '3'"),
        ("--save fractions --save-class bone", "no class 'bone'"),
        ("--spacing 0", "above 0"),
        ("--spacing 0,5", "above 0"),
        ("--spacing 1,2", "one number or three"),
        ("--memory 2", "2GB"),
        ("--memory 1MB", "too small"),
        ("--clases 3", "mean --classes?"),
        ("--potts_weight=3", "mean --potts-weight?"),
        ("--spacing 1 1 2", "commas"),
        ("--threads 0", "1 or more"),
        ("--mask absent.nii", "absent.nii"),
        ("--mask-segment ribs", "--mask"),
        ("--settings absent.json", "absent.json"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(scan, out, options, cause):
    assert command("segment", scan, "-o", out, *options.split()).refused(cause)
    assert not out.parent.exists()


def test_a_file_for_the_folder_or_a_table_for_the_scan_is_explained(scan, out):
    assert command("segment", scan, "-o", out / "seg.nii.gz").refused("needs a folder")
    assert command("segment", "scans.csv", "-o", out).refused("batch")
    assert not out.parent.exists()


def test_a_dry_run_foresees_an_impossible_option(scan, out):
    words = ("batch", scan.parent, "-o", out, "--classes", 2, "--save", "surfaces", "--save-class", "bone", "--dry-run")
    assert "fail: there is no class 'bone'" in succeed(*words).out


def test_a_scan_that_cannot_be_used_is_named(tmp_path, scan, out, monkeypatch):
    assert command("segment", save(tmp_path / "flat.nrrd", SCAN * 0 + 7), "-o", out).refused("flat.nrrd")
    monkeypatch.setattr(footprint, "available_memory", lambda: 1000)
    assert command("segment", scan, "-o", out).refused("scan.nrrd", "Crop", "--memory")
    assert not out.parent.exists()


def test_results_are_replaced_only_on_request_and_inputs_never(scan, out):
    words = ("segment", scan, "-o", out, "--classes", 2)
    succeed(*words, "--save", "labels,fractions")
    (out / "notes.txt").write_text("mine")
    before = contents(out)
    assert command(*words).refused("--overwrite")
    assert command(*words, "--overwrite", "--mask", out / "labels.seg.nrrd").refused("would be replaced")
    assert contents(out) == before
    succeed(*words, "--overwrite", "--save", "preview")
    assert set(contents(out)) == {"preview.png", "volumes.csv", "run.json", "notes.txt"}


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_full_disk_or_an_interruption_keeps_the_earlier_results(scan, out, monkeypatch, fault):
    succeed("segment", scan, "-o", out, "--classes", 2)
    before = contents(out)

    def fail(*_):
        raise fault

    monkeypatch.setattr(writing, "write_table", fail)
    ran = command("segment", scan, "-o", out, "--classes", 2, "--method", "hmrf", "--overwrite")
    assert ran.refused("No space", str(out)) if isinstance(fault, OSError) else ran.status == 130
    assert contents(out) == before


def test_a_file_that_cannot_be_replaced_keeps_the_earlier_results(scan, out, monkeypatch):
    succeed("segment", scan, "-o", out, "--classes", 2)
    before, rename = contents(out), Path.rename

    def locked(path, target):
        if path == out / "volumes.csv":
            raise PermissionError(errno.EACCES, "Open in another program")
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", locked)
    assert command("segment", scan, "-o", out, "--classes", 2, "--overwrite").refused("another program")
    assert contents(out) == before


@pytest.mark.skipif(os.name == "nt", reason="Windows has no signal that asks a process to stop")
def test_a_terminated_run_cleans_up(scan, out):
    with subprocess.Popen([sys.executable, "-m", "HMRFLevelSetLogic", "segment", scan, "-o", out]) as process:
        wait_for(lambda: list(out.glob(".*")))
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130
    assert not out.parent.exists()


def test_help_loads_no_numerical_library():
    script = "import sys; from HMRFLevelSetLogic.cli.main import main; main(['batch', '-h']); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "--cluster" in printed
    assert not {"numpy", "SimpleITK", "vtkmodules"} & set(printed)


def test_the_progress_bar_draws_on_a_terminal_only(monkeypatch):
    for terminal in (True, False):
        stream = io.StringIO()
        stream.isatty = lambda terminal=terminal: terminal
        monkeypatch.setattr(sys, "stderr", stream)
        with progress_bar() as progress:
            progress(0.5, "Level set")
        assert ("Level set" in stream.getvalue()) == terminal


def test_the_demo_beats_the_best_threshold(tmp_path):
    (tmp_path / "demo.png").write_text("mine")
    assert command("demo", "-o", tmp_path / "demo.png").refused("--overwrite")
    printed = succeed("demo", "-o", tmp_path / "demo.png", "--overwrite").out
    plain, ours = map(float, re.findall(r"(?:threshold|HMRFLevelSet) +([\d.]+)", printed))
    assert ours < plain / 2
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_the_best_thresholds_are_those_of_brute_force():
    rng = np.random.default_rng(0)
    truth = rng.integers(1, 4, 300)
    scan = 2 * truth + rng.integers(0, 6, 300)
    pairs = itertools.combinations_with_replacement(range(14), 2)
    fewest = min(np.sum(np.digitize(scan, pair) + 1 != truth) for pair in pairs)
    assert np.sum(best_thresholding(scan, truth) != truth) == fewest


def test_evaluate_compares_in_physical_space(tmp_path):
    labels = np.where(np.arange(24) < 12, TRUTH, 1).astype(np.uint8)
    flipped = sitk.Flip(sitk.ReadImage(save(tmp_path / "plain.nrrd", labels, OBLIQUE)), (True, False, True))
    words = ("evaluate", save(tmp_path / "labels.nii.gz", flipped), save(tmp_path / "truth.mha", TRUTH, OBLIQUE))
    assert "dice" in succeed(*words, "-o", tmp_path / "scores.csv").out
    row = rows_in(tmp_path / "scores.csv")[1]
    found = [float(row[key]) for key in ("precision", "recall", "dice", "volume_error_percent")]
    assert found == pytest.approx([1, 0.5, 2 / 3, -50])
    assert command(*words, "-o", tmp_path / "scores.csv").refused("--overwrite")
    assert command(*words[:2], save(tmp_path / "scan.nrrd", SCAN / 7)).refused("scan.nrrd", "not a label map")


def settings_table():
    rows = ["| Option | Values | Default | Methods | Meaning |", "|---|---|---|---|---|"]
    for name, each in PARAMETERS.items():
        values = {bool: f"`--no-{option_of(name)[2:]}` turns it off", tuple: "numbers", str: ", ".join(each.choices)}
        allowed = values.get(each.kind, f"{each.minimum:g} to {each.maximum:g} {each.unit}".strip())
        default = "auto" if each.default is None else str(each.default).lower()
        methods = "all" if each.methods == METHODS else ", ".join(each.methods)
        rows.append(f"| `{option_of(name)}` | {allowed} | {default} | {methods} | {each.help} |")
    return "\n".join(rows) + "\n"


def test_the_manual_has_every_setting_and_option():
    page = PAGE.read_text(encoding="utf-8")
    assert page.endswith(settings_table()), f"run `python {__file__}` to update the table"
    commands = build_parser()._subparsers._group_actions[0].choices.values()
    options = {action.option_strings[-1] for each in commands for action in each._actions if action.option_strings}
    assert not options - set(re.findall(r"--[a-z-]+", page))


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text(encoding="utf-8").partition("| Option | Values |")[0] + settings_table(), "utf-8")
