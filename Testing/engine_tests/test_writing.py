import dataclasses
import gzip
import pickle
from types import SimpleNamespace

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import basic_indices
from scan_files import OBLIQUE, RAMP, rows_in

from HMRFLevelSetLogic import InputError, Settings, phantoms, segment
from HMRFLevelSetLogic.files import ome_zarr, raw
from HMRFLevelSetLogic.files.raw import FileVoxels
from HMRFLevelSetLogic.files.read import read_volume
from HMRFLevelSetLogic.files.results import rounded_bias, rounded_corrected, write_labels
from HMRFLevelSetLogic.files.tables import write_table
from HMRFLevelSetLogic.files.write import write_volume
from HMRFLevelSetLogic.run.products import compartment_rows
from HMRFLevelSetLogic.voxels import slabs
from HMRFLevelSetLogic.voxels.grid import EVERYWHERE, Grid


@pytest.mark.parametrize("slab", [16, 100])
@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4"])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nii.gz"])
def test_simpleitk_reads_what_is_written_in_slabs(tmp_path, monkeypatch, name, dtype, compress, slab):
    monkeypatch.setattr(slabs, "SLAB_VOXELS", slab)
    write_volume(tmp_path / name, RAMP.astype(dtype), OBLIQUE, compress=compress, threads=2)
    image = sitk.ReadImage(tmp_path / name)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), RAMP)
    np.testing.assert_allclose(Grid.of_image(image).index_to_lps, OBLIQUE.index_to_lps, atol=1e-5)
    if name.endswith(".gz"):  # gzip verifies the checksum
        assert len(gzip.decompress((tmp_path / name).read_bytes())) == 352 + RAMP.size * np.dtype(dtype).itemsize


@pytest.mark.parametrize("signs", [(1, 1, 1), (-1, -1, 1), (1, -1, -1), (-1, 1, 1), (-1, -1, -1)])
@pytest.mark.parametrize("axes", [np.eye(3), np.eye(3)[[2, 0, 1]], np.reshape(OBLIQUE.direction, (3, 3))])
def test_both_nifti_forms_give_the_grid(tmp_path, axes, signs):
    grid = dataclasses.replace(OBLIQUE, direction=tuple((axes * signs).ravel()))
    write_volume(tmp_path / "a.nii.gz", RAMP, grid)
    header = nibabel.load(tmp_path / "a.nii.gz").header
    for form in (header.get_qform(), header.get_sform()):
        np.testing.assert_allclose(np.diag([-1, -1, 1, 1]) @ form, grid.index_to_lps, atol=1e-3)


def test_ome_zarr_has_a_pyramid_and_flags_an_oblique_grid_that_only_we_can_read(tmp_path, monkeypatch):
    monkeypatch.setattr(ome_zarr, "_CHUNK", 2)
    (flag,) = ome_zarr.write_ome_zarr(tmp_path / "a.ome.zarr", RAMP, OBLIQUE, (), threads=2)
    assert flag.code == "oblique-zarr"
    voxels, grid = read_volume(tmp_path / "a.ome.zarr")
    np.testing.assert_array_equal(voxels, RAMP)
    np.testing.assert_allclose(grid.index_to_lps, OBLIQUE.index_to_lps)
    group = zarr.open_group(tmp_path / "a.ome.zarr", mode="r")
    np.testing.assert_array_equal(group["1"][:], RAMP[::2, ::2, ::2])
    assert group.attrs["multiscales"][0]["datasets"][1]["coordinateTransformations"][0]["scale"] == [3, 1.4, 1]


@pytest.mark.parametrize("signs", [(-1, -1, 1), (1, 1, -1)])
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (0, 2, 1)])
def test_scale_and_translation_put_each_voxel_of_ome_zarr_in_its_place(tmp_path, monkeypatch, order, signs):
    monkeypatch.setattr(ome_zarr, "_CHUNK", 4)
    grid = dataclasses.replace(OBLIQUE, direction=tuple((np.eye(3)[list(order)] * signs).ravel()))
    assert not ome_zarr.write_ome_zarr(tmp_path / "a.ome.zarr", RAMP, grid, (), threads=1)
    group = zarr.open_group(tmp_path / "a.ome.zarr", mode="r")
    scale, shift = group.attrs["multiscales"][0]["datasets"][0]["coordinateTransformations"]
    assert min(scale["scale"]) > 0
    found = np.transpose(np.unravel_index(group["0"][:].argsort(axis=None), group["0"].shape))
    expected = np.argwhere(RAMP >= 0)[:, ::-1] @ grid.index_to_lps[:3, :3].T + grid.origin
    np.testing.assert_allclose((found * scale["scale"] + shift["translation"])[:, ::-1], expected)


