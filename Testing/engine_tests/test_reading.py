import gzip
import struct
import sys

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from PIL import Image
from scan_files import OBLIQUE, RAMP, as_image, ball, save

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.files.formats import ReadOptions
from HMRFLevelSetLogic.files.read import open_volume, read_volume

RAS = np.diag([-1.0, -1, 1, 1])
NOISY = ball()[0]


def assert_reads(path, expected=RAMP, grid=None, options=None):
    voxels, found = read_volume(path, options)
    np.testing.assert_array_equal(voxels, expected)
    source = open_volume(path, options)
    assert source.dtype == voxels.dtype
    if source.stored:
        np.testing.assert_array_equal(source.stored[:], expected)
    if grid:
        np.testing.assert_allclose(found.index_to_lps, grid.index_to_lps, atol=1e-5)
    return source


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("ending", [".nrrd", ".nhdr", ".mha", ".mhd", ".nii", ".nii.gz", ".hdr"])
def test_voxels_and_geometry_are_read(tmp_path, ending, compress):
    path = save(tmp_path / "Übung 1, 患者" / f"scan{ending}", RAMP, OBLIQUE, compress)
    source = assert_reads(path, grid=OBLIQUE)
    assert source.has_spacing
    assert bool(source.stored) == (not compress and ending in (".nrrd", ".nhdr", ".mha", ".mhd"))


@pytest.mark.parametrize("ending", [".nrrd", ".mha", ".nii", ".nii.gz"])
def test_endings_may_be_capitals(tmp_path, ending):
    assert_reads(save(tmp_path / f"a{ending}", RAMP).rename(tmp_path / f"SCAN{ending.upper()}"))


@pytest.mark.parametrize("ending", [".nrrd", ".mha", ".nii.gz"])
def test_a_spare_axis_is_dropped_and_a_time_series_refused(tmp_path, ending):
    assert_reads(save(tmp_path / f"one{ending}", sitk.JoinSeries([as_image(RAMP, OBLIQUE)])), grid=OBLIQUE)
    assert_reads(save(tmp_path / f"flat{ending}", RAMP[0]), RAMP[:1])
    for series in (sitk.JoinSeries, sitk.Compose):
        with pytest.raises(InputError, match="fourth dimension with 2"):
            read_volume(save(tmp_path / f"two{ending}", series([as_image(RAMP)] * 2)))


@pytest.mark.parametrize("kept", [0, 0.01, 0.5, 0.99])
@pytest.mark.parametrize(
    "name", ["a.nii", "a.nii.gz", "a.nrrd", "packed.nrrd", "a.mha", "packed.mha", "a.tif", "a.png", "a.jpg"]
)
def test_a_truncated_file_is_refused_by_name(tmp_path, name, kept):
    picture = NOISY.reshape(-1, 96).astype(np.uint8)
    path = save(tmp_path / name, picture if name.endswith("g") else NOISY, compress="packed" in name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=name):
        read_volume(path)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nrrd", "a.mha"])
def test_a_changed_byte_in_compressed_voxels_is_noticed(tmp_path, name):
    noise = np.random.default_rng(0).integers(0, 256, (40, 40, 40), np.uint8)
    data = bytearray(save(tmp_path / name, noise, compress=True).read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InputError, match="damaged"):
        read_volume(tmp_path / name)


def test_a_header_that_declares_too_much_is_refused_before_allocating(tmp_path):
    header = bytearray(save(tmp_path / "a.nii", RAMP).read_bytes())
    struct.pack_into("<3h", header, 42, 30000, 30000, 30000)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header))
    text = "NRRD0004\ntype: short\ndimension: 3\nsizes: 30000 30000 30000\nendian: little\nencoding: {}\n\nxx"
    for encoding in ("gzip", "raw"):
        (tmp_path / f"{encoding}.nrrd").write_text(text.format(encoding))
    for name in ("a.nii.gz", "gzip.nrrd", "raw.nrrd"):
        with pytest.raises(InputError, match=f"{name}.*declares"):
            read_volume(tmp_path / name)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("form", ["qform", "sform", "skewed sform"])
