"""A generated head: the atlas, turned, shrunk, bent and made crisp. The atlas fits it, unlike `phantoms.brain`."""

from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from HMRFLevelSetLogic.anatomy.atlas.maps import CENTRE, maps

CSF, CORTEX, WHITE, DEEP_GREY, BONE, SCALP, AIR, FACE, LESION = range(9)
LABELS = np.array([1, 2, 3, 2, 0, 0, 0, 0, 4], np.uint8)
SIGNAL = {
    "t1": (30, 90, 130, 117, 12, 190, 0, 75, 95),
    "t2": (260, 120, 85, 92, 10, 150, 0, 45, 170),
    "pd": (124, 125, 105, 115, 10, 150, 0, 60, 150),
    "flair": (20, 125, 100, 106, 10, 70, 0, 45, 185),
}
STEP = 2.5
SPACING = (STEP,) * 3
LESIONS = ((32, -8, 26), (30, -36, -28), (24, 18, -24))  # in the atlas


@cache
def head_tissues(lesions=False):
    shape = (78, 88, 76)
    at = (np.indices(shape).reshape(3, -1) - np.array([[44], [43], [37]])) * STEP
    at = Rotation.from_rotvec((0.1, -0.05, 0.2)).as_matrix() * (1.12, 1.08, 1.15) @ at + CENTRE[:, None]
    at += 2 * np.sin(at[[1, 2, 0]] / 25)
    tissues = maps("fine").shares(at.astype(np.float32)).argmax(axis=1)
    tissues[(tissues == FACE) & (np.hypot((at[1] + 15) / 95, at[2] / 72) > 1)] = AIR
    for centre in LESIONS if lesions else ():
        tissues[np.linalg.norm(at.T - centre, axis=1) < 6.5] = LESION
    return tissues.reshape(shape)


def mri(tissues, weighting="t1", noise=0.03, shading=0.3, seed=0):
    signal = ndimage.gaussian_filter(np.array(SIGNAL[weighting], np.float32)[tissues], 0.4)
    signal *= np.linspace(1 - shading / 2, 1 + shading / 2, tissues.shape[1])[:, None]
    real, imaginary = 110 * noise * np.random.default_rng(seed).standard_normal((2, *tissues.shape), np.float32)
    return np.hypot(signal + real, imaginary)