@pytest.fixture(scope="module")
def shaded():
    scan = phantoms.scanned((40,) * 3, [phantoms.ball((19, 20, 20), 13)], (50, 200), noise=0.05, shading=0.2).scan
    return segment(
        scan, dataclasses.replace(OBLIQUE, shape=scan.shape), settings=Settings(classes=2, bias="multiplicative")
    )


@pytest.mark.parametrize("name", ["a.seg.nrrd", "a.nrrd", "a.nii", "A.NII.GZ"])
def test_labels_are_written_in_their_place(tmp_path, shaded, name):
    write_labels(str(tmp_path / name), shaded)
    assert [file.name for file in tmp_path.iterdir()] == [name]
    labels, grid = read_volume(str(tmp_path / name))
    np.testing.assert_array_equal(labels, shaded.labels)
    np.testing.assert_allclose(grid.index_to_lps, shaded.grid.index_to_lps, atol=1e-5)
    image = sitk.ReadImage((tmp_path / name).rename(tmp_path / name.lower()))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), shaded.labels)
    assert "nii" in name.lower() or image.GetMetaData("Segment1_Name") == shaded.classes[1].name


def test_labels_are_written_whole_or_not_at_all(tmp_path, shaded, monkeypatch):
    (tmp_path / "a.nrrd").write_text("earlier")
    with pytest.raises(InputError, match="a.png.*nrrd"):
        write_labels(tmp_path / "a.png", shaded)
    monkeypatch.setattr(type(shaded), "labels_in", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_labels(tmp_path / "a.nrrd", shaded)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_the_saved_field_and_corrected_scan_are_small_and_multiply_to_the_input(shaded):
    bias, corrected = rounded_bias(shaded)[EVERYWHERE], rounded_corrected(shaded)[EVERYWHERE]
    np.testing.assert_allclose(bias, shaded.bias, rtol=1e-3)
    np.testing.assert_allclose(bias * corrected, shaded.scan_in(EVERYWHERE), rtol=5e-4)
    assert len(gzip.compress(bias, 1)) + len(gzip.compress(corrected, 1)) < 0.45 * 2 * bias.nbytes


@pytest.mark.parametrize("noise", [0, 1e-3, 0.05])
def test_rounding_stays_far_below_the_noise(shaded, noise):
    quiet = dataclasses.replace(shaded, noise=noise)
    assert np.abs(rounded_corrected(quiet)[EVERYWHERE] - shaded.corrected).max() <= noise / 8


def test_file_voxels_behave_like_an_array(tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "_WINDOW_BYTES", 200)
    voxels = pickle.loads(pickle.dumps(FileVoxels.create(tmp_path / "a", RAMP.shape, ">i2")))

    @settings(max_examples=80, derandomize=True, deadline=None, database=None)
    @given(basic_indices(RAMP.shape, allow_ellipsis=False).filter(lambda index: index != ()), st.integers(-9, 9))
    def check(region, value):
        expected = RAMP.copy()
        voxels[:] = RAMP
        np.testing.assert_array_equal(voxels[region], RAMP[region], strict=True)
        voxels[region] = expected[region] = value * RAMP[region]
        np.testing.assert_array_equal(np.fromfile(voxels.path, ">i2"), expected.ravel())

    check()


def test_text_in_a_table_is_never_a_formula(tmp_path):
    write_table(tmp_path / "a.csv", ["name", "mean"], [["=1+1", -2.5], ['a,"b"\nÜ', float("nan")]])
    assert rows_in(tmp_path / "a.csv") == [{"name": "'=1+1", "mean": "-2.5"}, {"name": 'a,"b"\nÜ', "mean": ""}]


def test_an_empty_compartment_has_no_mean():
    result = SimpleNamespace(compartments=[("left lung", 0.0, 0.0), ("visceral fat", 2000.0, -80.0)])
    assert [row["mean"] for row in compartment_rows(result)] == [None, -80]
