"""Generated heads and trunks, built from ellipsoids in millimetres."""

import numpy as np
from scipy import ndimage

AIR, CSF, GREY, WHITE, BONE, FAT, MUSCLE = range(7)
SIGNAL = {"t1": (0, 35, 95, 130, 12, 210, 75), "t2": (0, 250, 115, 85, 10, 150, 40)}


def axes(lows, highs, step):
    return np.ix_(*[np.arange(low, high, step, dtype=np.float32) for low, high in zip(lows, highs, strict=True)])


def radius(at, centre, radii):
    return np.sqrt(sum(((a - c) / r) ** 2 for a, c, r in zip(at, centre, radii, strict=True)))


def head_tissues(shoulders=False):
    """At 2 mm: a folded brain in skull and scalp, on a neck, with a nerve that joins it to an eye's muscle."""
    at = z, y, x = axes((-230, -110, -170) if shoulders else (-110, -110, -94), (88, 110, 170 if shoulders else 94), 2)
    depth = (1 - radius(at, (0, 0, 0), (62, 84, 68))) * 70
    tissues = np.zeros(depth.shape, np.uint8)
    if shoulders:
        trunk = radius(at, (-230, 0, 0), (115, 100, 168))
        tissues[trunk < 1] = FAT
        tissues[trunk < 0.93] = MUSCLE
    tissues[(np.hypot(y, x) < 52) & (z < 0)] = MUSCLE
    for level, tissue in ((-17, MUSCLE), (-14, FAT), (-9, BONE), (-3, CSF)):
        tissues[depth > level] = tissue
    a, b, c = z / 7, y / 7, x / 7
    folds = 4.5 * (np.sin(a) * np.cos(b) + np.sin(b) * np.cos(c) + np.sin(c) * np.cos(a))
    matter = np.minimum(depth, np.hypot(folds, np.maximum(depth - 18, 0)) - 0.7)
    tissues[matter > 0] = GREY
    tissues[matter > 3] = WHITE
    tissues[radius(at, (5, 0, 0), (12, 30, 14)) < 1] = CSF
    tissues[(np.hypot(z + 10, x - 20) < 2.1) & (y > 0) & (depth < 0) & (depth > -17)] = MUSCLE
    return tissues


def mri(tissues, contrast="t1", noise=0.03, shading=0.2):
    signal = ndimage.gaussian_filter(np.array(SIGNAL[contrast], np.float32)[tissues], 0.4)
    signal *= np.linspace(1 - shading / 2, 1 + shading / 2, tissues.shape[1])[:, None]
    real, imaginary = 130 * noise * np.random.default_rng(0).standard_normal((2, *tissues.shape), np.float32)
    return np.hypot(signal + real, imaginary)


def trunk(lung=-850):
    """At 3 mm: Hounsfield units, the lungs, and a stomach bubble. A windpipe leads outside; foam lies beneath."""
    at = z, y, x = axes((-200, -150, -180), (220, 170, 180), 3)
    section = radius(at, (0, 0, 0), (np.inf, 115, 160))
    units = np.full(section.shape, -1000, np.float32)
    everywhere = np.ones(units.shape, bool)
    units[everywhere & (y > 112) & (y < 158) & (abs(x) < 170)] = 200
    units[everywhere & (y > 114) & (y < 154) & (abs(x) < 166)] = -900
    for level, value in ((1, -100), (0.92, 40)):
        units[(section < level) & (z < 200)] = value
    units[(abs(section - 0.84) < 0.03) & (z % 27 < 12) & (z > -90) & (z < 200)] = 500
    lungs = (radius(at, (40, 0, 0), (135, 90, 126)) < 1) & (abs(x) > 24)
    lungs = ((section < 0.79) & (abs(z - 40) < 100) & (abs(x) > 24)) | lungs
    lungs &= radius(at, (-100, 0, 0), (100, 100, 140)) > 1
    units[lungs] = lung
    airway = ((np.hypot(y, x) < 9) & (z > 80)) | ((np.hypot(y, z - 80) < 7) & (abs(x) < 30))
    units[airway] = -1000
    stomach = radius(at, (-60, -20, 50), (28, 30, 32)) < 1
    units[stomach] = -1000
    units = ndimage.gaussian_filter(units, 0.4) + np.random.default_rng(0).normal(0, 15, units.shape)
    return units.astype(np.int16), lungs & ~airway, stomach
