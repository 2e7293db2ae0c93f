"""One run at a time in a folder, and steps that a signal cannot cut short."""

from __future__ import annotations

import errno
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import InputError

LOCK = ".hmrf-levelset.lock"
_LOCK_WAIT = 0.5  # seconds; a process that was just killed takes a moment to let go
_STOPPING = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_FATAL = (*_STOPPING, "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGALRM")  # as job schedulers send at their limits
UNINTERRUPTED = threading.RLock()  # a thread that is about to end the process takes this first


@contextmanager
def handling_signals(handler: Callable[[int, Any], Any], names: Collection[str] = _STOPPING) -> Iterator[None]:
    """Sends the signals that ask a process to stop to `handler`. Those that are ignored, as by nohup, stay so."""
    with ExitStack() as restore:
        numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if (previous := signal.getsignal(number)) not in (signal.SIG_IGN, None):
                restore.callback(signal.signal, number, previous)
                signal.signal(number, handler)
        yield


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A signal that arrives in the block takes effect after it."""
    arrived: list[int] = []
    try:
        with handling_signals(lambda number, frame: arrived.append(number), _FATAL), UNINTERRUPTED:
            yield
    finally:
        for number in dict.fromkeys(arrived):
            signal.raise_signal(number)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Makes the folder if needed, and refuses if another run has it. The system frees the lock of a killed run."""
    created = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
    path, descriptor, deadline = folder / LOCK, None, time.monotonic() + _LOCK_WAIT
    try:
        while True:
            with uninterrupted():
                descriptor = _acquire(path)
            if descriptor is not None:
                break
            if time.monotonic() > deadline:
                folder.stat()  # or the cause is that it cannot be made
                raise InputError(f"another run is writing to {folder}. Wait for it to end, or choose another folder")
            time.sleep(_LOCK_WAIT / 10)
        yield
    finally:
        with uninterrupted():
            if descriptor is not None:
                _release(path, descriptor)
            with suppress(OSError):  # raised by the first folder that is not empty
                for each in created:
                    each.rmdir()


def _acquire(path: Path) -> int | None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            descriptor, is_new = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666), True
        except FileExistsError:
            descriptor, is_new = os.open(path, os.O_RDWR), False
    except FileNotFoundError:  # a run that has just ended removed it
        return None
    try:
        _lock(descriptor)
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    except OSError as error:
        # Some cluster file systems have no locks. There the file itself is the lock, and outlives a killed run.
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            if is_new:
                return descriptor
            os.close(descriptor)
            raise InputError(f"another run may be writing to {path.parent}. If none is, delete {path}") from error
    os.close(descriptor)
    return None


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

    def _release(path: Path, descriptor: int) -> None:
        os.close(descriptor)
        with suppress(OSError):  # the next run has opened it already
            path.unlink()

else:
    import fcntl

    def _lock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _release(path: Path, descriptor: int) -> None:
        with suppress(OSError):
            path.unlink()  # first, or the next run could lock a file that is about to go
        os.close(descriptor)
