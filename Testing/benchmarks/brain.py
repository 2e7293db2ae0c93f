"""How well and how quickly the preset brain does on whole heads and on lesions. Needs --data.

Times are seconds of one core, and Gaussian filters of the same scan.
"""

import time

import numpy as np

from HMRFLevelSetLogic import Settings, segment
from HMRFLevelSetLogic.anatomy.brain.lesions import LESION

from .common import BRAINWEB, brainweb, gaussian_pass, load, parser, print_table


def cases(folder):
    """Name, scans, spacing, the labels to score, and the reference."""
    for name in BRAINWEB:
        case = brainweb(folder, name)
        yield f"{name}, grey and white matter", [case.scan], case.spacing, (2, 3), case.truth > 1
    for name in ("head_t1_1mm", "head_t1_biased"):
        scan, spacing = load(folder, name)
        yield f"{name}, another program's mask", [scan], spacing, (1, 2, 3), load(folder, f"{name}_mask")[0] > 0
    for name in ("ms19", "ms07"):
        (t1, spacing), (flair, _), (drawn, _) = (load(folder, f"{name}_{part}") for part in ("t1", "flair", "lesions"))
        yield f"{name}, the raters' lesions", [t1, flair], spacing, (LESION,), drawn > 0


def row(name, scans, spacing, labels, reference):
    begun = time.process_time()
    result = segment(scans[0], spacing, channels=scans[1:], settings=Settings.preset("brain"), threads=1)
    seconds, found = time.process_time() - begun, np.isin(result.labels, labels)
    dice = 2 * np.sum(found & reference) / (found.sum() + reference.sum())
    atlas = result.timings["anatomy"] / sum(result.timings.values())
    return name, f"{dice:.3f}", seconds, seconds / gaussian_pass(scans[0].astype(np.float32)), f"{atlas:.0%}"


if __name__ == "__main__":
    options = parser(__doc__)
    folder = options.parse_args().data or options.error("--data is required")
    print_table(
        ("Scan and reference", "Dice", "Seconds", "Gaussian filters", "In the atlas"),
        (row(*each) for each in cases(folder)),
    )
