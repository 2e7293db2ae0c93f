"""What a batch writes beside the scans' folders: three tables, and a page of previews."""

from __future__ import annotations

import re
import statistics
from collections import Counter
from html import escape
from pathlib import Path
from typing import Any
from urllib.parse import quote

from ..files.tables import Table, write_table
from .bids import entities
from .outcomes import Outcome

PAGE = "cohort.html"
SUBJECTS = "subjects.csv"
SUMMARIES = ("volumes.csv", SUBJECTS, "status.csv", PAGE)
_ENTITIES = {"sub": "participant_id", "ses": "session_id", "run": "run"}  # as BIDS's own tables head them
_CLASS_FIGURES = ("volume_ml", "intracranial_percent", "mean")
_FEWEST_FOR_OUTLIERS = 5
_OUTLYING_SCORE = 3.5  # robust standard deviations from the median
_LEAST_SPREAD = 0.03  # of the median; a cohort of near copies has no outliers

_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem; color: #1c232b; background: #f5f6f8; }
main { display: grid; gap: 1rem; grid-template-columns: repeat(auto-fill, minmax(min(30rem, 100%), 1fr)); }
article { background: #fff; border-left: 5px solid #3b8a5a; padding: .7rem 1rem; overflow-wrap: anywhere; }
.failed { border-color: #c0392b; } .flagged { border-color: #d98200; } .outlying { border-color: #7b52b9; }
h2 { font-size: 1rem; margin: 0 0 .4rem; } h2 small { float: right; font-weight: normal; }
img { width: 100%; max-height: 22rem; object-fit: contain; background: #000; } p, ul { margin: .4rem 0; }
"""


def write_summaries(folder: Path, outcomes: dict[str, Outcome]) -> None:
    oddities = outliers(outcomes)
    rows = [{"scan": name, **row} for name, each in outcomes.items() for row in each.record.get("classes", ())]
    write_table(folder / "volumes.csv", *Table.of(rows, "scan"))
    subjects = [_subject_row(name, each) for name, each in outcomes.items()]
    first = [key for key in ("scan", *_ENTITIES.values()) if any(key in row for row in subjects)]
    write_table(folder / SUBJECTS, *Table.of(subjects, *first))
    statuses = (
        [name, "failed" if each.error else "done", each.error, " ".join(each.warnings), " ".join(oddities[name])]
        for name, each in outcomes.items()
    )
    write_table(folder / "status.csv", ["scan", "status", "error", "warnings", "outlying"], statuses)
    (folder / PAGE).write_text(_page(outcomes, oddities), encoding="utf-8", errors="replace")


def _subject_row(name: str, outcome: Outcome) -> dict[str, Any]:
    """All of a scan's figures side by side, as statistics programs take them."""
    record, named = outcome.record, entities(name)
    row: dict[str, Any] = {"scan": name}
    if "sub" in named:
        row |= {column: f"{key}-{named[key]}" for key, column in _ENTITIES.items() if key in named}
    row |= {"status": "failed" if outcome.error else "done", "warnings": len(outcome.warnings)}
    if channels := record.get("inputs", {}).get("channels"):
        row["channels"] = " ".join(Path(each).name for each in channels)
    row |= {figure: record[figure] for figure in record.get("figures", ())}
    for listing, keys in (("classes", _CLASS_FIGURES), ("compartments", ("volume_ml", "mean")), ("morphometry", None)):
        for each in record.get(listing, ()):
            prefix = re.sub(r"\W+", "_", each["name"].lower())
            row |= {f"{prefix}_{key}": each[key] for key in keys or list(each)[2:] if key in each}
    return row | {f"porosity_{key}": value for key, value in record.get("porosity", {}).items()}


def outliers(outcomes: dict[str, Outcome]) -> dict[str, list[str]]:
    """For each scan, how it departs from the rest: in its number of classes, or in a class's volume."""
    found: dict[str, list[str]] = {name: [] for name in outcomes}
    volumes = {
        name: {row["name"]: row["volume_ml"] for row in each.record["classes"]}
        for name, each in outcomes.items()
        if not each.error
    }
    if len(volumes) < _FEWEST_FOR_OUTLIERS:
        return found
    usual = Counter(map(len, volumes.values())).most_common(1)[0][0]
    by_class: dict[str, dict[str, float]] = {}
    for name, classes in volumes.items():
        if len(classes) != usual:
            found[name].append(f"It has {len(classes)} classes, where most have {usual}.")
            continue
        for tissue, volume in classes.items():
            by_class.setdefault(tissue, {})[name] = volume
    for tissue, values in by_class.items():
        median = statistics.median(values.values())
        spread = max(1.4826 * statistics.median(abs(each - median) for each in values.values()), _LEAST_SPREAD * median)
        for name, volume in values.items():
            if len(values) >= _FEWEST_FOR_OUTLIERS and abs(volume - median) > _OUTLYING_SCORE * spread:
                found[name].append(f"It has {_millilitres(volume)} of {tissue}; the median is {_millilitres(median)}.")
    return found


def _millilitres(volume: float) -> str:
    return f"{volume:,.0f} mL" if volume >= 1000 else f"{volume:.4g} mL"


def _page(outcomes: dict[str, Outcome], oddities: dict[str, list[str]]) -> str:
    cards: dict[str, list[str]] = {"failed": [], "flagged": [], "outlying": [], "unremarkable": []}
    for name, each in sorted(outcomes.items(), key=lambda item: not oddities[item[0]]):
        reasons = ([each.error] * bool(each.error), each.warnings, oddities[name], [None])
        kind = next(kind for kind, reason in zip(cards, reasons, strict=True) if reason)
        remarks = "".join(f"<li>{escape(str(remark))}</li>" for reason in reasons[:3] for remark in reason)
        body = f"<ul>{remarks}</ul>" if remarks else ""
        files, link = each.record.get("files", ()), "./" + quote(name, errors="surrogateescape")
        if "preview.png" in files:
            target = "report.html" if "report.html" in files else "preview.png"
            body += f'<a href="{link}/{target}"><img src="{link}/preview.png" loading="lazy" alt="Slices"></a>'
        volumes = (f"{row['name']} {_millilitres(row['volume_ml'])}" for row in each.record.get("classes", ()))
        body += f"<p>{escape(' · '.join(volumes))}</p>"
        cards[kind].append(f'<article class="{kind}"><h2><small>{kind}</small>{escape(name)}</h2>{body}</article>\n')
    counts = ", ".join(f"{len(each)} {kind}" for kind, each in cards.items() if each)
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>HMRFLevelSet cohort</title><style>{_STYLE}</style>\n"
        f"<h1>Cohort of {len(outcomes)}</h1><p>{counts}. Scans that need a look come first. "
        'Tables: <a href="subjects.csv">subjects</a>, <a href="volumes.csv">volumes</a>, '
        '<a href="status.csv">status</a>.</p>\n'
        f"<main>\n{''.join(card for each in cards.values() for card in each)}</main></html>\n"
    )
