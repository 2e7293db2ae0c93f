"""Files, and sets of files, appear whole or not at all."""

from __future__ import annotations

import errno
import json
import os
import shutil
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from .checksums import checksum
from .locking import locked, uninterrupted

_PREFIX = ".incomplete-"


def _private_name() -> str:
    return _PREFIX + os.urandom(4).hex()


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


class Staging:
    """A hidden folder for scratch files. What is written into `new` reaches the folder around it in `publish`."""

    def __init__(self, path: Path) -> None:
        self.path, self.folder = path, path.parent
        self.new, self._old, self._journal = path / "new", path / "old", path / "journal.json"

    def publish(self, record: str, checksums: Mapping[str, str], leaving: Collection[str]) -> None:
        """Swaps the files named in `leaving` for the new ones, whose `checksums` may omit the `record`.

        The record leaves first and arrives last, so it marks a whole set. If the process is killed in between, the
        journal lets the next run put the old set back.
        """
        arriving = sorted(os.listdir(self.new), key=lambda name: name == record)
        with uninterrupted():
            self._old.mkdir(exist_ok=True)
            with whole_file(self._journal) as temporary:
                temporary.write_text(json.dumps({"record": record, "checksums": dict(checksums)}), encoding="utf-8")
            for name in sorted(leaving, key=lambda name: name != record):
                (self.folder / name).rename(self._old / name)
            for name in arriving:
                (self.new / name).rename(self.folder / name)
            self._journal.unlink()
            shutil.rmtree(self._old, ignore_errors=True)

    @property
    def is_half_published(self) -> bool:
        return self._journal.exists()

    def clear(self) -> None:
        """Undoes an unfinished swap, and removes the hidden folder."""
        with uninterrupted():
            if self.is_half_published:
                self._undo(**json.loads(self._journal.read_bytes()))
                self._journal.unlink()
            shutil.rmtree(self.path, ignore_errors=True)

    def _undo(self, record: str, checksums: dict[str, str]) -> None:
        if not (self.new / record).exists():
            return  # the swap was complete
        for name, expected in checksums.items():
            arrived = self.folder / name
            if not (self.new / name).exists() and arrived.exists() and checksum(arrived) == expected:
                arrived.rename(self.new / name)
        for name in sorted(os.listdir(self._old), key=lambda name: name == record):
            if os.path.lexists(self.folder / name):
                raise InputError(
                    f"a run was killed while it replaced the results in {self.folder}, and {name} has changed since. "
                    f"Move that file, and the earlier results in {self._old} will be put back"
                )
            (self._old / name).rename(self.folder / name)


def leftovers(folder: Path) -> list[Staging]:
    """The hidden folders of runs that were killed, or of one that is under way."""
    return [Staging(each) for each in folder.glob(_PREFIX + "[0-9a-f]" * 8) if each.is_dir()]


@contextmanager
def staging_in(folder: Path) -> Iterator[Staging]:
    """Holds `folder` against other runs, and clears up after killed ones. A failure leaves the folder as it was."""
    with _naming_write_errors(folder), locked(folder):
        for each in leftovers(folder):
            each.clear()
        staging = Staging(folder / _private_name())
        try:
            staging.new.mkdir(parents=True)
            yield staging
        finally:
            staging.clear()
