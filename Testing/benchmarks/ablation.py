"""What each of our additions is worth: the error with that one switched off.

python -m Testing.benchmarks.ablation [--data FOLDER]

Brains: per cent mislabelled. Castings: mean surface error in voxels.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from HMRFLevelSetLogic import Settings, phantoms, segment

from . import cases
from .common import Case, brainweb, load, parser, print_table

WITHOUT: dict[str, dict[str, Any]] = {
    "Nothing (the defaults)": {},
    "Stage two": {"method": "hmrf"},
    "Denoising": {"denoising": 0},
    "Mixed voxels": {"mixed_voxels": False},
    "The field inside EM": {"field_in_em": False},
    "The field's trend": {"field_degree": 0, "field_width": 6},
    "Blur in the data term": {"blur": 0},
    "Kept curvature": {"keep_curvature": 0},
    "The preset's curvature reach": {"curvature_reach": None},
}


def brain_error(case: Case, changes: dict[str, Any]) -> float:
    settings = Settings.preset("brain-t1", **changes)
    return case.mislabelled(segment(case.scan, case.spacing, settings=settings, mask=case.mask).labels)


def casting_error(part: phantoms.Phantom, changes: dict[str, Any]) -> float:
    settings = Settings.preset("industrial-ct", classes=2, **changes)
    return cases.surface_error(segment(part.scan, settings=settings).level_set(2), part)


def columns(data: Path | None) -> Iterator[tuple[str, Callable[[dict[str, Any]], float]]]:
    brains = list(cases.brains(data))
    if data:
        scan, spacing = load(data, "brainweb_t1_3mm_pn3_rf20")
        truth = brainweb(data, "brainweb_t1_pn3_rf20").truth[::3][: len(scan)]
        brains += [Case("BrainWeb 3 mm slices", scan, truth, spacing, truth > 0), cases.fuzzy_brain(data)[0]]
        brains += list(cases.brains(None))[:1]
    yield from ((case.name, partial(brain_error, case)) for case in brains)
    yield from ((name, partial(casting_error, part)) for name, part in cases.castings())


if __name__ == "__main__":
    names, errors = zip(*columns(parser(__doc__).parse_args().data), strict=True)
    print_table(
        ("Without", *names), ((name, *(error(changes) for error in errors)) for name, changes in WITHOUT.items())
    )
