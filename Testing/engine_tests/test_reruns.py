"""What a batch may replace, and what it never does, without --overwrite."""

import json
import os
import shutil

import pytest
from scan_files import ball, command, record_in, rows_in, save, succeed

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.cohort import worker
from HMRFLevelSetLogic.files.checksums import checksum
from HMRFLevelSetLogic.run import single

OTHER_SETTINGS = ("--denoising", 0)


@pytest.fixture(autouse=True)
def workers_in_this_process(monkeypatch):
    def call(self, function, *arguments):
        try:
            return function(*arguments)
        except InputError as error:
            raise worker.Failure(str(error)) from error

    monkeypatch.setattr(worker.Worker, "call", call)


def study(folder, seed=0):
    """Scans of one size and one date, as an archive leaves them."""
    for index, name in enumerate("ab"):
        os.utime(save(folder / f"{name}.nrrd", ball((12, 12, 12), 3 + index, seed + index)[0]), (1e9, 1e9))
    return folder


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def batch(tmp_path, out):
    scans = study(tmp_path / "study")

    def run(*options, source=scans, save="labels"):
        return command("batch", source, "-o", out, "--classes", 2, "--method", "hmrf", "--save", save, *options)

    assert run().status == 0
    return run


def test_one_more_output_joins_the_others(batch, out):
    labels = checksum(out / "a/labels.seg.nrrd")
    assert batch(save="fractions").status == 0
    assert record_in(out / "a")["checksums"]["labels.seg.nrrd"] == labels == checksum(out / "a/labels.seg.nrrd")
    assert {*record_in(out / "a")["files"], "run.json"} == set(os.listdir(out / "a")) > {"fraction_2.nrrd"}
    assert "To run: 0" in batch(save="labels,fractions").out


def test_other_settings_replace_only_what_they_make_again(batch, out):
    before = checksum(out)
    assert "replace labels.seg.nrrd, volumes.csv" in batch(*OTHER_SETTINGS, "--dry-run").out
    assert "would not make it again" in batch(*OTHER_SETTINGS, save="fractions").err
    assert "would not make it again" in batch(*OTHER_SETTINGS, "--zarr").err
    assert checksum(out) == before
    assert "2 done" in batch(*OTHER_SETTINGS).out
    assert record_in(out / "a")["settings"]["denoising"] == 0


def test_a_file_of_the_users_own_is_kept(batch, out):
    (out / "a/report.html").write_text("mine")
    assert batch(*OTHER_SETTINGS).status == 0
    assert "report.html" in batch(*OTHER_SETTINGS, save="labels,report").err
    assert (out / "a/report.html").read_text() == "mine"


@pytest.mark.parametrize("name", ["labels.seg.nrrd", "volumes.csv", "run.json"])
def test_an_edit_that_keeps_size_and_date_is_seen(batch, out, name):
    path, stamp = out / "a" / name, (out / "a" / name).stat().st_mtime_ns
    path.write_bytes(path.read_bytes().replace(b"class 2", b"tumours"))
    os.utime(path, ns=(stamp, stamp))
    (out / "a/.incomplete-0123abcd").mkdir()
    assert batch(*OTHER_SETTINGS).status == 1
    assert b"tumours" in path.read_bytes()
    assert batch(*OTHER_SETTINGS, "--overwrite").status == 0
    assert b"tumours" not in path.read_bytes()


def test_edited_zarr_labels_are_kept(batch, out):
    import zarr

    assert batch("--zarr").status == 0
    zarr.open_group(out / "a/labels.ome.zarr", mode="r+")["0"][0, 0, 0] = 2
    edited = checksum(out / "a/labels.ome.zarr")
    ran = batch("--zarr")
    assert (ran.status, "labels.ome.zarr was edited" in ran.err) == (0, True)
    assert "were edited" in batch("--zarr", save="labels,fractions").err
    assert batch(save="points").status == 0
    assert "were edited" in batch("--zarr", *OTHER_SETTINGS, save="labels,points").err
    assert checksum(out / "a/labels.ome.zarr") == edited


def test_an_edit_during_the_run_is_kept(batch, out, monkeypatch):
    write = single.write_outputs
    monkeypatch.setattr(single, "write_outputs", lambda *a: (out / "a/volumes.csv").write_text("mine") and write(*a))
    assert "were edited" in batch(*OTHER_SETTINGS, "--match", "a.*").err
    assert (out / "a/volumes.csv").read_text() == "mine"


def test_a_batch_does_not_replace_a_snapped_region(batch, out, tmp_path):
    region = save(tmp_path / "region.nrrd", ball((12, 12, 12), 3)[1] - 1)
    succeed("snap", tmp_path / "study/a.nrrd", "--region", region, "--distance", 1, "-o", out / "a", "--overwrite")
    assert "the results of snap" in batch().err


def test_a_truncated_output_is_neither_done_nor_replaced(batch, out):
    os.truncate(out / "a/labels.seg.nrrd", 100)
    assert "cannot be read" in batch().err
    assert (out / "a/labels.seg.nrrd").stat().st_size == 100