@pytest.mark.parametrize("handedness", [1, -1])
def test_nifti_agrees_with_nibabel(tmp_path, kind, form, handedness):
    affine = RAS @ OBLIQUE.index_to_lps @ np.diag([handedness, 1, 1, 1])
    affine[0, 2] += 0.2 * ("skewed" in form)
    values = np.where(RAMP == 5, np.nan, RAMP).astype(">f4")
    image = kind(values.T, affine, kind.header_class(endianness=">"))
    image.set_qform(affine, int(form == "qform"))
    image.set_sform(affine, int(form != "qform"))
    nibabel.save(image, tmp_path / "a.nii.gz")
    voxels, grid = read_volume(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(voxels, values)
    np.testing.assert_allclose(RAS @ grid.index_to_lps, affine, atol=1e-5)


def test_nifti_scaling_and_units(tmp_path):
    image = nibabel.Nifti1Image(RAMP.T, np.diag([20, 20, 40, 1]))
    image.header.set_slope_inter(0.5, -1024)
    image.header.set_xyzt_units("micron")
    nibabel.save(image, tmp_path / "a.nii")
    assert assert_reads(tmp_path / "a.nii", RAMP * 0.5 - 1024).grid.spacing == pytest.approx((0.04, 0.02, 0.02))


def test_detached_big_endian_voxels_after_a_preamble(tmp_path):
    (tmp_path / "my data.bin").write_bytes(b"junk" + RAMP.astype(">i2").tobytes())
    (tmp_path / "a.nhdr").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 7 6 5\nendian: big\nencoding: raw\nbyte skip: -1\n"
        'spacings: 20 20 40\nunits: "um" "um" "um"\ndata file: my data.bin\n'
    )
    (tmp_path / "a.mhd").write_text(
        "ObjectType = Image\r\nNDims = 3\r\nDimSize = 7 6 5\r\nElementType = MET_SHORT\r\nHeaderSize = 4\r\n"
        "ElementByteOrderMSB = True\r\nElementDataFile = my data.bin\r\n"
    )
    assert assert_reads(tmp_path / "a.nhdr").grid.spacing == pytest.approx((0.04, 0.02, 0.02))
    assert not assert_reads(tmp_path / "a.mhd").has_spacing
    raw = ReadOptions(shape=(7, 6, 5), dtype="int16", big_endian=True, header_bytes=4)
    assert not assert_reads(tmp_path / "my data.bin", options=raw).has_spacing


def test_raw_needs_a_shape_that_fits(tmp_path):
    RAMP.tofile(tmp_path / "a.raw")
    with pytest.raises(InputError, match="--shape"):
        read_volume(tmp_path / "a.raw")
    with pytest.raises(InputError, match="420 bytes.*need 210"):
        read_volume(tmp_path / "a.raw", ReadOptions(shape=(7, 6, 5), dtype="uint8"))


@pytest.mark.parametrize("ending", [".tif", ".png"])
def test_a_stack_is_ordered_by_number_and_ignores_clutter(tmp_path, ending):
    for number, plane in enumerate(NOISY, 1):
        save(tmp_path / f"scan2_slice{number}{ending}", plane)
    save(tmp_path / "overview.png", NOISY[0, :5])
    (tmp_path / "Thumbs.db").write_bytes(bytes(64))
    (tmp_path / f"._scan2_slice1{ending}").write_bytes(bytes(64))
    assert not assert_reads(tmp_path, NOISY).has_spacing
    save(tmp_path / f"scan2_slice7{ending}", NOISY[0, :5])
    with pytest.raises(InputError, match="slice7.* differs in size"):
        read_volume(tmp_path)
    (tmp_path / f"scan2_slice7{ending}").unlink()
    with pytest.raises(InputError, match="lacks slices between scan2_slice6"):
        read_volume(tmp_path)


