"""The entry point of `hmrf-levelset`, and of the headless Slicer script."""

from __future__ import annotations

import atexit
import gc
import io
import os
import re
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module

from ..errors import InputError
from .options import build_parser

BAD_INPUT, INTERRUPTED = 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        arguments = build_parser().parse_args(_join_negative_lists(sys.argv[1:] if argv is None else argv))
    except SystemExit as stop:
        return int(stop.code or 0)
    if argv is None:  # the process is ours
        atexit.register(gc.freeze)  # spares it a last collection over every library's objects
        # Work is spread over threads block by block; a second pool inside BLAS only competes with them.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    try:
        with _termination_as_interrupt():
            return import_module(f".{arguments.command}", __package__).run(arguments)
    except InputError as error:
        return _fail(str(error), BAD_INPUT)
    except MemoryError:
        return _fail("out of memory. Crop the scan, or stream it with --memory", BAD_INPUT)
    except KeyboardInterrupt:
        return _fail("interrupted", INTERRUPTED)


def _fail(message: str, status: int) -> int:
    print(f"hmrf-levelset: error: {message}", file=sys.stderr)
    return status


def _join_negative_lists(words: Sequence[str]) -> list[str]:
    """argparse would take the value in `--means -1000,0,300` for an option."""
    joined: list[str] = []
    for word in map(str, words):
        if joined and re.match(r"-\.?\d", word) and re.fullmatch(r"--[a-z-]+", joined[-1]):
            joined[-1] += "=" + word
        else:
            joined.append(word)
    return joined


@contextmanager
def _termination_as_interrupt() -> Iterator[None]:
    """Lets a job that Slurm or `kill` stops clean up, as after Ctrl+C."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)
