"""A process that runs one function at a time, so that a scan that kills it takes nothing else along.

`multiprocessing` would import the caller's main script again, which fails inside Slicer, and its workers outlive a
parent that is killed.
"""

from __future__ import annotations

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.locking import UNINTERRUPTED
from ..voxels.machine import library_threads

_START = f"import sys; sys.path.insert(0, sys.argv[1]); from {__name__} import serve; serve()"


class Failure(Exception):
    """A call did not return. The message is fit for a table of results."""


class Worker:
    """Starts at the first call, and again after a crash."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._process: subprocess.Popen | None = None
        self._stopped = False

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        if self._stopped:
            raise Failure("interrupted")
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-P", "-c", _START, str(Path(__file__).parents[2])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **library_threads(self._threads)},
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        assert process.stdin and process.stdout
        if self._stopped:  # while it was starting
            process.kill()
        try:
            pickle.dump((function, arguments), process.stdin)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            self.close()
            code = process.returncode
            cause = f"signal {-code}" if code < 0 else f"status {code}"
            raise Failure(f"its worker process died ({cause}), perhaps for lack of memory") from error
        if isinstance(answer, Failure):
            raise answer
        return answer

    def stop(self) -> None:
        """Ends a call that another thread waits for."""
        self._stopped = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        if process := self._process:
            self._process = None
            with suppress(OSError), process:  # leaving closes the pipes and waits
                pass


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is the parent's to handle
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # libraries print
    calls: queue.SimpleQueue = queue.SimpleQueue()
    # On Windows, libraries hang on loading while a thread waits on the standard input itself.
    requests = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        finally:
            with UNINTERRUPTED:
                os._exit(0)  # the parent has finished or died

    threading.Thread(target=listen, daemon=True).start()
    while True:
        function, arguments = calls.get()
        try:
            answer = function(*arguments)
        except InputError as error:
            answer = Failure(str(error).partition("\n")[0])  # later lines may quote a DICOM header
        except MemoryError:
            answer = Failure("out of memory. Use fewer --workers, or --memory")
        except Exception as error:
            traceback.print_exc()
            answer = Failure(f"unexpected {type(error).__name__}: {error}")
        pickle.dump(answer, answers)
        answers.flush()
