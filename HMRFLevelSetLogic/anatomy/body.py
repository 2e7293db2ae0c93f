"""The classes of a body CT, in Hounsfield units."""

from __future__ import annotations

import numpy as np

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