def test_another_study_replaces_nothing_and_a_moved_one_is_known(batch, out, tmp_path):
    before = checksum(out)
    (tmp_path / "study").rename(tmp_path / "archived")
    study(tmp_path / "study", seed=5)
    ran = batch()
    assert (ran.status, "another scan" in ran.err, checksum(out)) == (1, True, before)
    assert "2 unchanged" in batch(source=tmp_path / "archived").out


def test_a_subject_that_was_mixed_up_leaves_the_tables(batch, out, tmp_path):
    (table := tmp_path / "study/list.csv").write_text("id,scan\na,b.nrrd\nc,a.nrrd")
    assert batch(source=table).status == 1
    assert [(row["scan"], row["status"]) for row in rows_in(out / "status.csv")] == [
        ("a", "failed"),
        ("b", "done"),
        ("c", "done"),
    ]
    assert {row["scan"] for row in rows_in(out / "volumes.csv")} == {"b", "c"}


def test_a_narrower_run_keeps_the_other_rows_while_they_have_a_folder(batch, out):
    before = rows_in(out / "volumes.csv")
    assert batch("--match", "a.*", "--overwrite").status == 0
    assert rows_in(out / "volumes.csv") == before
    assert batch("--match", "a.*", *OTHER_SETTINGS).status == 0
    assert ["other settings" in row["warnings"] for row in rows_in(out / "status.csv")] == [False, True]
    shutil.rmtree(out / "b")
    assert batch("--match", "a.*").status == 0
    assert rows_in(out / "volumes.csv") == before[:2]


def test_an_edited_cohort_table_is_kept(batch, out):
    (out / "subjects.csv").write_text("scan,age\na,61")
    assert batch().refused("subjects.csv", "Rename")
    (out / "subjects.csv").rename(out / "mine.csv")
    assert "2 unchanged" in batch().out


def as_first_release(out):
    """Records as release 0.1.0 wrote them, without checksums."""
    (out / "subjects.csv").unlink()
    for path in (*out.glob("*/run.json"), out / "batch.json"):
        new = ("seal", "checksums", "scan_checksum", "outputs", "figures", "compartments")
        record = {key: value for key, value in json.loads(path.read_bytes()).items() if key not in new}
        path.write_text(json.dumps(record | {"program_version": "0.1.0", "fingerprint": "0" * 32}))


def test_results_of_the_first_release_are_made_again_and_kept_aside(batch, out):
    as_first_release(out)
    before, table = checksum(out / "a"), checksum(out / "volumes.csv")
    (out / "subjects.csv").write_text("mine")
    os.utime(out / "subjects.csv", (1e9, 1e9))
    assert batch().refused("subjects.csv")
    (out / "subjects.csv").unlink()
    assert "1 done" in batch("--match", "a.*", save="fractions").out
    assert (checksum(out / "a/earlier-results"), checksum(out / "earlier-results/volumes.csv")) == (before, table)
    assert len(rows_in(out / "volumes.csv")) == 4
    save(out / "b/labels.seg.nrrd", ball()[1])
    assert "were edited" in batch().err


def test_a_cohort_has_one_preset_which_later_scans_get_too(tmp_path, out, monkeypatch):
    scans, suggestions = study(tmp_path / "study"), iter(["industrial-ct", "general", "industrial-ct"])
    save(scans / "c.nrrd", ball((12, 12, 12), 4)[0])
    monkeypatch.setattr(single, "suggested_preset", lambda *_: next(suggestions))
    assert "industrial-ct: it suits 2 of 3" in succeed("batch", scans, "-o", out, "--save", "labels").out
    save(scans / "d.nrrd", ball((12, 12, 12), 5)[0])
    assert "1 done, 3 unchanged" in succeed("batch", scans, "-o", out, "--save", "labels").out
    assert {record_in(out / name)["preset"] for name in "abcd"} == {"industrial-ct"}
    suggestions = iter(["ct-body", "brain-t1", "ct-body", "brain-t2"])
    assert "general: the scans are of several" in succeed("batch", scans, "-o", tmp_path / "new", "--dry-run").out


def test_a_file_that_other_settings_do_not_make_again_is_kept_aside(batch, out):
    assert batch(save="labels,surfaces").status == batch("--stl", save="labels,surfaces").status == 0
    before = checksum(out / "a/surface_2.ply")
    assert batch("--stl", *OTHER_SETTINGS, save="labels,surfaces").status == 0
    assert sorted(os.listdir(out / "a/earlier-results")) == ["run.json", "surface_1.ply", "surface_2.ply"]
    assert checksum(out / "a/earlier-results/surface_2.ply") == before
    assert not (out / "a/surface_2.ply").exists()


def test_pore_labels_do_not_stay_beside_another_table_of_pores(batch, out):
    assert batch(save="pore-labels").status == batch(save="pores,points").status == 0
    assert (out / "a/pore_labels.nrrd").exists()
    assert batch("--pore-class", 2, save="pores").status == 0
    assert [each.parent.name for each in (out / "a").rglob("pore_labels.nrrd")] == ["earlier-results"]
    assert set(record_in(out / "a")["outputs"]) == {"labels", "points", "pores"}


def test_a_renamed_scan_is_not_counted_twice(batch, out, tmp_path):
    (tmp_path / "study/a.nrrd").rename(tmp_path / "study/z.nrrd")
    assert batch().status == 0
    assert [row["scan"] for row in rows_in(out / "subjects.csv")] == ["b", "z"]
