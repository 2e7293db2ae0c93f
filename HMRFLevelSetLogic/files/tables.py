"""CSV files that spreadsheets open correctly."""

from __future__ import annotations

import csv
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class Table(NamedTuple):
    header: Sequence[str]
    rows: Iterable[Sequence[Any]]  # to be read once

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Any]], *first: str) -> Table:
        """With the columns `first`, and one for each key that any row has."""
        header = list(dict.fromkeys([*first, *(key for row in rows for key in row)]))
        return cls(header, [[row.get(key) for key in header] for row in rows])


def write_table(path: str | os.PathLike, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    # Excel needs the byte-order mark to read names as UTF-8.
    with open(path, "w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, header))
        writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.9g}" if math.isfinite(value) else ""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value  # or a spreadsheet would run it as a formula
    return value
