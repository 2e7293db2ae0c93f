"""The classes of a body CT, in Hounsfield units."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import ndimage

from ..errors import InputError
from ..result import Flag
from ..settings import Settings
from ..voxels.grid import Region, Voxels
from .coarse import sample_of
from .identity import BOTH_SIDES, STRUCTURE, SUBSTANCE, TISSUE, Identity, terminology
from .lungs import find_lungs
from .record import Anatomy, Component, Guidance, Subject
from .suggest import looks_hounsfield

AIR, LUNG, FAT, SOFT_TISSUE, BONE = 1, 2, 3, 4, 5
Components = tuple[tuple[int, float], ...]  # label and mean, by rising mean

# Air and lung are one component, which `find_lungs` splits. Spongy bone has its own, so that a thin cortex, which
# blur keeps far below the value of dense bone, is still nearest to bone.
COMPONENTS: Components = ((AIR, -950.0), (FAT, -100.0), (SOFT_TISSUE, 40.0), (BONE, 250.0), (BONE, 1000.0))


def fit_components(values: np.ndarray) -> Components:
    """`COMPONENTS` moved to a sample of pure voxels, within physical limits. An absent class keeps its usual mean.

    Organs that contrast agent has brightened get a second soft-tissue component, and bone then starts above them.
    """
    values = np.asarray(values, float)

    def level(usual: float, window: tuple[float, float], limits: tuple[float, float]) -> float:
        chosen = values[(values > window[0]) & (values <= window[1])]
        return float(np.clip(np.median(chosen), *limits)) if chosen.size > 0.002 * values.size + 10 else usual

    gas, fat, soft, spongy, dense = (mean for _, mean in COMPONENTS)
    gas = level(gas, (-1100, -600), (-960, -850))
    fat = level(fat, (-200, -50), (-120, -80))
    soft = level(soft, (-10, 75), (25, 60))
    dense = level(dense, (600, 2200), (900, 1400))
    components = [(AIR, gas), (FAT, fat), (SOFT_TISSUE, soft)]

    def count(low: float, high: float) -> int:
        return int(np.count_nonzero((values > low) & (values <= high)))

    # Marrow fills the range above soft tissue evenly; enhanced organs heap up at its lower end.
    enhanced = count(80, 200) - count(200, 320)
    if enhanced > 0.1 * count(-10, 200):
        organs = values[(values > 80) & (values <= 320)]
        typical, upper = np.quantile(organs, np.array([0.5, 0.9]) * enhanced / organs.size)
        components.append((SOFT_TISSUE, float(typical)))
        spongy = float(2 * np.clip(upper + 70, 180, 290) - typical)
    return (*components, (BONE, spongy), (BONE, dense))


def _guide(subject: Subject, settings: Settings) -> Guidance:
    if subject.steered or len(subject.channels) > 1 or settings.gaussians > 1:
        raise InputError(
            "ct-body takes its classes from Hounsfield units, so it has no use for means, seeds, priors, more "
            "channels, more Gaussians or another start; use the preset general with them"
        )
    scan = subject.channels[0]
    sample = np.nan_to_num(sample_of(scan, 100)[0].astype(np.float32), nan=-3024).clip(-3024, 3071)
    slope = ndimage.morphological_gradient(sample, 2)
    components = fit_components(sample[slope <= np.quantile(slope, 0.7)])
    doubt = Flag("not-hounsfield", "The intensities do not look like a body in Hounsfield units; try general.")
    return Guidance(
        components=tuple(Component(label, (level,)) for label, level in components),
        fixed_levels=True,
        intensity_range=(-1000.0, 1000.0),
        calibrated=True,
        relabel=partial(_with_lungs, find_lungs(scan, subject.grid.spacing)),
        flags=() if looks_hounsfield(sample) else (doubt,),
    )


def _with_lungs(lungs: Voxels, labels: np.ndarray, region: Region) -> np.ndarray:
    return np.where((labels == AIR) & lungs[region], np.uint8(LUNG), labels)


_TISSUES = (
    Identity("air", (0.35, 0.45, 0.6), terminology(SUBSTANCE, "SCT^74947009^Gas")),
    Identity("lung", (0.4, 0.75, 0.9), terminology(STRUCTURE, "SCT^39607008^Lung", BOTH_SIDES)),
    Identity("fat", (0.9, 0.86, 0.27), terminology(TISSUE, "SCT^248300009^Body fat")),
    Identity("soft tissue", (0.75, 0.41, 0.35), terminology(TISSUE, TISSUE)),  # the list has no narrower type
    Identity("bone", (0.95, 0.92, 0.8), terminology(TISSUE, "SCT^272673000^Bone")),
)
ANATOMY = Anatomy(_TISSUES, _guide)
