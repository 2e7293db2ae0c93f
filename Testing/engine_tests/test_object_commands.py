"""`grow` and `snap`, from files to files."""

import dataclasses

import numpy as np
import pytest
import SimpleITK as sitk
from scan_files import OBLIQUE, as_image, ball, command, record_in, rows_in, save, succeed, voxels_in

from HMRFLevelSetLogic.grow import grow
from HMRFLevelSetLogic.voxels.grid import Grid

SCAN, TRUTH = ball()
STROKES = np.zeros(SCAN.shape, np.uint8)
STROKES[9:11, 10:12, 6:18] = 7
GRID = dataclasses.replace(OBLIQUE, shape=SCAN.shape, spacing=(0.5, 0.5, 0.5))


@pytest.fixture
def scan(tmp_path):
    return save(tmp_path / "scan.nrrd", SCAN, GRID)


def test_grow_keeps_the_values_and_names_of_the_strokes(scan, tmp_path):
    painted = sitk.Flip(as_image(STROKES, GRID), (True, False, False))
    for key, value in {"Name": "tumour", "LabelValue": "7", "Layer": "0", "Color": "1 0 0.5"}.items():
        painted.SetMetaData(f"Segment0_{key}", value)
    words = ("grow", scan, "--seeds", save(tmp_path / "strokes.seg.nrrd", painted), "-o", tmp_path / "out")
    assert "tumour" in succeed(*words).out
    labels, expected = sitk.ReadImage(tmp_path / "out/labels.seg.nrrd"), grow(SCAN, GRID, STROKES)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(labels), expected)
    np.testing.assert_allclose(Grid.of_image(labels).index_to_lps, GRID.index_to_lps, atol=1e-9)
    assert [labels.GetMetaData(f"Segment0_{key}") for key in ("Name", "Color")] == ["tumour", "1 0 0.5"]
    (row,), inside = rows_in(tmp_path / "out/volumes.csv"), SCAN[expected == 7]
    found = [float(row[key]) for key in ("label", "volume_mm3", "mean", "sd")]
    assert found == pytest.approx([7, inside.size / 8, inside.mean(), inside.std()])
    assert command(*words).refused("--overwrite")


def test_snap_moves_the_chosen_segment_on_to_the_edge(scan, tmp_path):
    rough = 3 * (ball(radius=6)[1] - 1)
    rough[:2] = 1
    words = ("snap", scan, "--region", save(tmp_path / "rough.nii.gz", rough, GRID), "-o", tmp_path / "out")
    succeed(*words, "--segment", 3, "--distance", 1.5)
    assert np.mean((voxels_in(tmp_path / "out/labels.seg.nrrd") > 0) != (TRUTH == 2)) < 0.01
    assert record_in(tmp_path / "out")["distance_mm"] == 1.5
    again = ("snap", scan, "--region", tmp_path / "out/labels.seg.nrrd", "--distance", 1, "-o", tmp_path / "out")
    assert command(*again, "--overwrite").refused("would be replaced")


@pytest.mark.parametrize(
    ("strokes", "origin", "cause"), [(0 * STROKES, GRID.origin, "empty"), (STROKES, (900, 0, 0), "lies on the scan")]
)
def test_unusable_strokes_are_refused_and_nothing_is_written(scan, tmp_path, strokes, origin, cause):
    seeds = save(tmp_path / "strokes.nrrd", strokes, dataclasses.replace(GRID, origin=origin))
    assert command("grow", scan, "--seeds", seeds, "-o", tmp_path / "out").refused("strokes.nrrd", cause)
    assert not (tmp_path / "out").exists()


def test_snap_keeps_the_name_and_colour_of_a_single_segment(scan, tmp_path):
    painted = as_image(4 * (TRUTH - 1), GRID)
    for key, value in {"Name": "liver", "LabelValue": "4", "Layer": "0", "Color": "1 0 0.5"}.items():
        painted.SetMetaData(f"Segment0_{key}", value)
    succeed("snap", scan, "--region", save(tmp_path / "a.seg.nrrd", painted), "--distance", 1, "-o", tmp_path / "out")
    labels = sitk.ReadImage(tmp_path / "out/labels.seg.nrrd")
    assert [labels.GetMetaData(f"Segment0_{key}") for key in ("Name", "Color", "LabelValue")] == [
        "liver",
        "1 0 0.5",
        "1",
    ]
