import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import tifffile
from scan_files import ball, command, record_in, rows_in, save, succeed, voxels_in

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.engine import footprint
from HMRFLevelSetLogic.files.ome_zarr import write_ome_zarr
from HMRFLevelSetLogic.files.read import read_volume
from HMRFLevelSetLogic.run import single
from HMRFLevelSetLogic.run.job import Inputs, Job
from HMRFLevelSetLogic.voxels import blocks, machine
from HMRFLevelSetLogic.voxels.grid import Grid

SCAN = ball((24, 26, 90), radius=10)[0]  # two blocks, which meet in the middle of the ball
SCAN[10:14, 11:15, 43:47] -= 1000  # a pore
OPTIONS = ("--classes", 2, "--spacing", 1, "--bias", "multiplicative")
STREAMED = ("--memory", "2GB")


@pytest.fixture(autouse=True)
def small_blocks_and_a_scan_over_the_budget(monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VOXELS", 30_000)
    monkeypatch.setattr(footprint, "memory_needed", lambda *_: 2 * 10**9)
    monkeypatch.setattr(machine, "available_memory", lambda: 10**10)


def test_a_streamed_run_writes_the_same_files(tmp_path):
    scan, mask = save(tmp_path / "scan.nrrd", SCAN), save(tmp_path / "mask.nii.gz", SCAN[:, :, :80] > 0)
    words = ("segment", scan, *OPTIONS, "--mask", mask, "--save", "all", "--save-class", 2)
    succeed(*words, "-o", tmp_path / "whole")
    succeed(*words, "-o", tmp_path / "streamed", *STREAMED)
    whole, streamed = record_in(tmp_path / "whole"), record_in(tmp_path / "streamed")
    assert (whole["streamed"], streamed["streamed"], streamed["porosity"]["pores"]) == (False, True, 1)
    assert {file.name for file in (tmp_path / "streamed").iterdir()} == {*whole["files"], "run.json"}
    for name in whole["files"].keys() - {"report.html"}:  # the report has the timings
        assert (tmp_path / "streamed" / name).read_bytes() == (tmp_path / "whole" / name).read_bytes(), name


def test_every_streamable_format_gives_the_same_labels(tmp_path):
    succeed("segment", save(tmp_path / "a.mhd", SCAN), "-o", tmp_path / "whole", *OPTIONS, "--save", "labels")
    expected = voxels_in(tmp_path / "whole" / "labels.seg.nrrd")
    tifffile.imwrite(tmp_path / "a.tif", SCAN, compression="lzw")
    write_ome_zarr(tmp_path / "a.zarr", SCAN, Grid(SCAN.shape), (), 1)
    for z, plane in enumerate(SCAN):
        save(tmp_path / "stack" / f"{z}.tif", plane)
    options = (*OPTIONS, *STREAMED, "--save", "labels", "--zarr", "--shape", "90,26,24", "--dtype", "uint16")
    for name in ("a.mhd", "a.raw", "a.tif", "a.zarr", "stack"):
        succeed("segment", tmp_path / name, "-o", tmp_path / "out", *options, "--overwrite")
        np.testing.assert_array_equal(read_volume(tmp_path / "out" / "labels.ome.zarr")[0], expected)
        assert rows_in(tmp_path / "out" / "volumes.csv") == rows_in(tmp_path / "whole" / "volumes.csv")


def test_a_format_that_cannot_be_streamed_names_one_that_can(tmp_path):
    header = "NRRD0004\ntype: float\ndimension: 3\nsizes: 640 640 640\nendian: little\nencoding: gzip\n\n"
    (tmp_path / "big.nrrd").write_text(header)
    ran = command("segment", tmp_path / "big.nrrd", "-o", tmp_path / "out", *STREAMED)
    assert ran.refused("big.nrrd", "cannot be streamed", "uncompressed NRRD")
    assert not (tmp_path / "out").exists()


def test_too_little_disk_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert command("segment", save(tmp_path / "a.nrrd", SCAN), "-o", tmp_path / "out", *STREAMED).refused("disk space")


def test_the_search_for_bone_gets_fewer_threads_within_a_budget(tmp_path):
    scan = SimpleNamespace(grid=Grid((600, 512, 512)))
    jobs = (Job(Inputs(tmp_path), tmp_path, preset) for preset in ("general", "ct-bone"))
    assert [single._threads_within(job, scan, 1.5e9, 8) for job in jobs] == [8, 5]


def test_amounts_of_memory():
    assert [machine.parse_bytes(each) for each in ("2GB", "1.5 gib", "800M")] == [2 * 10**9, 3 << 29, 8 * 10**8]
    with pytest.raises(InputError, match="2GB"):
        machine.parse_bytes("plenty")
