"""What a header states is applied: units, scales, calibrations and axes."""

import gzip
import locale
import struct
import sys
import zlib

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from scan_files import OBLIQUE, RAMP, as_image, ball, record_in, save, succeed

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.files import itk
from HMRFLevelSetLogic.files.formats import files_behind
from HMRFLevelSetLogic.files.placing import placed_like
from HMRFLevelSetLogic.files.read import load, open_volume, read_volume
from HMRFLevelSetLogic.voxels.grid import EVERYWHERE, Grid

RAS = np.diag([-1.0, -1, 1, 1])
STORED = RAMP.astype(np.uint16)
AXES = "space: LPS\nspace directions: "


def with_header(folder, ending, lines, packed=False, encoding="utf-8", voxels=RAMP):
    size, data = " ".join(map(str, voxels.shape[::-1])), voxels.astype("<i2").tobytes()
    if ending == "nrrd":
        header = f"NRRD0004\ntype: short\ndimension: 3\nsizes: {size}\nendian: little\n{lines}\n"
        header, data = (
            (header + "encoding: gzip\n\n", gzip.compress(data)) if packed else (header + "encoding: raw\n\n", data)
        )
    else:
        header = f"NDims = 3\nDimSize = {size}\nElementType = MET_SHORT\nCompressedData = {packed}\n{lines}\n"
        header, data = header + "ElementDataFile = LOCAL\n", zlib.compress(data) if packed else data
    (path := folder / f"a.{ending}").write_bytes(header.encode(encoding) + data)
    return path


def placed(path, scan):
    source = open_volume(path)
    return placed_like(load(source), source, open_volume(scan))[EVERYWHERE]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize(
    ("ending", "lines"),
    [
        ("mha", "ElementSpacing = 10 20 40\nDistanceUnits = um"),
        ("mha", "ElementSize = 0.001 0.002 0.004\nDistanceUnits = cm"),
        ("nrrd", 'spacings: 10 20 0.04\nunits: "µm" "microns" "mm"'),
        ("nrrd", AXES + '(10,0,0) (0,20,0) (0,0,40)\nspace units: "µm" "µm" "µm"'),
        ("nrrd", "axis mins: 0 0 0\naxis maxs: 0.07 0.12 0.2"),
    ],
)
def test_units_of_a_text_header(tmp_path, ending, lines, encoding):
    source = open_volume(with_header(tmp_path, ending, lines, encoding=encoding))
    assert source.has_spacing and source.grid.spacing == pytest.approx((0.04, 0.02, 0.01))


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("ending", "lines"),
    [
        ("mha", "ElementSpacing = 2 3 0"),
        ("nrrd", "spacings: 2 3 nan"),
        ("nrrd", "spacings: 2 3 0"),
        ("nrrd", 'spacings: 2 3 7\nunits: "mm" "mm" "pixel"'),
        ("nrrd", AXES + "(2,0,0) (0,3,0) (0,0,0)"),
        ("nrrd", AXES + "(2,0,0) (0,3,0) none"),
    ],
)
def test_a_broken_voxel_size_is_a_missing_one(tmp_path, ending, lines, packed):
    source = open_volume(with_header(tmp_path, ending, lines, packed))
    assert not source.has_spacing and source.grid == Grid(RAMP.shape, (2, 3, 2))
    np.testing.assert_array_equal(load(source), RAMP)


@pytest.mark.parametrize("name", ["a.mha", "a.nii"])
def test_spacing_rescues_a_broken_header(tmp_path, name):
    if name == "a.mha":
        with_header(tmp_path, "mha", "ElementSpacing = 1 1 0", voxels=ball()[0])
    else:
        header = bytearray(save(tmp_path / name, ball()[0]).read_bytes())
        struct.pack_into("<f", header, 88, np.nan)  # pixdim[3]
        struct.pack_into("<f", header, 320, 0)  # the sform's last scale
        (tmp_path / name).write_bytes(header)
    for folder, options, size in (("guessed", [], 1), ("given", ["--spacing", 3], 3)):
        succeed("segment", tmp_path / name, "-o", tmp_path / folder, "--classes", 2, "--save", "labels", *options)
        assert sitk.ReadImage(next((tmp_path / folder).glob("labels.*"))).GetSpacing() == (size,) * 3
        assert ("guessed-voxel-size" in str(record_in(tmp_path / folder)["warnings"])) == (not options)


