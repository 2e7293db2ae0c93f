"""The CT presets: their time and memory on a clinical volume and, with --data, their overlap with reference labels."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from HMRFLevelSetLogic import Settings, segment

from .cases import chest, large_ct
from .common import gaussian_pass, load, parser, print_table, save
from .peers import segment_command

MODEL_BONE = [*range(25, 51), *range(69, 79), *range(91, 117)]  # TotalSegmentator's labels


def dice(a, b):
    return 2 * np.sum(a & b) / (a.sum() + b.sum())


def costs(name, scan, spacing):
    unit = gaussian_pass(scan.astype(np.float32))
    with tempfile.TemporaryDirectory() as scratch:
        path = save(Path(scratch, "ct.nrrd"), scan, spacing)
        for preset in ("ct-bone", "ct-body"):
            seconds, peak = segment_command(path, "--preset", preset, "--save", "labels")
            yield name, preset, seconds, seconds / unit, peak / scan.size


def overlaps(folder):
    scan, spacing = load(folder, "abdomen_ct_3mm")
    bone = np.isin(load(folder, "abdomen_ct_3mm_autolabels")[0], MODEL_BONE)
    smooth = ndimage.gaussian_filter(scan.astype(np.float32), 0.6 / np.array(spacing))
    found = segment(scan, spacing, settings=Settings.preset("ct-bone")).labels == 1
    yield "Abdomen, model-labelled bone", dice(found, bone), max(dice(smooth > at, bone) for at in range(100, 400, 10))
    scan, spacing, lungs = chest(folder)
    result = segment(scan, spacing, settings=Settings.preset("ct-body"))
    yield "Chest, lungs", dice(result.labels == result.find("lung").label, lungs), None


def bone_volumes(folder, enlarged):
    for name, scan, spacing in (("abdomen", *load(folder, "abdomen_ct_3mm")), enlarged):
        yield name, segment(scan, spacing, settings=Settings.preset("ct-bone")).classes[0].volume_mm3 / 1000


if __name__ == "__main__":
    data = parser(__doc__).parse_args().data
    large = large_ct(data)
    print_table(("Scan", "Preset", "Seconds", "Gaussian passes", "Bytes a voxel"), costs(*large))
    if data:
        print_table(("Reference", "Dice", "Dice of the best threshold"), overlaps(data))
        print_table(("Scan", "Bone, mL"), bone_volumes(data, large))
