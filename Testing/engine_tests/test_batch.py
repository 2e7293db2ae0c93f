import os
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from scan_files import RAMP, ball, command, record_in, rows_in, save, save_dicom, succeed, wait_for

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.cohort import scheduling
from HMRFLevelSetLogic.cohort.discovery import find_cohort
from HMRFLevelSetLogic.cohort.listing import read_cohort
from HMRFLevelSetLogic.cohort.outcomes import Outcome
from HMRFLevelSetLogic.cohort.scheduling import _MemoryPool, allocate_workers
from HMRFLevelSetLogic.cohort.summary import outliers, write_summaries
from HMRFLevelSetLogic.run.job import Inputs, Job

QUICK = ("--classes", "2", "--save", "labels")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def found_in(root, *patterns, preset="general", **inputs):
    return find_cohort(Job(Inputs(root, **inputs), root / "out", preset), patterns).scans


def scans_in(folder, count):
    for index in range(count):
        save(folder / f"s{index}" / "t1.nrrd", ball(seed=index)[0])
    return folder


def test_a_tree_is_mirrored_without_collisions(tmp_path):
    touch(tmp_path, "a/t1.nii.gz", "a/t1_mask.nii.gz", "a/screenshot.png", "b/t1.nii.gz", "b/T1.nrrd", "out/x.nii")
    touch(tmp_path, "b/._t1.nii.gz", "b/drawn.seg.nrrd", "notes.txt", "big.ome.zarr/.zattrs", "big.ome.zarr/0/x.nii")
    save(tmp_path / "c" / "part.mhd", RAMP)
    save_dicom(tmp_path / "c" / "ct", RAMP, [(0, 0, z) for z in range(5)])
    for z, plane in enumerate(RAMP):
        save(tmp_path / "stack" / f"{z}.tif", plane)
        save(tmp_path / "volumes" / f"{z % 3}.tif", RAMP)
    expected = {"a/t1", "b/t1.nii.gz", "b/T1.nrrd", "big", "c/part", "c/ct", "stack", *(f"volumes/{n}" for n in "012")}
    assert set(found_in(tmp_path)) == expected
    assert set(found_in(tmp_path, "t1.nii.gz")) == {"a/t1", "b/t1"}