@pytest.mark.parametrize("packed", [False, True])
def test_the_intensity_function_of_a_metaimage(tmp_path, packed):
    lines = "ElementToIntensityFunctionSlope = 0.5\nElementToIntensityFunctionOffset = -1000"
    np.testing.assert_array_equal(read_volume(with_header(tmp_path, "mha", lines, packed))[0], RAMP / 2 - 1000)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("name", ["a.img", "a.img.gz"])
def test_the_scale_and_unit_of_analyze(tmp_path, order, name):
    image = nibabel.Spm2AnalyzeImage(RAMP.T, np.diag([10, 20, 40, 1]), nibabel.Spm2AnalyzeHeader(endianness=order))
    image.header["scl_slope"], image.header["vox_units"] = 0.25, b"um"
    nibabel.save(image, tmp_path / name)
    voxels, grid = read_volume(tmp_path / name)
    np.testing.assert_allclose(voxels, nibabel.load(tmp_path / name).get_fdata().T)
    np.testing.assert_allclose(voxels, RAMP / 4)
    assert grid.spacing == pytest.approx((0.04, 0.02, 0.01))


@pytest.mark.parametrize(("header", "data"), [("a.hdr", "a.img"), ("a.mhd", "a.raw"), ("a.nhdr", "a.raw")])
def test_the_data_file_of_a_pair_leads_to_its_header(tmp_path, header, data):
    save(tmp_path / header, RAMP, OBLIQUE)
    np.testing.assert_allclose(read_volume(tmp_path / data)[1].index_to_lps, OBLIQUE.index_to_lps, atol=1e-5)
    assert {each.name for each in files_behind(tmp_path / data)} == {header, data}


def save_forms(path, voxels, codes, change):
    qform = RAS @ OBLIQUE.index_to_lps
    sform = qform @ {"moved": nibabel.affines.from_matvec(np.eye(3), (2, 0, 0)), "scaled": np.diag([1.2, 1, 1, 1])}.get(
        change, np.eye(4) + 0.1 * np.eye(4, k=1)
    )
    image = nibabel.Nifti1Image(voxels.T, None)
    image.set_qform(qform, 1)
    image.header["qform_code"] = codes[0]
    image.header.set_sform(sform, codes[1])
    nibabel.save(nibabel.Nifti1Image(voxels.T, None, image.header), path)
    return path


@pytest.mark.parametrize("change", ["moved", "scaled", "skewed"])
@pytest.mark.parametrize("codes", [(1, 0), (1, 1), (1, 2), (2, 1), (2, 4), (0, 2)])
def test_the_form_that_itk_takes_places_a_nifti_and_masks_from_any_program_fit(tmp_path, codes, change):
    scan, mask = save_forms(tmp_path / "a.nii", RAMP, codes, change), RAMP % 5
    nibabel.save(nibabel.Nifti1Image(mask.T, nibabel.load(scan).affine), tmp_path / "nibabel.nii")
    np.testing.assert_array_equal(placed(tmp_path / "nibabel.nii", scan), mask)
    flags = [flag.code for flag in open_volume(scan).warnings]
    assert flags == ["two-voxel-sizes"] * (change == "scaled" and codes[1] > 0)
    if (codes[0], change) != (0, "skewed"):  # ITK refuses that
        grid = Grid.of_image(sitk.ReadImage(scan))
        np.testing.assert_allclose(read_volume(scan)[1].index_to_lps, grid.index_to_lps, atol=1e-4)
        cropped = save(tmp_path / "itk.nrrd", as_image(mask, grid)[:, :, 1:])
        np.testing.assert_array_equal(placed(cropped, scan)[1:], mask[1:])


def test_a_mask_from_a_program_that_ignores_the_unit_fits(tmp_path):
    scan = with_header(tmp_path, "mha", "ElementSpacing = 10 20 40\nOffset = 5 6 7\nDistanceUnits = um")
    assert read_volume(scan)[1].origin == pytest.approx((0.005, 0.006, 0.007))
    cropped = save(tmp_path / "mask.nrrd", sitk.ReadImage(scan)[:, :, 1:])
    np.testing.assert_array_equal(placed(cropped, scan)[1:], RAMP[1:])


