"""What the commands print."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TextIO


@contextmanager
def progress_bar(quiet: bool = False, log: bool = False) -> Iterator[Callable[[float, str], None]]:
    """A function of the share done and the stage. Away from a terminal it is silent, or with `log` prints lines."""
    if quiet or not _is_terminal(sys.stderr) or not find_spec("tqdm"):  # Slicer has no tqdm
        yield lambda share, stage: say(stage) if log and not quiet else None
        return
    from tqdm import tqdm

    layout = "{percentage:3.0f}% |{bar:30}| {elapsed}<{remaining} {desc}"
    with tqdm(total=1.0, bar_format=layout, leave=False, miniters=0, smoothing=0) as bar:

        def show(share: float, stage: str) -> None:
            bar.set_description_str(printable(stage), refresh=stage != bar.desc)
            bar.update(min(share, 1) - bar.n)

        yield show


def _is_terminal(stream: Any) -> bool:
    return hasattr(stream, "isatty") and stream.isatty()


def printable(text: object) -> str:
    """Names from files cannot send control codes to the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in str(text))


def say(text: str, stream: TextIO | None = None) -> None:
    """Prints a line. The work goes on if nobody reads it any more, as behind `| head`."""
    stream = stream or sys.stdout
    try:
        print(printable(text), file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def warn(message: str) -> None:
    say(f"warning: {message}", sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Text is set to the left and numbers to the right."""
    values = [list(row) for row in rows]
    cells = [list(header), *([_cell(value) for value in row] for row in values)]
    for column in range(len(header)):
        width = max(len(row[column]) for row in cells)
        align = str.ljust if any(isinstance(row[column], str) for row in values) else str.rjust
        for row in cells:
            row[column] = align(row[column], width)
    for row in cells:
        say("  ".join(row).rstrip())


def _cell(value: Any) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1e5 else f"{value:.5g}"
    return printable(value)
