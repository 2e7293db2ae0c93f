"""A real Dask scheduler and two workers, each in its own process, on the loopback interface."""

import socket
from concurrent.futures import ThreadPoolExecutor

import dask
import psutil
import pytest
from distributed import LocalCluster
from scan_files import ball, command, record_in, rows_in, save, succeed, wait_for

from HMRFLevelSetLogic.voxels import blocks

OPTIONS = ("--classes", 2, "--save", "labels,fractions")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("dask"))
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": folder}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


def run_and_kill_a_busy_worker(cluster, task, *words):
    def busy():
        for state in list(cluster.scheduler.workers.values()):
            if any(task in str(each.key) for each in list(state.processing)):
                return psutil.Process(state.pid)
        return run.done() and pytest.fail(f"the run ended without a worker having been busy: {run.result()}")

    cluster.wait_for_workers(2)
    with ThreadPoolExecutor(1) as thread:
        run = thread.submit(succeed, *words, "--cluster", cluster.scheduler_address)
        worker = wait_for(busy)
        worker.kill()
        run.result()
    assert worker.pid not in [state.pid for state in cluster.scheduler.workers.values()]


def test_blocks_survive_the_loss_of_a_worker(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_VOXELS", 30_000)
    words = ("segment", save(tmp_path / "scan.nii.gz", ball((30, 30, 150), radius=13)[0]), *OPTIONS)
    succeed(*words, "-o", tmp_path / "local")
    run_and_kill_a_busy_worker(cluster, "finish", *words, "-o", tmp_path / "remote")
    for name in record_in(tmp_path / "local")["files"]:
        assert (tmp_path / "remote" / name).read_bytes() == (tmp_path / "local" / name).read_bytes()


def test_a_cohort_survives_the_loss_of_a_worker(cluster, tmp_path):
    for seed in range(3):
        save(tmp_path / "scans" / f"{seed}.nrrd", ball(radius=5 + seed, seed=seed)[0])
    words = ("batch", tmp_path / "scans", *OPTIONS)
    succeed(*words, "-o", tmp_path / "local")
    run_and_kill_a_busy_worker(cluster, "run_alone", *words, "-o", tmp_path / "remote")
    assert rows_in(tmp_path / "remote" / "volumes.csv") == rows_in(tmp_path / "local" / "volumes.csv")
    servers = [psutil.Process(), *psutil.Process().children(recursive=True)]
    listening = {each.laddr.ip for server in servers for each in server.net_connections() if each.status == "LISTEN"}
    assert listening == {"127.0.0.1"}


def test_a_scheduler_that_is_not_there_is_named(tmp_path):
    with socket.socket() as ours, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        address = f"tcp://127.0.0.1:{ours.getsockname()[1]}"
        ran = command("segment", save(tmp_path / "a.nrrd", ball()[0]), "-o", tmp_path / "out", "--cluster", address)
    assert ran.refused(address)
    assert not (tmp_path / "out").exists()
