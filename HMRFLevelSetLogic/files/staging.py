"""Files appear whole or not at all."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..errors import InputError

_PREFIX = ".incomplete-"


def _private_name() -> str:
    return _PREFIX + os.urandom(4).hex()


def leftovers(folder: Path) -> list[Path]:
    """What a killed run left in a folder."""
    return list(folder.glob(_PREFIX + "[0-9a-f]" * 8 + "*"))


def clear_leftovers(folder: Path) -> None:
    for leftover in leftovers(folder):
        if leftover.is_dir():
            shutil.rmtree(leftover, ignore_errors=True)
        else:
            leftover.unlink(missing_ok=True)


@contextmanager
def _naming_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fix = "Free some space, or choose" if error.errno == errno.ENOSPC else "Choose"
        raise InputError(f"cannot write {path}: {error.strerror or error}. {fix} another place") from error


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A temporary path that replaces `path` if the block succeeds."""
    temporary = path.with_name(f"{_private_name()}-{path.name}")
    with _naming_write_errors(path):
        try:
            yield temporary
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """A hidden folder inside `folder`, for files on their way there. A failure leaves no trace of either."""
    created = [each for each in (folder, *folder.parents) if not os.path.lexists(each)]
    staging = folder / _private_name()
    with _naming_write_errors(folder):
        clear_leftovers(folder)
        try:
            staging.mkdir(parents=True)
            yield staging
        finally:
            shutil.rmtree(staging, ignore_errors=True)
            with suppress(OSError):  # raised by the first folder that is not empty
                for each in created:
                    each.rmdir()
