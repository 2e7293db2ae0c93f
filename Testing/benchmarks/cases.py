"""The inputs that we and the peers both get: real scans from a folder, or else phantoms."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic import phantoms

from .common import BRAINWEB, Case, brainweb, load
from .iso50 import crossings

LARGE_CT = (300, 512, 512)


def _brain_phantom(noise: float, shading: float, shape: tuple[int, int, int]) -> tuple[Case, np.ndarray]:
    brain = phantoms.brain(noise, shading, shape)
    name = f"brain phantom {noise:.0%}/{shading:.0%}"
    return Case(name, brain.scan, brain.truth, brain.spacing, brain.truth > 0), brain.fractions


def whole_brain(data: Path | None) -> Case:
    """A brain on a full 1 mm grid, for timing."""
    return brainweb(data, next(iter(BRAINWEB))) if data else _brain_phantom(0.03, 0.2, (150, 180, 150))[0]


def brains(data: Path | None) -> Iterator[Case]:
    """A clean and a noisy brain, cut to the mask so that the peers' search is quicker."""
    if not data:
        yield from (_brain_phantom(*levels, (80, 96, 80))[0] for levels in ((0.03, 0.2), (0.09, 0.4)))
        return
    for name in BRAINWEB:
        case = brainweb(data, name)
        tight = ndimage.find_objects(case.mask.astype(np.uint8))[0]
        box = tuple(slice(max(each.start - 3, 0), each.stop + 3) for each in tight)
        yield case._replace(scan=case.scan[box], truth=case.truth[box], mask=case.mask[box])


def fuzzy_brain(data: Path | None) -> tuple[Case, np.ndarray]:
    """A brain and the true shares of CSF, grey and white matter in each voxel."""
    if not data:
        return _brain_phantom(0.07, 0.2, (80, 96, 80))
    scan, spacing = load(data, "brainweb_2mm_t1_pn7_rf20")
    mask = load(data, "brainweb_2mm_mask")[0] > 0
    shares = np.stack([load(data, f"brainweb_2mm_fuzzy_{tissue}")[0] / 255 for tissue in ("csf", "gm", "wm")])
    return Case("BrainWeb 2 mm, 7%/20%", scan, (1 + shares.argmax(axis=0)) * mask, spacing, mask), shares


def fraction_errors(found: np.ndarray, true: np.ndarray, mask: np.ndarray) -> list[float]:
    """The RMS error of all shares inside the mask, then each tissue's volume error in per cent."""
    found, true = found[:, mask].astype(float), true[:, mask]
    return [float(np.sqrt(np.mean((found - true) ** 2))), *(100 * (found.sum(axis=1) / true.sum(axis=1) - 1)).tolist()]


def engine(data: Path | None) -> tuple[str, np.ndarray, tuple[float, ...]]:
    if data:
        return "engine", *load(data, "engine_ct")
    return "casting phantom, 192³", phantoms.casting(0.03, size=192).scan, (1.0, 1.0, 1.0)


def large_ct(data: Path | None) -> tuple[str, np.ndarray, Sequence[float]]:
    """A small CT enlarged to a clinical size, with 15 HU of noise so that it is no easier than one."""
    if data:
        name, (small, spacing) = "abdomen", load(data, "abdomen_ct_3mm")
    else:
        body = [phantoms.rod((0, 64, 64), (1, 0, 0), radius) for radius in (52, 44)]
        bones = [phantoms.rod((38, 64 + y, 64 + x), (1, 0.1, 0), 6) for y, x in ((25, 0), (0, -28), (0, 28))]
        torso = phantoms.scanned((75, 128, 128), [*body, phantoms.union(*bones)], (-1000, -100, 45, 500))
        name, small, spacing = "torso phantom", torso.scan, (3.0, 3.0, 3.0)
    zoom = np.divide(LARGE_CT, small.shape)
    scan = ndimage.zoom(small, zoom, np.float32, order=1)
    scan += 15 * np.random.default_rng(0).standard_normal(LARGE_CT, np.float32)
    return f"{name} enlarged to 512 × 512 × 300", np.rint(scan).astype(np.int16), (spacing / zoom).tolist()


def chest(data: Path) -> tuple[np.ndarray, tuple[float, ...], np.ndarray]:
    """A chest CT, its spacing and its lungs."""
    return *load(data, "chest_ct.nrrd"), np.isin(load(data, "chest_ct_labels.seg.nrrd")[0], (5, 6))


def castings() -> Iterator[tuple[str, phantoms.Phantom]]:
    for noise in (0.03, 0.1, 0.2):
        yield f"casting, {noise:.0%} noise", phantoms.casting(noise)


def surface_error(level: np.ndarray, part: phantoms.Phantom) -> float:
    """The mean distance, in voxels, from the zero level's vertices to the true surface."""
    return float(np.abs(part.distance(*crossings(level).T)).mean())
