"""Runs blocks or whole scans on a Dask cluster. This side only connects out, and listens on nothing."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Generator, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.optional import library
from ..run.job import Job
from .outcomes import Outcome
from .scheduling import run_alone

_CONNECT_SECONDS = 10
_FEWEST_WORKERS = 16


@contextmanager
def connect(address: str, shared_path: Path) -> Iterator[Any]:
    """A client of the scheduler, once a worker has shown that it has this release and sees `shared_path`."""
    distributed = library("distributed", "--cluster", '"HMRFLevelSet[cluster]"')
    from dask import config

    from .. import __version__

    where = {"scheduler_file" if os.path.isfile(address) else "address": address}
    try:
        timeout = config.get("distributed.comm.timeouts.connect")
        client = distributed.Client(
            **where, timeout=_CONNECT_SECONDS if timeout == "30s" else timeout, set_as_default=False
        )
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise InputError(
            f"cannot reach a Dask scheduler at {address}: {error}. Start it, or check the address"
        ) from error
    with client, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")  # advice to programmers, once for every block
        if not client.nthreads():
            print(f"Waiting for a worker to join {address}.", file=sys.stderr)

        def inspect(path: str) -> tuple[Any, bool]:  # local, so that it is sent whole to a worker without us
            from importlib import import_module, util

            found = util.find_spec("HMRFLevelSetLogic") and import_module("HMRFLevelSetLogic").__version__
            return found, os.path.exists(path)

        version, visible = client.submit(inspect, os.path.abspath(shared_path), pure=False).result()
        if version != __version__:
            raise InputError(f"the workers of {address} need HMRFLevelSet {__version__}, and have {version or 'none'}")
        if shared_path.exists() and not visible:
            raise InputError(
                f"the workers of {address} cannot see {shared_path}. Put scans and results on a shared disk"
            )
        try:
            yield client
        except (distributed.KilledWorker, distributed.client.FutureCancelledError) as error:
            raise InputError(
                f"the cluster at {address} lost the work ({error}). Check its logs, and run again"
            ) from error


def block_executor(client: Any) -> tuple[Executor, int]:
    """An executor, and the number of workers to keep busy. More may join later, as Slurm grants them."""
    return client.get_executor(pure=False), max(_FEWEST_WORKERS, sum(client.nthreads().values()))


def run_on_cluster(jobs: dict[str, Job], client: Any) -> Generator[tuple[str, Outcome], None, None]:
    """Yields each scan as it ends. Dask reruns those whose worker was lost."""
    from distributed import as_completed

    futures = client.map(run_alone, list(jobs.values()), pure=False)
    names = {future.key: name for future, name in zip(futures, jobs, strict=True)}
    waiting = as_completed(futures, loop=client.loop, with_results=True, raise_errors=False)
    del futures  # a result that is still referred to would be computed again if its worker were lost
    for future, outcome in waiting:
        if not isinstance(outcome, Outcome):
            outcome = Outcome(
                "failed", error=f"the cluster lost it: {outcome[1] if isinstance(outcome, tuple) else outcome}"
            )
        future.release()
        yield names[future.key], outcome
