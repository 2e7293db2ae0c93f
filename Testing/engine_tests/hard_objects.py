"""Generated objects that are hard in one way each, and ways to mark them."""

import numpy as np
from scipy import ndimage

Z, Y, X = np.indices((40, 44, 56)) - np.reshape([20, 22, 28], (3, 1, 1, 1))
RADIUS = np.sqrt(Z**2 + Y**2 + X**2)
EGG = (Z / 9) ** 2 + (Y / 11) ** 2 + (X / 15) ** 2 < 1
PLANES = (Z == 0) | (Y == 0) | (X == 0)


def _noise(deviation, correlation=0.0, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=X.shape), correlation)
    return deviation * noise / noise.std()


def _spiked():
    return (RADIUS < 8) | (abs(Z) < 2) & (np.minimum(abs(X), abs(Y)) < 2) & (RADIUS < 16)


def scene(name):
    """The scan and the object."""
    truth = _spiked() if name == "spiked" else EGG
    values = {
        "faint": 8.0 * truth,
        "mottled": 30.0 * truth + _noise(12, 2, 1),
        "spiked": 200.0 * truth,
        "beside a twin": 50.0 * (truth | (Y > 11)),
    }.get(name, 40.0 * truth)
    return ndimage.gaussian_filter(values, 0.6) + _noise(10, 0.8 * (name == "grainy")), truth


def outline(truth, way):
    depth = ndimage.distance_transform_edt(truth) - ndimage.distance_transform_edt(~truth)
    return depth > {"eroded": 1.5, "dilated": -2.5}[way]


def strokes(truth, way):
    """1 for the object, and 2 for the background."""
    apart, across = ndimage.distance_transform_edt(~truth), truth & (Z == 0) & (Y == 0)
    short = across & (abs(X) <= X[across].max() / 2)
    near, wide = abs(apart - 4) < 0.8, abs(apart - 9) < 0.8
    around = {"rings": near & PLANES, "wide rings": wide & PLANES, "scribbles": wide & (Z == 0) & (abs(X) < 6)}[way]
    return np.select([short, around], [1, 2]).astype(np.uint8)