def test_stacks_in_one_folder_are_not_mixed(tmp_path):
    for number, plane in enumerate(RAMP):
        save(tmp_path / "named" / f"projection{number}.tif", plane + 1)
        save(tmp_path / "named" / f"rec{number}.tif", plane)
        for channel in (0, 1):
            save(tmp_path / "numbered" / f"z{number}_{channel}.tif", plane)
    with pytest.raises(InputError, match="--series"):
        read_volume(tmp_path / "named")
    assert_reads(tmp_path / "named", options=ReadOptions(series="rec"))
    with pytest.raises(InputError, match="two axes"):
        read_volume(tmp_path / "numbered")


@pytest.mark.parametrize(
    ("options", "spacing"),
    [
        ({"compression": "lzw", "resolution": (72, 72)}, None),
        ({"bigtiff": True, "byteorder": ">", "tile": (16, 16)}, None),
        (
            {"imagej": True, "resolution": (0.05, 0.1), "metadata": {"axes": "ZYX", "unit": "um", "spacing": 40}},
            (0.04, 0.01, 0.02),
        ),
        ({"imagej": True, "truncate": True, "metadata": {"axes": "ZYX"}}, None),
        ({"truncate": True}, None),
        ({"ome": True, "metadata": {"axes": "ZYX"} | {f"PhysicalSize{axis}": 5 for axis in "XYZ"}}, (0.005,) * 3),
    ],
)
def test_multi_page_tiff(tmp_path, options, spacing):
    tifffile.imwrite(tmp_path / "a.tif", NOISY, **options)
    source = assert_reads(tmp_path / "a.tif", NOISY)
    assert source.has_spacing == bool(spacing)
    assert source.grid.spacing == pytest.approx(spacing or (1, 1, 1))


@pytest.mark.parametrize("options", [{}, {"imagej": True}, {"ome": True}])
def test_a_tiff_hyperstack_is_refused(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", np.stack([NOISY] * 2, axis=1), **options)
    with pytest.raises(InputError, match="fourth dimension"):
        read_volume(tmp_path / "a.tif")


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "LA", "P"])
@pytest.mark.parametrize("ending", [".png", ".tif"])
def test_a_grey_picture_reads_the_same_in_any_mode(tmp_path, mode, ending):
    grey = RAMP.reshape(14, 15).astype(np.uint8)
    Image.fromarray(grey).convert(mode).save(tmp_path / f"a{ending}")
    assert_reads(tmp_path / f"a{ending}", grey[None])


@pytest.mark.parametrize("version", [2, 3])
def test_ome_zarr_of_another_program(tmp_path, version):
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=version)
    group.create_array("fine", data=RAMP[None, None], chunks=(1, 1, 2, 4, 4))
    axes = [{"name": "t"}, {"name": "c"}, *({"name": name, "unit": "micrometer"} for name in "zyx")]
    steps = [{"type": "scale", "scale": [1, 1, 40, 20, 10]}, {"type": "translation", "translation": [0, 0, 3, 2, 1]}]
    attributes = {"multiscales": [{"axes": axes, "datasets": [{"path": "fine", "coordinateTransformations": steps}]}]}
    group.attrs.update(attributes if version == 2 else {"ome": attributes})
    grid = assert_reads(tmp_path / "a.zarr").grid
    assert (*grid.spacing, *grid.origin) == pytest.approx((0.04, 0.02, 0.01, 0.001, 0.002, 0.003))


def test_a_format_whose_library_is_missing_is_refused_clearly(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tifffile", None)
    with pytest.raises(InputError, match="a.tif needs the Python package tifffile"):
        read_volume(save(tmp_path / "a.tif", NOISY))


def test_what_is_no_scan_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for path, cause in ((tmp_path / "notes.txt", "no format"), (tmp_path, "no DICOM"), (tmp_path / "x.nii", "x.nii")):
        with pytest.raises(InputError, match=cause):
            read_volume(path)


def test_a_given_spacing_replaces_the_files(tmp_path):
    path = save(tmp_path / "scan.nrrd", RAMP)
    assert read_volume(path, ReadOptions(spacing=(0.5, 0.25, 2)))[1].spacing == (2, 0.25, 0.5)
