"""Reads a cohort from a CSV file, as spreadsheets save it."""

from __future__ import annotations

import csv
import dataclasses
import io
import os
import re
from collections import Counter
from collections.abc import Sequence
from itertools import compress
from pathlib import Path, PurePosixPath

from ..errors import InputError
from ..files.source import reading
from ..run.job import Inputs
from .discovery import Cohort, for_scan, matches, mirrored_names

# Headings are compared without letter case, punctuation, or the words file, path, name and folder.
_HEADINGS = {
    "mask_segment": r"(mask)?segment",
    "mask": r"(brain|roi)?(mask|roi)s?(image)?",
    "seeds": r"seeds?",
    "start": r"start(labels)?",
    "series": r"series(number)?",
    "channel": r"channel\d*",
    "prior": r"prior\d*",
    "id": r"(subject|participant|case|scan)?id|subject|participant|case|output",
    "scan": r"(input)?(scan|image|input)s?|t[12]w?|ct|mri",
}
_MISSING = ("NA", "n/a", "N/A")  # as R and BIDS write an empty cell
_Row = tuple[int, list[str]]  # with its line number


def read_cohort(table: Path, shared: Inputs, patterns: Sequence[str]) -> Cohort:
    """Paths in the table are relative to its folder. An empty cell leaves the command's option in force."""
    headings, roles, rows = _parse(table)
    scans, ids, lines, fits = [], [], [], []
    for line, cells in rows:
        if cells[: len(headings)] == headings:
            continue  # repeated, where tables were pasted together
        values: dict[str | None, list[str]] = {}
        for role, cell in zip(roles, cells, strict=False):
            if role == "series":
                cell = re.sub(r"^(\d+)\.0$", r"\1", cell)  # pandas writes whole numbers so in a column with gaps
            if cell and (role == "id" or cell not in _MISSING):
                values.setdefault(role, []).append(cell)
        if any(cells[len(roles) :]):
            raise InputError(f"{table}, line {line}: more cells than headings. Put quotes around a path with a comma")
        if "scan" not in values:
            if values.keys() - {None}:
                raise InputError(f"{table}, line {line}: the scan is missing. Name one, or delete the row")
        else:
            fits.append(matches(values["scan"][0].replace("\\", "/"), patterns))
            scans.append(_inputs(table, line, shared, values))
            ids.append(values.get("id", [""])[0])
            lines.append(line)
    if not any(fits):
        raise InputError(f"{table} lists no scan" + (" that fits --match" if patterns else ""))
    names = _names(table, scans, ids, lines)  # of all rows, so that --match changes no name
    ignored = [heading for heading, role in zip(headings, roles, strict=False) if heading and not role]
    return Cohort(
        dict(compress(zip(names, scans, strict=True), fits)),
        [f"Columns not used: {', '.join(ignored)}."] * bool(ignored),
    )


def _parse(table: Path) -> tuple[list[str], list[str | None], list[_Row]]:
    """The headings, their roles, and the rows below them, with whichever separator shows the most roles."""
    with reading(table):
        text = table.read_text(encoding="utf-8-sig", errors="replace")
        if "\0" in text:
            raise InputError(f"{table} is not UTF-8 text. Save it as CSV UTF-8")
        readings = [_rows(text, separator) for separator in ",;\t|"]
    candidates = []
    for rows in readings:
        for index, (_, cells) in enumerate(rows[:50]):
            if "scan" in (roles := _roles(cells)):
                # A title such as "Scans" looks like a heading too, so the fullest row wins.
                candidates.append((sum(map(bool, roles)), len(cells), cells, roles, rows[index + 1 :]))
    if candidates:
        *_, headings, roles, rows = max(candidates, key=lambda each: each[:2])
        for single in ("scan", "mask", "seeds", "start", "series"):
            if len(twins := [each for each, own in zip(headings, roles, strict=True) if own == single]) > 1:
                raise InputError(f"{table} has more than one column for the {single}: {', '.join(twins)}. Keep one")
        for heading, role in zip(headings, roles, strict=True):
            if "mask" not in roles and not role and "mask" in heading.casefold():
                raise InputError(f"{table} has a column {heading!r}. Call it mask if it holds the masks, or remove it")
        while rows and "scan" in _roles(rows[0][1]):
            rows = rows[1:]
        return headings, roles, rows
    for rows in readings:
        if rows and rows[0][1][0] and os.path.exists(_path(table, rows[0][1][0])):
            return [""], ["scan", "mask"], rows
    raise InputError(f"{table} has no column called scan. Begin it with a line of headings, such as: scan,mask")


