"""What a batch writes beside the scans' folders: two tables, a page of previews, and its record."""

from __future__ import annotations

import json
import statistics
from collections import Counter
from html import escape
from urllib.parse import quote

from .. import __version__
from ..errors import InputError
from ..files.staging import clear_leftovers, whole_file
from ..files.tables import write_table
from ..run.job import Job
from ..run.record import COHORT_RECORD, FORMAT_VERSION, RECORD, require_own_folder, spare_inputs
from .scheduling import Outcome

PAGE = "cohort.html"
_FILES = ("volumes.csv", "status.csv", PAGE)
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


def require_cohort_folder(job: Job) -> None:
    require_own_folder(job)
    folder = job.folder
    present = [folder / name for name in _FILES if (folder / name).exists()]
    spare_inputs([job.inputs.scan], present)
    if (folder / RECORD).exists():
        raise InputError(f"{folder} holds the results of a single scan; choose another folder")
    if present and not (job.overwrite or (folder / COHORT_RECORD).exists()):
        raise InputError(f"{folder} already holds {present[0].name}. Choose another folder, or add --overwrite")


def write_cohort_record(job: Job, outcomes: dict[str, Outcome] | None) -> None:
    """Written first without `outcomes`, to claim the folder."""
    record = {
        "format_version": FORMAT_VERSION,
        "program_version": __version__,
        "finished": outcomes is not None,
        "preset": job.preset,
        "settings": job.settings.applicable(),
        "scans": {name: each.status for name, each in (outcomes or {}).items()},
        "errors": {name: each.error for name, each in (outcomes or {}).items() if each.error},
    }
    with whole_file(job.folder / COHORT_RECORD) as temporary:
        job.folder.mkdir(parents=True, exist_ok=True)
        clear_leftovers(job.folder)
        temporary.write_text(json.dumps(record, indent=2) + "\n", encoding="utf-8")


def write_summary(job: Job, outcomes: dict[str, Outcome]) -> None:
    oddities = outliers(outcomes)
    rows = [{"scan": name, **row} for name, each in outcomes.items() for row in each.record.get("classes", ())]
    with whole_file(job.folder / "volumes.csv") as temporary:
        write_table(temporary, list(rows[0]) if rows else ["scan"], (list(row.values()) for row in rows))
    statuses = (
        [name, "failed" if each.error else "done", each.error, " ".join(_warnings(each)), " ".join(oddities[name])]
        for name, each in outcomes.items()
    )
    with whole_file(job.folder / "status.csv") as temporary:
        write_table(temporary, ["scan", "status", "error", "warnings", "outlying"], statuses)
    with whole_file(job.folder / PAGE) as temporary:
        temporary.write_text(_page(outcomes, oddities), encoding="utf-8", errors="replace")
    write_cohort_record(job, outcomes)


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


def _warnings(outcome: Outcome) -> list[str]:
    return [flag["message"] for flag in outcome.record.get("warnings", ())]


def _page(outcomes: dict[str, Outcome], oddities: dict[str, list[str]]) -> str:
    cards: dict[str, list[str]] = {"failed": [], "flagged": [], "outlying": [], "unremarkable": []}
    for name, each in sorted(outcomes.items(), key=lambda item: not oddities[item[0]]):
        reasons = ([each.error] * bool(each.error), _warnings(each), oddities[name], [None])
        kind = next(kind for kind, reason in zip(cards, reasons, strict=True) if reason)
        remarks = "".join(f"<li>{escape(str(remark))}</li>" for reason in reasons[:3] for remark in reason)
        body = f"<ul>{remarks}</ul>" if remarks else ""
        files, link = each.record.get("files", ()), "./" + quote(name, errors="surrogateescape")
        if "preview.png" in files:
            target = "report.html" if "report.html" in files else "preview.png"
            body += f'<a href="{link}/{target}"><img src="{link}/preview.png" loading="lazy" alt="Three planes"></a>'
        volumes = (f"{row['name']} {_millilitres(row['volume_ml'])}" for row in each.record.get("classes", ()))
        body += f"<p>{escape(' · '.join(volumes))}</p>"
        cards[kind].append(f'<article class="{kind}"><h2><small>{kind}</small>{escape(name)}</h2>{body}</article>\n')
    counts = ", ".join(f"{len(each)} {kind}" for kind, each in cards.items() if each)
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>HMRFLevelSet cohort</title><style>{_STYLE}</style>\n"
        f"<h1>Cohort of {len(outcomes)}</h1><p>{counts}. Scans that need a look come first. "
        'Tables: <a href="volumes.csv">volumes</a>, <a href="status.csv">status</a>.</p>\n'
        f"<main>\n{''.join(card for each in cards.values() for card in each)}</main></html>\n"
    )
