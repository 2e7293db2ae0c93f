"""How much memory and how many cores there are, and whether a job fits."""

from __future__ import annotations

import ctypes
import math
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError

PROGRAM_BYTES = 250_000_000  # the interpreter and its libraries
_LIBRARY_ADDRESSES = 670_000_000  # what they map, once all are loaded
_THREAD_ADDRESSES = 72 << 20  # glibc reserves a heap and a stack for each thread
_CGROUPS, _PROC = Path("/sys/fs/cgroup"), Path("/proc")


def parse_bytes(text: str) -> int:
    """Reads an amount such as "2GB", "1.5 GiB" or "800M"."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+) *([kmgt])(i?)b?", text.strip().lower())
    if not match:
        raise InputError(f"memory must be an amount with a unit, such as 2GB or 800MB, not {text!r}")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1))


def describe_bytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def available_cores() -> int:
    """Those that the process may run on, or fewer where a container or a Slurm job has a smaller share."""
    counts: list[float] = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for group in _cgroups("cpu"):
        share = _numbers(group / "cpu.max", group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if len(share) == 2 and min(share) > 0:  # otherwise it is "max" or -1
            counts.append(share[0] / share[1])
    return math.ceil(min(*counts, _slurm_cores() or math.inf))


def available_memory() -> int:
    """Bytes that this process can still take, without swapping or being refused."""
    return int(max(0, min(shared_memory(), _address_space_left())))


def shared_memory() -> int:
    """Bytes for this process and its children together. On macOS, which compresses the rest, all the memory."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[2]
    amounts = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    amounts += [1024 * each for each in _entries(_PROC / "meminfo", "MemAvailable")]
    for group in _cgroups("memory"):
        # Cached files count against a limit too, but are given up when the room is needed.
        used = sum(_entries(group / "memory.stat", "anon|total_rss"))
        limits = _numbers(group / "memory.max", group / "memory.high", group / "memory.limit_in_bytes")
        amounts += [limit - used for limit in limits]
    # Slurm states mebibytes, and 0 for the whole node. Some sites enforce them without cgroups.
    if granted := _variable("SLURM_MEM_PER_NODE") or _variable("SLURM_MEM_PER_CPU") * (_slurm_cores() or 1):
        amounts.append(granted << 20)
    return max(0, min(amounts))


def _address_space_left() -> float:
    """Under `ulimit -v` or `-d`, which count what is reserved and not only what is used."""
    if sys.platform == "win32":
        return math.inf
    import resource

    def left(kind: int, entry: str, least: int, more: int) -> float:
        if (limit := resource.getrlimit(kind)[0]) == resource.RLIM_INFINITY:
            return math.inf
        return limit - max(least, 1024 * sum(_entries(_PROC / "self" / "status", entry))) - more

    heaps = _THREAD_ADDRESSES * min(available_cores(), 8)
    return min(
        left(resource.RLIMIT_AS, "VmSize", _LIBRARY_ADDRESSES, heaps),
        left(resource.RLIMIT_DATA, "VmData", PROGRAM_BYTES, 0),
    )


def require_room_to_start() -> None:
    """A library that cannot be mapped ends the process, or passes for a damaged file."""
    if (left := _address_space_left()) < PROGRAM_BYTES:
        raise InputError(
            f"the limit on memory (ulimit -v or -d) is too low for the program's libraries. "
            f"Raise it by {describe_bytes(int(PROGRAM_BYTES - left))} or more"
        )


def _slurm_cores() -> int:
    return _variable("SLURM_CPUS_PER_TASK") or _variable("SLURM_CPUS_ON_NODE")


def _variable(name: str) -> int:
    text = os.environ.get(name, "")
    return int(text) if text.isdecimal() else 0


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of the process's control group and of those above it, in version 1 and 2 alike."""
    for controllers, group in re.findall(r"^\d+:([^:]*):/(.*)", _text(_PROC / "self" / "cgroup"), re.M):
        if not controllers or controller in controllers.split(","):
            yield from (_CGROUPS / controllers / level for level in (Path(group), *Path(group).parents))


def _numbers(*files: Path) -> list[int]:
    return [int(word) for file in files for word in re.findall(r"-?\d+", _text(file))]


def _entries(file: Path, names: str) -> list[int]:
    return [int(number) for number in re.findall(rf"^(?:{names}):?\s+(\d+)", _text(file), re.M)]


def _text(file: Path) -> str:
    try:
        return file.read_text(errors="replace")
    except OSError:  # another system, or no such limit
        return ""


def library_threads(threads: int) -> dict[str, str]:
    """Variables that hold the libraries' own pools, which would count all the machine's cores, to our share.

    Work is spread over threads block by block, so a pool inside BLAS would only compete with them.
    """
    pools = dict.fromkeys(("ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS", "VTK_SMP_MAX_THREADS"), str(threads))
    return {"OPENBLAS_NUM_THREADS": "1", **pools}


def require_room_to_read(path: Path, size: int) -> None:
    if size > (available := available_memory()):
        raise InputError(
            f"{path} is too large: it declares {describe_bytes(size)} of voxels, and {describe_bytes(available)} of "
            "memory is free. Crop it"
        )