def test_each_series_of_a_cd_is_a_scan_and_nothing_else_is(tmp_path):
    slices = [(0, 0, z) for z in range(5)]
    for folder, prefix, number in (
        ("cd/P/1", "", 1),
        ("cd/P/mixed", "a", 2),
        ("cd/P/mixed", "b", 3),
        ("cd/Q/4", "", 4),
    ):
        save_dicom(tmp_path / folder, RAMP, slices, prefix, SeriesNumber=number)
    save_dicom(tmp_path / "cd/P/scout", RAMP[:1], slices[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    touch(tmp_path, "cd/DICOMDIR", "cd/logo.png", *(f"cd/viewer/icon{n}.png" for n in range(3)), "cd/Q/run.json")
    found = {name: (each.scan.name, each.reading.series) for name, each in found_in(tmp_path).items()}
    assert found == {
        "cd/P/1": ("1", None),
        "cd/P/mixed/series-2": ("mixed", "2"),
        "cd/P/mixed/series-3": ("mixed", "3"),
        "cd/Q/4": ("4", None),
    }
    assert len(found_in(tmp_path, "mixed")) == 2


def test_bids_gives_the_anatomical_scans_of_the_preset(tmp_path):
    names = ["sub-01/anat/sub-01_T1w", "sub-02/ses-a/anat/sub-02_ses-a_T1w", "sub-01/anat/sub-01_T2w"]
    others = ["sub-01/func/sub-01_bold", "derivatives/x/sub-01/anat/sub-01_T1w"]
    touch(tmp_path, "dataset_description.json", *(f"{name}.nii.gz" for name in names + others))
    assert set(found_in(tmp_path)) == set(names)
    assert list(found_in(tmp_path, preset="brain-t1")) == names[:2]


def test_bids_pairs_the_contrasts_of_each_visit_and_run(tmp_path):
    visits = {
        "sub-01/anat/sub-01": ["T1w", "T2w", "FLAIR", "part-phase_T1w", "T2starw"],
        "sub-02/ses-a/anat/sub-02_ses-a": ["run-1_T1w", "run-2_T1w", "run-01_T2w", "acq-x_run-02_T2w", "FLAIR"],
        "sub-02/ses-b/anat/sub-02_ses-b": ["T1w"],
        "sub-03/anat/sub-03": ["FLAIR", "T2w"],
    }
    touch(tmp_path, "dataset_description.json", "sub-01/fmap/sub-01_magnitude.nii")
    touch(tmp_path, *(f"{visit}_{name}.nii" for visit, names in visits.items() for name in names))

    def paired(*patterns):
        scans = found_in(tmp_path, *patterns, preset="brain").values()
        return [" ".join(path.stem for path in each.paths) for each in scans]

    assert paired() == [
        "sub-01_T1w sub-01_T2w sub-01_FLAIR",
        "sub-02_ses-a_run-1_T1w sub-02_ses-a_run-01_T2w sub-02_ses-a_FLAIR",
        "sub-02_ses-a_run-2_T1w sub-02_ses-a_acq-x_run-02_T2w sub-02_ses-a_FLAIR",
        "sub-02_ses-b_T1w",
        "sub-03_T2w sub-03_FLAIR",
    ]
    assert paired("sub-01*") == paired()[:1]
    assert paired("sub-01_FLAIR.*") == ["sub-01_FLAIR"]


def test_each_subject_has_one_row_with_all_its_figures(tmp_path):
    grey = {"name": "grey matter", "volume_ml": 600.0, "intracranial_percent": 40.0}
    record = {"classes": [grey], "figures": ["intracranial_volume_ml"], "intracranial_volume_ml": 1500.0}
    with_lesion = record | {"classes": [grey, {"name": "lesion", "volume_ml": 3.0}]}
    outcomes = {
        "sub-01/anat/sub-01_T1w": Outcome("failed", error="cut short"),
        "sub-02/ses-a/anat/sub-02_ses-a_run-2_T1w": Outcome("done", record),
        "sub-03/anat/sub-03_T1w": Outcome("unchanged", with_lesion),
    }
    write_summaries(tmp_path, outcomes)
    keys = "participant_id session_id run status intracranial_volume_ml grey_matter_intracranial_percent"
    assert [
        [row[key] for key in (*keys.split(), "lesion_volume_ml")] for row in rows_in(tmp_path / "subjects.csv")
    ] == [
        ["sub-01", "", "", "failed", "", "", ""],
        ["sub-02", "ses-a", "run-2", "done", "1500", "40", ""],
        ["sub-03", "", "", "done", "1500", "40", "3"],
    ]
    assert [row["intracranial_percent"] for row in rows_in(tmp_path / "volumes.csv")] == ["40", "40", ""]


def test_a_scan_with_results_beside_it_is_found_and_they_are_not(tmp_path):
    touch(tmp_path, "a/t1.nii", "a/corrected.nii.gz", "a/bias.ome.zarr/.zattrs", "b/t1.nii", "b/x/fraction_1.nrrd")
    for name in ("a/run.json", "b/batch.json", "b/x/run.json"):
        (tmp_path / name).write_text('{"program_version": "0.1.0"}')
    assert set(found_in(tmp_path)) == {"a/t1", "b/t1"}


def test_a_narrower_match_changes_no_name(tmp_path):
    touch(tmp_path, "t1.nii", "t1.nrrd", "out/t1.nii/run.json")
    assert list(found_in(tmp_path, "*.nii")) == ["t1.nii"]
    (tmp_path / "list.csv").write_text("id,scan\nx,a.nii\nx,b.nii")
    assert list(read_cohort(tmp_path / "list.csv", Inputs(tmp_path), ["b.*"]).scans) == ["x/b"]


def test_a_mask_pattern_pairs_each_scan_with_its_own(tmp_path):
    touch(tmp_path, "a/t1.nii.gz", "a/t1_brain.nrrd")
    scans = found_in(tmp_path, mask=Path("{folder}/{name}_brain.nrrd"))
    assert {name: each.mask for name, each in scans.items()} == {"a/t1": tmp_path / "a" / "t1_brain.nrrd"}


@pytest.mark.parametrize(
    "text",
    [
        "scan,mask\na/t1.nii,a/m.nii\nÜ/t1.nii,\n",
        "\ufeffMask File;Scan Path;Age\r\na\\m.nii;a\\t1.nii;61,5\r\n;;\r\n;Ü\\t1.nii;70\r\n",
        'sep=\t\nScans\n\n Image \t"Brain mask"\n"a/t1.nii"\t a/m.nii \nÜ/t1.nii\n',
        "My study,,\n,,\n,scan,mask\n,a/t1.nii,a/m.nii\n,Ü/t1.nii,\n",
        '"","scan","mask"\n"1","a/t1.nii","a/m.nii"\n"2","Ü/t1.nii",NA\n',
        "a/t1.nii,a/m.nii\rÜ/t1.nii\r",
    ],
)
def test_tables_are_read_as_spreadsheets_save_them(tmp_path, text):
    touch(tmp_path, "a/t1.nii")
    (tmp_path / "list.csv").write_bytes(text.encode())
    assert read_cohort(tmp_path / "list.csv", Inputs(tmp_path), ()).scans == {
        "a/t1": Inputs(tmp_path / "a/t1.nii", tmp_path / "a/m.nii"),
        "Ü/t1": Inputs(tmp_path / "Ü/t1.nii"),
    }


def test_a_series_number_may_have_a_decimal_point(tmp_path):
    (tmp_path / "list.csv").write_text("scan,series\na,12.0\nb,\nc,Body 3.0")
    scans = read_cohort(tmp_path / "list.csv", Inputs(tmp_path), ()).scans.values()
    assert [each.reading.series for each in scans] == ["12", None, "Body 3.0"]


def test_rows_never_share_a_folder_or_leave_the_output(tmp_path):
    rows = ["id,scan", "007,a.nii", "x,b.nii", "x,c.nii", ",d.nii", ",d.nii", ",../far/1/t1.nii", ",../far/2/t1.nii"]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    names = list(read_cohort(tmp_path / "list.csv", Inputs(tmp_path), ()).scans)
    assert names == ["007", "x/b", "x/c", "d.nii", "d.nii-2", "1/t1", "2/t1"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"age,sex\n1,f", "no column called scan"),
        (b"scan,mask\n", "lists no scan"),
        (b"scan,mask\n,m.nii", "line 2: the scan is missing"),
        (b"scan,mask\na,1.nii,m.nii", "line 2: more cells"),
        (b"t1,t2\na.nii,b.nii", "more than one column"),
        (b"scan,lesion mask\na.nii,m.nii", "Call it mask"),
        (b"id,scan\n../up,a.nii", "line 2: the id"),
        ("scan\nÜ.nii".encode("cp1252"), "line 2.*UTF-8"),
        ("scan\na.nii".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_table_is_refused(tmp_path, data, cause):
    (tmp_path / "list.csv").write_bytes(data)
    with pytest.raises(InputError, match=cause):
        read_cohort(tmp_path / "list.csv", Inputs(tmp_path), ())


def test_workers_are_sized_to_cores_and_memory(monkeypatch):
    monkeypatch.setattr(scheduling, "shared_memory", lambda: 32 * 10**9)
    assert allocate_workers(100, None, 128, 64 * 10**9)[:2] == (64, 2)
    assert allocate_workers(100, None, 8, 64 * 10**9)[:2] == (8, 1)
    assert allocate_workers(2, None, 8, 64 * 10**9)[:2] == (2, 4)
    assert allocate_workers(100, None, 8, 10**9)[:2] == (2, 4)


def test_a_scan_waits_until_its_memory_is_free():
    pool, started = _MemoryPool(10), threading.Event()

    def larger_than_the_pool():
        with pool.share(50):
            started.set()

    with pool.share(4), pool.share(6):
        threading.Thread(target=larger_than_the_pool).start()
        assert not started.wait(0.05)
    assert started.wait(10)


def test_failures_are_recorded_and_a_rerun_redoes_only_what_changed(tmp_path):
    scans, out = scans_in(tmp_path / "scans", 3), tmp_path / "scans" / "out"
    (scans / "broken.nii.gz").write_bytes(b"no scan")
    words = ("batch", scans, "-o", out, *QUICK)
    assert "s2/t1" in succeed(*words, "--dry-run").out
    assert not out.exists()

    ran = command(*words)
    assert (ran.status, "broken.nii.gz" in ran.err) == (1, True)
    assert [row["status"] for row in rows_in(out / "status.csv")] == ["failed", "done", "done", "done"]
    assert rows_in(out / "volumes.csv")[2:4] == [{"scan": "s1/t1"} | row for row in rows_in(out / "s1/t1/volumes.csv")]

    (scans / "broken.nii.gz").unlink()
    (out / "s1" / "t1" / "labels.seg.nrrd").write_bytes(b"")
    os.utime(scans / "s0" / "t1.nrrd", (1e9, 1e9))
    (out / "s2" / "t1" / "labels.seg.nrrd").unlink()
    untouched = record_in(out / "s0" / "t1")
    assert "2 done, 1 unchanged" in succeed(*words).out
    assert record_in(out / "s0" / "t1") == untouched
    assert len(rows_in(out / "volumes.csv")) == 6
    assert "To run: 0" in succeed(*words, "--threads", 1).out
    assert "To run: 3" in succeed(*words, "--method", "hmrf", "--dry-run").out


def test_a_folder_with_other_tables_is_not_taken_over(tmp_path):
    touch(tmp_path, "scans/a.nii", "out/volumes.csv")
    assert command("batch", tmp_path / "scans", "-o", tmp_path / "out").refused("volumes.csv", "--overwrite")
    assert command("batch", tmp_path / "out", "-o", tmp_path / "new").refused("no scan")


def start_batch(scans, out):
    words = [sys.executable, "-m", "HMRFLevelSetLogic", "batch", scans, "-o", out, "--workers", "1", *QUICK]
    return psutil.Popen(words, stdout=subprocess.DEVNULL)


def test_a_scan_that_kills_its_worker_does_not_stop_the_rest(tmp_path):
    with start_batch(scans_in(tmp_path / "scans", 2), tmp_path / "out") as batch:
        wait_for(batch.children)[0].kill()
        assert batch.wait(60) == 1
    first, second = rows_in(tmp_path / "out" / "status.csv")
    assert ("died" in first["error"], second["status"]) == (True, "done")


def test_a_killed_batch_leaves_no_worker_and_resumes(tmp_path):
    scans, out = scans_in(tmp_path / "scans", 6), tmp_path / "out"
    with start_batch(scans, out) as batch:
        wait_for(lambda: list(out.glob("s1/t1/*")))
        worker = batch.children()[0]
        batch.kill()

    def ended():
        try:
            return worker.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(ended)
    finished = len(list(out.glob("*/t1/run.json")))
    assert 0 < finished < 6
    assert f"{6 - finished} done, {finished} unchanged" in succeed("batch", scans, "-o", out, *QUICK).out
    assert all(sorted(os.listdir(each)) == ["labels.seg.nrrd", "run.json", "volumes.csv"] for each in out.glob("*/t1"))


def test_the_page_puts_doubtful_scans_first_and_keeps_names_as_text(tmp_path):
    def done(volume, *warnings):
        classes, flags = [{"name": "<i>", "volume_ml": volume}], [{"message": each} for each in warnings]
        return Outcome("done", {"classes": classes, "warnings": flags, "files": {"preview.png": 1}})

    outcomes = {f"usual{index}": done(500.0 + 20 * index) for index in range(6)}
    outcomes |= {"small": done(90.0), '<b>"#1': done(550.0, "Odd field"), "lost": Outcome("failed", error="<cut>")}
    assert [name for name, reasons in outliers(outcomes).items() if reasons] == ["small"]
    write_summaries(tmp_path, outcomes)
    page = (tmp_path / "cohort.html").read_text(encoding="utf-8")
    places = [page.index(text) for text in ("&lt;cut&gt;", "%3Cb%3E%22%231/preview.png", "small/", "usual0/")]
    assert places == sorted(places)
    assert not any(tag in page for tag in ("<b>", "<i>", "<cut>"))


@pytest.mark.skipif(os.name == "nt", reason="Windows reports a closed pipe as an invalid argument")
def test_a_batch_goes_on_when_nobody_reads_what_it_prints(tmp_path):
    save(tmp_path / "study/a.nrrd", ball((12, 12, 12), 4)[0])
    words = [sys.executable, "-m", "HMRFLevelSetLogic", "batch", tmp_path / "study", "-o", tmp_path / "out", *QUICK]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        assert subprocess.run(words, stdout=pipe).returncode == 0
    assert len(rows_in(tmp_path / "out/volumes.csv")) == 2
