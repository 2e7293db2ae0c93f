"""The limits of containers, shells and Slurm, on files laid out as Linux shows them."""

import os
import sys
from contextlib import ExitStack

import pytest
from scan_files import command
from threadpoolctl import threadpool_info, threadpool_limits

from HMRFLevelSetLogic.voxels import machine
from HMRFLevelSetLogic.voxels.blocks import running

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")
MB = 10**6


@pytest.fixture
def system(tmp_path, monkeypatch):
    monkeypatch.setattr(machine, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path / "cgroup")
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    for name in [each for each in os.environ if each.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    write({"proc/meminfo": "MemTotal: 9999999 kB\nMemAvailable:   1000000 kB", "proc/self/cgroup": "0::/job/step"})
    return write


def limits():
    return machine.available_cores(), machine.available_memory()


def test_cgroups_of_version_2_at_any_level(system):
    system({"cgroup/job/step/cpu.max": "max 100000", "cgroup/job/step/memory.max": "max"})
    assert limits() == (64, 1024 * MB)
    system({"cgroup/job/cpu.max": "250000 100000", "cgroup/job/memory.max": 900 * MB})
    assert limits() == (3, 900 * MB)
    system({"cgroup/memory.high": 800 * MB, "cgroup/memory.stat": f"anon {100 * MB}\nfile {500 * MB}\nanon_thp 7"})
    assert limits() == (3, 700 * MB)


def test_cgroups_of_version_1(system):
    system({"proc/self/cgroup": "4:memory:/job\n3:cpuset:/\n2:cpu,cpuacct:/job"})
    for level, quota in (("", -1), ("job/", 200000)):
        system({f"cgroup/cpu,cpuacct/{level}cpu.cfs_{key}_us": n for key, n in (("quota", quota), ("period", 100000))})
    system({"cgroup/memory/job/memory.limit_in_bytes": 600 * MB})
    assert limits() == (2, 600 * MB)


def test_slurm_without_cgroups(system, monkeypatch):
    for name, value, expected in (
        ("SLURM_MEM_PER_NODE", 0, (64, 1024 * MB)),
        ("SLURM_CPUS_ON_NODE", 8, (8, 1024 * MB)),
        ("SLURM_CPUS_PER_TASK", 4, (4, 1024 * MB)),
        ("SLURM_MEM_PER_CPU", 100, (4, 400 << 20)),
        ("SLURM_MEM_PER_NODE", 700, (4, 700 << 20)),
    ):
        monkeypatch.setenv(name, str(value))
        assert limits() == expected


def test_an_address_space_limit_counts_for_each_process_alone(system, monkeypatch):
    import resource

    system({"proc/self/status": "VmPeak:\t 9000000 kB\nVmSize:\t 1000000 kB", "cgroup/cpu.max": "100000 100000"})
    given = {resource.RLIMIT_AS: 1324 * MB + (72 << 20)}
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (given.get(kind, resource.RLIM_INFINITY),) * 2)
    assert (machine.available_memory(), machine.shared_memory()) == (300 * MB, 1024 * MB)
    system({"proc/self/status": "VmSize:\t 20000 kB"})  # the libraries are still to come
    given[resource.RLIMIT_AS] = 600 * MB
    assert command("segment", "scan.nrrd", "-o", "out").refused("ulimit")


def test_blas_is_held_to_one_thread_until_the_last_of_two_runs_ends():
    def threads():
        return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}

    with threadpool_limits(2, "blas"), ExitStack() as first, ExitStack() as second:
        first.enter_context(running(1))
        second.enter_context(running(1))
        first.close()
        assert threads() == {1}
        second.close()
        assert threads() == {2}