def test_on_windows_itk_opens_files_under_a_utf8_locale(tmp_path, monkeypatch):
    path, calls = save(tmp_path / "Übung 患者.nrrd", RAMP, compress=True), []
    monkeypatch.setattr(sitk.ImageFileReader, "Execute", lambda _: calls.append("read") or as_image(RAMP))
    monkeypatch.setattr(locale, "setlocale", lambda _, name="before": calls.append(name) or name)
    monkeypatch.setattr(sys, "platform", "win32")
    itk.read_pixels(path, "NrrdImageIO")
    monkeypatch.undo()
    assert calls == ["before", "en_US.UTF-8", "read", "before"]


@pytest.mark.parametrize("truncate", [False, True])
@pytest.mark.parametrize(
    ("notes", "expected"),
    [
        ({"cf": 0, "c0": -32768.0, "c1": 1.0}, RAMP - np.int16(32767) - np.int16(1)),
        ({"cf": 0, "c0": -10, "c1": 0.5, "zeroclip": True}, np.maximum(RAMP / 2 - 10, 0)),
        ({"cf": 1, "c0": 1, "c1": 2, "c2": 3}, 1 + 2.0 * RAMP + 3.0 * RAMP**2.0),
        ({"cf": 4, "c0": 2, "c1": 0.01}, 2 * np.exp(RAMP / 100)),
        ({"cf": 20}, STORED),
    ],
)
def test_the_calibration_of_imagej(tmp_path, notes, expected, truncate):
    notes = notes | {"axes": "ZYX", "unit": "mm", "yunit": "um", "zunit": "cm", "spacing": 2}
    tifffile.imwrite(tmp_path / "a.btf", STORED, imagej=True, truncate=truncate, resolution=(2, 0.01), metadata=notes)
    voxels, grid = read_volume(tmp_path / "a.btf")
    np.testing.assert_allclose(voxels, expected, rtol=1e-6)
    assert voxels.dtype == (np.float32 if expected.dtype.kind == "f" else expected.dtype)
    assert grid.spacing == pytest.approx((20, 0.1, 0.5))


@pytest.mark.parametrize("axes", ["CYX", "TYX"])
@pytest.mark.parametrize("kind", [{}, {"imagej": True}, {"ome": True}])
def test_channels_or_time_points_of_one_slice_are_not_slices(tmp_path, axes, kind):
    tifffile.imwrite(tmp_path / "a.tif", STORED, metadata={"axes": axes}, **kind)
    with pytest.raises(InputError, match="5 channels or time points"):
        read_volume(tmp_path / "a.tif")


def test_nor_are_samples_images_or_files_named_for_them(tmp_path):
    tifffile.imwrite(tmp_path / "samples.tif", STORED[:3], photometric="minisblack", planarconfig="separate")
    with tifffile.TiffWriter(tmp_path / "images.tif", ome=True) as tiff:
        for _ in range(2):
            tiff.write(STORED, metadata={"axes": "ZYX"})
    for index, plane in enumerate(STORED):
        save(tmp_path / "series" / f"cell_t{index}.tif", plane)
    for name, cause in (("samples.tif", "3 channels"), ("images.tif", "2 images"), ("series", "time points")):
        with pytest.raises(InputError, match=cause):
            read_volume(tmp_path / name)


def test_pages_that_were_appended_one_by_one_are_slices(tmp_path):
    for plane in STORED:
        tifffile.imwrite(tmp_path / "a.tif", plane, append=True)
    np.testing.assert_array_equal(read_volume(tmp_path / "a.tif")[0], RAMP)


def test_an_ome_tiff_in_several_files_is_read_from_its_folder_in_the_order_that_it_gives(tmp_path):
    parts = "".join(f'<TiffData FirstZ="{z}"><UUID FileName="p{4 - z}.ome.tif"/></TiffData>' for z in range(5))
    sizes = 'SizeX="7" SizeY="6" SizeZ="5" PhysicalSizeX="5" PhysicalSizeY="5" PhysicalSizeZ="9"'
    for z, plane in enumerate(STORED):
        tifffile.imwrite(file := tmp_path / f"p{4 - z}.ome.tif", plane, description="later", metadata=None)
        tifffile.tiffcomment(file, f'<?xml version="1.0"?><OME xmlns="x"><Pixels {sizes}>{parts}</Pixels></OME>')
    voxels, grid = read_volume(tmp_path)
    np.testing.assert_array_equal(voxels, RAMP)
    assert grid.spacing == pytest.approx((0.009, 0.005, 0.005))
    with pytest.raises(InputError, match="1 of the 5 slices.*folder"):
        read_volume(file)
    file.unlink()
    with pytest.raises(InputError, match="4 of the 5 slices"):
        read_volume(tmp_path)
