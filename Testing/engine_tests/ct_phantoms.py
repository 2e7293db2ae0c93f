"""Generated CT with known tissues. Lengths are millimetres, and levels are Hounsfield units."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

SPACING = (1.0, 1.0, 1.0)
CHEST_SPACING = (2.5, 2.5, 2.5)


class Case(NamedTuple):
    units: np.ndarray
    parts: dict[str, np.ndarray]


def axes(lows, highs, step):
    return np.ix_(*[np.arange(low, high, step, dtype=np.float32) for low, high in zip(lows, highs, strict=True)])


def radius(at, centre, radii):
    return np.sqrt(sum(((a - c) / r) ** 2 for a, c, r in zip(at, centre, radii, strict=True)))


def painted(shape, layers, noise, blur=0.5):
    """Each layer is a name, a signed distance in voxels and a level. A part is the voxels that show it purely."""
    units, parts = np.full(shape, -1000, np.float32), {}
    for name, distance, level in layers:
        share = np.broadcast_to(np.clip(0.5 - distance, 0, 1), shape)
        units += share * (level - units)
        parts = {other: where & (share == 0) for other, where in parts.items()} | {name: share == 1}
    units = ndimage.gaussian_filter(units, blur) + noise * np.random.default_rng(0).standard_normal(shape)
    return Case(units.astype(np.int16), parts)


def rod(at, centre, size):
    return np.hypot(at[1] - centre[0], at[2] - centre[1]) - size


@cache
def neck(blood=180, cortex=800, noise=15):
    """Two vertebrae with a disc and a canal, a dense shaft, a thin-walled sinus and an artery, on a table."""
    at = z, y, x = axes((-28, -48, -50), (28, 54, 50), 1)
    along = np.abs(np.abs(z + 0.1 * x) - 13.5)
    body = np.maximum(rod(at, (-4, -8), 13), along - 11)
    arch = np.maximum(np.abs(rod(at, (17, -8), 9.5)) - 1.5, np.maximum(along - 5, 8 - y))
    sinus = 8 * radius(at, (0, -22, 18), (8, 8, 8)) - 8
    layers = [
        ("table", np.abs(y - 45.5) - 1, 500),
        ("skin", rod(at, (0, 0), 44), 60),
        ("fat", rod(at, (0, 0), 42.5), -100),
        ("muscle", rod(at, (0, 0), 37), 45),
        ("canal", rod(at, (17, -8), 8), 20),
        ("disc", np.maximum(rod(at, (-4, -8), 13), np.abs(z) - 10), 80),
        ("artery", rod(at, (-24, -15), 8), blood),
        ("arch", arch, 700),
        ("cortex", body, cortex),
        ("spongy bone", body + 0.8, 140),
        ("shaft", rod(at, (8, 22), 8), 1500),
        ("marrow", rod(at, (8, 22), 5), -70),
        ("wall", sinus - 1.2, 1000),
        ("sinus", sinus, -1000),
    ]
    units, parts = painted(sinus.shape, layers, noise)
    bone = np.minimum(np.minimum(body, arch), np.minimum(rod(at, (8, 22), 8), np.abs(sinus - 0.6) - 0.6)) < 0
    return Case(units, parts | {"bone": bone})


@cache
def chest():
    """A trunk in LPS order with ribs, a spine, lungs and their vessels, and bowel in its fat, on a table."""
    at = z, y, x = axes((-130, -110, -150), (120, 130, 150), 2.5)

    def section(inset):
        return (radius(at, (0, 0, 0), (np.inf, 100 - inset, 140 - inset)) - 1) * (110 - inset)

    def lung(side, width):
        return np.maximum((radius(at, (50, -3, side * 58), (65, 55, width)) - 1) * width, section(31))

    vertebrae = np.maximum(rod(at, (52, 0), 16), np.abs(z % 30 - 15) - 12)
    ribs = np.maximum(np.maximum(np.abs(section(23)) - 3.5, np.abs((z + 0.2 * y) % 28 - 14) - 6), -20 - z)
    layers = [
        ("table", np.maximum(np.abs(y - 112) - 9, np.abs(x) - 140), 300),
        ("foam", np.maximum(np.abs(y - 112) - 6, np.abs(x) - 137), -900),
        ("skin", section(0), 50),
        ("subcutaneous fat", section(2.5), -105),
        ("muscle", section(16), 45),
        ("visceral fat", np.maximum(np.maximum(section(32), z + 30), y - 25), -90),
        ("bowel", rod(at, (-20, 30), 16) + np.maximum(z + 45, 0), 35),
        ("bowel gas", rod(at, (-20, 30), 11) + np.maximum(z + 55, 0), -1000),
        ("left lung", lung(1, 38), -850),
        ("right lung", lung(-1, 46), -820),
        ("vessel", np.maximum(rod(at, (0, 60), 3.5), np.abs(z - 50) - 35), 40),
        ("nodule", 9 * radius(at, (50, 0, -60), (9, 9, 9)) - 9, 30),
        ("ribs", ribs, 600),
        ("cortex", vertebrae, 500),
        ("spongy bone", vertebrae + 2, 160),
    ]
    shape = (len(z), y.size, x.size)
    return painted(shape, [(name, distance / 2.5, level) for name, distance, level in layers], 12, 0.4)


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


def cone_beam(units):
    """On a scale of its own, and darker in the middle."""
    _, y, x = np.ix_(*[np.linspace(-1, 1, n) for n in units.shape])
    return np.uint16(400 + 1.7 * (units + 1000) * (0.85 + 0.15 * (x * x + y * y)))


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())
