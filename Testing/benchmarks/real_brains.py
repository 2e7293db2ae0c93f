"""The preset brain beside N4 + Atropos on real brains: across contrasts, across visits, and under a field and noise.

python -m Testing.benchmarks.real_brains --data FOLDER --cache FOLDER [--only ROWS] [--peer-python FILE]

Both methods run at their defaults, inside the same mask. No truth is known, so each is scored against its own result on
another scan of that person. An atlas makes such agreement easier, so we are also scored against the peer's result on
that other scan. The peer's labels and the masks stay in the cache; with them, only our side runs again.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from HMRFLevelSetLogic import Settings, segment
from HMRFLevelSetLogic.anatomy.brain.lesions import LESION

from . import peer_methods
from .common import chosen_rows, parser, print_table
from .peer_environment import peer_python

BRAIN = Settings.preset("brain")
CSF, GREY, WHITE = TISSUES = 1, 2, 3
BY_BRIGHTNESS = {"t1": TISSUES, "t1gd": TISSUES, "t2": (WHITE, GREY, CSF), "flair": (CSF, WHITE, GREY)}
FIELD, NOISE = 0.4, 0.07  # from the darkest place to the brightest; as a share of white matter


class Labels(NamedTuple):
    ours: sitk.Image
    peer: sitk.Image


def image_like(values: np.ndarray, like: sitk.Image) -> sitk.Image:
    image = sitk.GetImageFromArray(values)
    image.CopyInformation(like)
    return image


def resampled(image: sitk.Image, like: sitk.Image, motion: sitk.Transform) -> sitk.Image:
    return sitk.Resample(image, like, motion, sitk.sitkNearestNeighbor)


class Study:
    def __init__(self, arguments: Namespace) -> None:
        self._arguments = arguments
        self.stripped = cache(self._stripped)
        arguments.cache.mkdir(parents=True, exist_ok=True)

    def read(self, name: str) -> sitk.Image:
        return sitk.ReadImage(self._arguments.data / f"{name}.nii.gz", sitk.sitkFloat32)

    def cached(self, name: str, make: Callable[[], sitk.Image]) -> sitk.Image:
        if not (path := self._arguments.cache / f"{name}.nrrd").exists():
            sitk.WriteImage(make(), path, useCompression=True)
        return sitk.ReadImage(path)

    def labels(self, name: str, scan: sitk.Image, mask: sitk.Image) -> Labels:
        """Our lesions count as white matter, and the peer's classes are named by the contrast's order."""
        ours = segment(scan, settings=BRAIN, mask=sitk.GetArrayFromImage(mask), threads=self._arguments.threads).labels
        peer = sitk.GetArrayFromImage(self.cached(name, lambda: self._peer(scan, mask)))
        tissues = np.uint8([0, *BY_BRIGHTNESS[next(word for word in name.split("_") if word in BY_BRIGHTNESS)]])
        return Labels(*(image_like(each, scan) for each in (np.where(ours == LESION, WHITE, ours), tissues[peer])))

    def mask(self, person: str) -> sitk.Image:
        return self.read("head_t1_1mm_mask" if person == "head" else f"{person}_t1") > 0

    def scan(self, person: str, contrast: str) -> sitk.Image:
        return self.read("head_t1_1mm" if person == "head" else f"{person}_{contrast}")

    def _stripped(self, person: str, contrast: str) -> Labels:
        return self.labels(f"{person}_{contrast}", self.scan(person, contrast), self.mask(person))

    def _peer(self, scan: sitk.Image, mask: sitk.Image) -> sitk.Image:
        threads = {"ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": str(self._arguments.threads or os.cpu_count())}
        with tempfile.TemporaryDirectory() as folder:
            files = [f"{folder}/{name}.nii" for name in ("scan", "mask")]
            values, inside = map(sitk.GetArrayFromImage, (scan, mask))
            # N4 takes logarithms. As in antsAtroposN4.sh, the brightest voxels are clipped, lest vessels take a class.
            for each, file in zip((values.clip(1, np.quantile(values[inside > 0], 0.99)), inside), files, strict=True):
                sitk.WriteImage(image_like(each, scan), file)
            words = [peer_python(self._arguments.peer_python), peer_methods.__file__, *files, folder]
            subprocess.run(words, check=True, env=os.environ | threads)
            return sitk.ReadImage(f"{folder}/labels.nii.gz")


def dice(one: sitk.Image, other: sitk.Image) -> float:
    """The mean of grey and white matter, where both have labels."""
    first, second = map(sitk.GetArrayFromImage, (one, other))
    counts = np.bincount((4 * first + second).ravel(), minlength=16).reshape(4, 4)[1:, 1:]
    return float(np.mean((2 * counts.diagonal() / (counts.sum(axis=0) + counts.sum(axis=1)))[1:]))


def volume_change(one: sitk.Image, other: sitk.Image) -> float:
    """The mean over the three tissues of the change in its share of the mask, in per cent of that share."""
    counts = (np.bincount(sitk.GetArrayFromImage(each).ravel(), minlength=4)[1:] for each in (one, other))
    first, second = (each / each.sum() for each in counts)
    return float(np.mean(200 * np.abs(first - second) / (first + second)))


def row(name: str, first: Labels, second: Labels, motion: sitk.Transform | None = None) -> tuple:
    moved = Labels(*(resampled(each, first.ours, motion) for each in second)) if motion else second
    overlaps = dice(first.ours, moved.ours), dice(first.peer, moved.peer), dice(first.peer, moved.ours)
    return name, *overlaps, *map(volume_change, first, second)


def contrasts(study: Study) -> Iterator[tuple]:
    for person, others in (("ms07", ("t1gd", "t2", "flair")), ("stroke", ("t2", "flair"))):
        for other in others:
            yield row(f"{person}, t1 and {other}", study.stripped(person, "t1"), study.stripped(person, other))


def spoilt(study: Study) -> Iterator[tuple]:
    for person in ("ms07", "head"):
        scan, mask = study.scan(person, "t1"), study.mask(person)
        values, inside = sitk.GetArrayFromImage(scan), sitk.GetArrayFromImage(mask) > 0
        random = np.random.default_rng(0)
        wave = ndimage.zoom(random.normal(size=(3, 3, 3)), np.divide(values.shape, 3), np.float32, order=2)
        field = (1 + FIELD) ** ((wave - wave[inside].mean()) / np.ptp(wave[inside]))
        noise = NOISE * np.quantile(values[inside], 0.8) * random.standard_normal((2, *values.shape), np.float32)
        for fault, changed in (("field", values * field), ("noise", np.hypot(values + noise[0], noise[1]))):
            changed = image_like(np.where(values > 0, changed, 0).astype(np.float32), scan)
            found = study.labels(f"{person}_t1_{fault}", changed, mask)
            yield row(f"{person}, t1 with added {fault}", study.stripped(person, "t1"), found)


def rigid_motion(fixed: sitk.Image, moving: sitk.Image, mask: sitk.Image) -> sitk.Transform:
    """By SimpleITK's mutual information, which neither method uses."""
    method = sitk.ImageRegistrationMethod()
    method.SetInitialTransform(sitk.CenteredTransformInitializer(fixed, moving, sitk.Euler3DTransform()))
    method.SetMetricAsMattesMutualInformation()
    method.SetMetricFixedMask(mask)
    method.SetMetricSamplingStrategy(method.RANDOM)
    method.SetMetricSamplingPercentagePerLevel([0.01, 0.02], 1)
    method.SetShrinkFactorsPerLevel([1, 1])
    method.SetSmoothingSigmasPerLevel([4, 1])
    method.SetInterpolator(sitk.sitkLinear)
    method.SetOptimizerAsRegularStepGradientDescent(2, 0.01, 200, gradientMagnitudeTolerance=1e-8)
    method.SetOptimizerScalesFromPhysicalShift()
    return method.Execute(fixed, moving)


