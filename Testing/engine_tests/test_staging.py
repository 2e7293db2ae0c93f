"""A folder has one run at a time, and the old set of files or the new one, whenever that run is stopped."""

import errno
import os
import signal
import subprocess
import sys
from itertools import count

import pytest
from scan_files import ball, command, save

from HMRFLevelSetLogic import InputError
from HMRFLevelSetLogic.files import locking
from HMRFLevelSetLogic.files.staging import staging_in

OLD = {"run.json": "old", "labels": "old", "bias": "old", "notes": "mine"}
NEW = {"run.json": "new", "labels": "new", "surface": "new", "notes": "mine"}
# Publishes the new set, and sends itself a signal after its Nth change to a folder.
PUBLISHER = """
import os, pathlib, signal, sys
from HMRFLevelSetLogic.files.checksums import checksum
from HMRFLevelSetLogic.files.staging import staging_in

folder, number, left = pathlib.Path(sys.argv[1]), int(sys.argv[2]), [int(sys.argv[3])]
signal.signal(signal.SIGINT, signal.default_int_handler)

def count_down(event, arguments):
    if event in ("os.rename", "os.remove", "os.rmdir"):
        left[0] -= 1
        if left[0] == -1:
            os.kill(os.getpid(), number)

with staging_in(folder) as staging:
    for name in ("run.json", "labels", "surface"):
        (staging.new / name).write_text("new")
    sys.addaudithook(count_down)
    checksums = {name: checksum(staging.new / name) for name in ("labels", "surface")}
    staging.publish("run.json", checksums, ["bias", "labels", "run.json"])
"""
posix = pytest.mark.skipif(os.name == "nt", reason="Windows has no such signals")


def stopped(folder, number, step):
    """Whether the publisher had that many steps."""
    folder.mkdir()
    for name, text in OLD.items():
        (folder / name).write_text(text)
    words = [sys.executable, "-c", PUBLISHER, folder, str(int(number)), str(step)]
    return subprocess.run(words, stderr=subprocess.DEVNULL).returncode == -number


def visible(folder):
    return {each.name: each.read_text() for each in folder.iterdir() if not each.name.startswith(".")}


@posix
@pytest.mark.parametrize("name", ["SIGTERM", "SIGINT", "SIGHUP", "SIGUSR1"])
def test_a_signal_waits_for_the_swap(tmp_path, name):
    if signal.getsignal(getattr(signal, name)) == signal.SIG_IGN and name != "SIGINT":
        pytest.skip("the signal is ignored here")
    for step in (3, 6):
        assert stopped(tmp_path / str(step), getattr(signal, name), step)
        assert visible(tmp_path / str(step)) == NEW


@posix
def test_after_a_kill_at_any_step_the_next_run_finds_a_whole_set(tmp_path):
    found = []
    for step in count():
        if not stopped(folder := tmp_path / str(step), signal.SIGKILL, step):
            break
        assert visible(folder) in (OLD, NEW) or "run.json" not in visible(folder)
        with staging_in(folder):
            found.append(visible(folder))
        assert found[-1] in (OLD, NEW)
        assert set(os.listdir(folder)) == set(found[-1])
    assert OLD in found
    assert NEW in found


@posix
def test_a_file_edited_after_the_kill_is_not_lost_either(tmp_path):
    assert stopped(folder := tmp_path / "out", signal.SIGKILL, 7)
    (folder / "labels").write_text("edited")
    with pytest.raises(InputError, match="labels has changed"), staging_in(folder):
        pass
    (folder / "labels").rename(tmp_path / "edited")
    with staging_in(folder):
        assert (visible(folder), (tmp_path / "edited").read_text()) == (OLD, "edited")


@pytest.mark.parametrize("words", ["segment scan.nrrd", "batch .", "grow scan.nrrd --seeds scan.nrrd"])
def test_a_second_run_is_refused_and_touches_nothing(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(locking, "_LOCK_WAIT", 0)
    save(tmp_path / "scan.nrrd", ball()[0])
    with staging_in(tmp_path / "out") as first:
        (first.new / "labels").write_text("half")
        assert command(*words.split(), "-o", "out", "--overwrite").refused("another run")
        assert (first.new / "labels").read_text() == "half"
        assert (tmp_path / "out" / locking.LOCK).exists()


def test_where_files_cannot_be_locked_the_file_is_the_lock(tmp_path, monkeypatch):
    def unsupported(descriptor):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(locking, "_lock", unsupported)
    with staging_in(tmp_path), pytest.raises(InputError, match="If none is, delete"), staging_in(tmp_path):
        pass
    assert not os.listdir(tmp_path)
