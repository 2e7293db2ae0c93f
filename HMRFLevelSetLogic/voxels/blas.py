"""Holds BLAS to one thread while ours run. On a busy machine, its own would slow a run severalfold."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from threading import Lock

# The limit is the whole process's, so the last of several runs at once lifts it.
_lock, _limit, _runs = Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    global _runs
    with _lock:
        if not _runs and find_spec("threadpoolctl"):  # Slicer lacks it, and its worker is held by `library_threads`
            from threadpoolctl import threadpool_limits

            _limit.enter_context(threadpool_limits(1, "blas"))
        _runs += 1
    try:
        yield
    finally:
        with _lock:
            _runs -= 1
            if not _runs:
                _limit.close()
