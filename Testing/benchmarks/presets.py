"""How well and how quickly the presets find the brain and the lungs in raw scans. Needs --data."""

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic import Settings, segment
from HMRFLevelSetLogic.anatomy.body import LUNG
from HMRFLevelSetLogic.anatomy.brain.finding import find_brain
from HMRFLevelSetLogic.anatomy.lungs import find_lungs

from .cases import chest
from .common import BRAINWEB, brainweb, gaussian_pass, load, parser, print_table, timed


def simulated_t2(tissues):
    """BrainWeb's ten tissues with the contrast of a fast spin echo, and 3% Rician noise."""
    signal = ndimage.gaussian_filter(np.array([0, 250, 115, 85, 150, 40, 110, 10, 115, 70], np.float32)[tissues], 0.55)
    real, imaginary = 3.5 * np.random.default_rng(0).standard_normal((2, *signal.shape), np.float32)
    return np.hypot(signal + real, imaginary)


def cases(folder):
    """Name, scan, spacing, preset, the labels to score, and the reference."""
    for name in BRAINWEB:
        case = brainweb(folder, name)
        yield name, case.scan, case.spacing, "brain-t1", (2, 3), case.truth > 1
    t2 = simulated_t2(load(folder, "brainweb_truth_crisp")[0])
    yield "T2 simulated from BrainWeb's tissues", t2, case.spacing, "brain-t2", (2, 3), case.truth > 1
    for name in ("head_t1_1mm", "head_t1_biased"):
        yield name, *load(folder, name), "brain-t1", (1, 2, 3), load(folder, f"{name}_mask")[0] > 0
    scan, spacing, lungs = chest(folder)
    yield "chest_ct", scan, spacing, "ct-body", (LUNG,), lungs


def row(name, scan, spacing, preset, labels, reference):
    found = np.isin(segment(scan, spacing, settings=Settings.preset(preset)).labels, labels)
    dice = 2 * np.sum(found & reference) / (found.sum() + reference.sum())
    seconds, _ = timed(
        lambda: find_lungs(scan, spacing) if preset == "ct-body" else find_brain(scan, spacing, None), 3
    )
    return name, preset, f"{dice:.3f}", seconds, seconds / gaussian_pass(scan.astype(np.float32))


if __name__ == "__main__":
    options = parser(__doc__)
    folder = options.parse_args().data or options.error("--data is required")
    print_table(
        ("Scan", "Preset", "Dice", "Seconds to find", "Gaussian passes"), (row(*each) for each in cases(folder))
    )