def visits(study: Study) -> Iterator[tuple]:
    """The peer finds no brain, so both get our mask of the second visit, as far as both visits cover it."""
    for person, contrast in (("clinic01", "t1"), ("clinic01", "t2"), ("clinic01", "flair"), ("clinic03", "flair")):
        names = [f"{person}_visit{visit}_{contrast}" for visit in (2, 1)]
        later, earlier = map(study.read, names)
        brain = study.cached(
            f"{names[0]}_brain", lambda scan=later: image_like(segment(scan, settings=BRAIN).labels, scan) > 0
        )
        brain.CopyInformation(later)
        motion = rigid_motion(later, earlier, brain)
        both = brain & resampled(earlier > -1, later, motion)
        masks = both, resampled(both, earlier, motion.GetInverse())
        yield row(f"{person}, {contrast} at two visits", *map(study.labels, names, (later, earlier), masks), motion)


ROWS = {each.__name__: each for each in (contrasts, visits, spoilt)}

if __name__ == "__main__":
    options = parser(__doc__)
    options.add_argument("--cache", type=Path, required=True, metavar="FOLDER")
    options.add_argument("--only", metavar="ROWS", help=f"some of {','.join(ROWS)}")
    options.add_argument("--peer-python", metavar="FILE", help="a Python with ANTsPy; by default .venv-peers is made")
    options.add_argument("--threads", type=int)
    given = options.parse_args()
    if not given.data:
        options.error("this benchmark needs --data")
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)  # so that a registration repeats, and fits the cached labels
    study = Study(given)
    print_table(
        ("Scans", "Dice: ours", "Peer", "Ours with the peer's", "Volume change, %: ours", "Peer"),
        (each for name in chosen_rows(options, given.only, list(ROWS)) for each in ROWS[name](study)),
    )