def _rows(text: str, separator: str) -> list[_Row]:
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip().strip('"') for cell in cells]) for cells in reader]
    return [(line, cells) for line, cells in rows if any(cells) and not re.match(r"#( |$)", cells[0])]


def _roles(headings: list[str]) -> list[str | None]:
    plain = [re.sub(r"[\W_]", "", heading.casefold()) for heading in headings]
    keys = [re.sub(r"file|path|name|folder", "", each) for each in plain]
    roles = [next((role for role, known in _HEADINGS.items() if re.fullmatch(known, key)), None) for key in keys]
    for index, heading in enumerate(plain):
        if "scan" not in roles and re.fullmatch(r"(file|path|folder|volume)+(name)?s?", heading):
            roles[index] = "scan"
    if "id" not in roles and "name" in plain:
        roles[plain.index("name")] = "id"
    return roles


def _path(table: Path, cell: str) -> Path:
    """A table made on Windows has backslashes."""
    return table.parent / os.path.expanduser(cell.replace("\\", "/"))


def _inputs(table: Path, line: int, shared: Inputs, values: dict[str | None, list[str]]) -> Inputs:
    if any("\ufffd" in cell for role, cells in values.items() if role for cell in cells):
        raise InputError(f"{table}, line {line}: the text is not UTF-8. Save the table as CSV UTF-8")

    def paths(role: str) -> tuple[Path, ...]:
        return tuple(_path(table, cell) for cell in values.get(role, ()))

    inputs = for_scan(shared, paths("scan")[0])
    return dataclasses.replace(
        inputs,
        mask=(*paths("mask"), inputs.mask)[0],
        mask_segments=tuple(values.get("mask_segment", inputs.mask_segments)),
        seeds=(*paths("seeds"), inputs.seeds)[0],
        start=(*paths("start"), inputs.start)[0],
        channels=paths("channel") or inputs.channels,
        priors=paths("prior") or inputs.priors,
        reading=dataclasses.replace(inputs.reading, series=(*values.get("series", ()), inputs.reading.series)[0]),
    )


def _names(table: Path, scans: list[Inputs], ids: list[str], lines: list[int]) -> list[str]:
    """A row's id, or else its scan's path below the table's folder, or below the folder that the others share."""
    home, paths = Path(os.path.abspath(table.parent)), [Path(os.path.abspath(each.scan)) for each in scans]
    outside = [Path(*each.parts[1:]) for each in paths if home not in each.parents]
    common = os.path.commonpath([each.parent for each in outside]) if outside else ""
    uses = Counter(map(str.casefold, ids))
    relative = []
    for path, name, line in zip(paths, ids, lines, strict=True):
        parts = PurePosixPath(name.replace("\\", "/")).parts
        if name and (not parts or re.search(r'[<>:"|?*\0-\x1f]', name) or any(each[0] in "./" for each in parts)):
            raise InputError(f"{table}, line {line}: the id {name!r} cannot be the name of a folder. Change it")
        own = path.relative_to(home) if home in path.parents else Path(*path.parts[1:]).relative_to(common)
        # A subject with several scans gets a folder for each.
        relative.append(Path(*parts) if name and uses[name.casefold()] == 1 else Path(*parts, own))
    return mirrored_names(relative)
