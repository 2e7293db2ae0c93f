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
from argparse import Namespace
from collections.abc import Sequence
from importlib import import_module

from ..errors import InputError
from ..files.locking import UNINTERRUPTED, handling_signals
from ..voxels.machine import available_cores, library_threads, require_room_to_start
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
    if argv is not None:
        return _run(arguments)
    # The process is ours.
    for name, value in library_threads(getattr(arguments, "threads", None) or available_cores()).items():
        os.environ.setdefault(name, value)
    atexit.register(gc.freeze)  # spares it a last collection over every library's objects
    sys.unraisablehook = _repeat_lost_interrupt
    if (status := _run(arguments)) == INTERRUPTED:
        # A library that was stopped while it loaded, or whose threads still run, can crash as Python shuts down.
        sys.stdout.flush()
        with UNINTERRUPTED:
            os._exit(status)
    return status


def _run(arguments: Namespace) -> int:
    """A job that Slurm, `kill` or a closed terminal stops cleans up, as after Ctrl+C."""
    signals: list[int] = []

    def interrupt(number: int, frame: object) -> None:
        signals.append(number)
        if not isinstance(sys.exception(), KeyboardInterrupt):  # or it would cut short the cleaning up
            raise KeyboardInterrupt

    try:
        require_room_to_start()
        with handling_signals(interrupt):
            return import_module(f".{arguments.module}", __package__).run(arguments)
    except BaseException as error:
        if signals or isinstance(error, KeyboardInterrupt):  # libraries turn it into errors of their own
            return _fail("interrupted", INTERRUPTED)
        if isinstance(error, MemoryError):
            return _fail("out of memory. Crop the scan, or stream it with --memory", BAD_INPUT)
        if isinstance(error, InputError):
            return _fail(str(error), BAD_INPUT)
        raise


def _repeat_lost_interrupt(lost: sys.UnraisableHookArgs) -> None:
    """Python drops an exception that is raised while it finalises an object."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, signal.raise_signal, [signal.SIGTERM]).start()
    else:
        sys.__unraisablehook__(lost)


def _fail(message: str, status: int) -> int:
    print(f"hmrf-levelset: error: {message}", file=sys.stderr, flush=True)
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
