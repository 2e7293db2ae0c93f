"""How much memory and how many cores there are, and whether a job fits."""

from __future__ import annotations

import ctypes
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from ..errors import InputError

PROGRAM_BYTES = 250_000_000  # the interpreter and its libraries
_CGROUPS = Path("/sys/fs/cgroup")


def parse_bytes(text: str) -> int:
    """Reads an amount such as "2GB", "1.5 GiB" or "800M"."""
    match = re.fullmatch(r"(\d+(?:\.\d*)?|\.\d+) *([kmgt])(i?)b?", text.strip().lower())
    if not match:
        raise InputError(f"memory must be an amount with a unit, such as 2GB or 800MB, not {text!r}")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("kmgt".index(match[2]) + 1))


def describe_bytes(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.0f} MB"


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_memory() -> int:
    """Bytes that this process can take without swapping. On macOS, which compresses the rest, all the memory."""
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX, which begins with its own size
        ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
        return status[2]
    amounts = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    with suppress(OSError):
        amounts += [1024 * int(n) for n in re.findall(r"MemAvailable: *(\d+)", Path("/proc/meminfo").read_text())]
        amounts += _cgroup_limits()
    return min(amounts)


def _cgroup_limits() -> list[int]:
    """The limits that a container or a Slurm job sets."""
    limits = []
    for controller, group in re.findall(r"^\d+:(memory|):/(.*)", Path("/proc/self/cgroup").read_text(), re.M):
        for level in (Path(group), *Path(group).parents):
            file = _CGROUPS / controller / level / ("memory.limit_in_bytes" if controller else "memory.max")
            with suppress(OSError, ValueError):  # no such level, or "max"
                limits.append(int(file.read_text()))
    return limits


def require_room_to_read(path: Path, size: int) -> None:
    if size > (available := available_memory()):
        raise InputError(
            f"{path} is too large: it declares {describe_bytes(size)} of voxels, and {describe_bytes(available)} of "
            "memory is free. Crop it"
        )
