"""Named values of `Settings`."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    title: str
    help: str
    values: dict[str, Any]


# The module under anatomy/ that holds each one's record.
ANATOMIES = {
    "none": "general",
    "brain": "brain",
    "brain-t1": "brain",
    "brain-t2": "brain",
    "ct-bone": "bone",
    "ct-body": "body",
}

# Liang and Liu, section 3, with the lower length weight and the wider kernel of their ranges. They give no time step,
# delta width or stopping rule; those are Li et al.'s.
_AS_PUBLISHED = {
    "classes": 2,
    "bias": "multiplicative",
    "field_degree": 0,
    "field_width": 4,
    "field_in_em": False,
    "sample_size": 2_000_000,
    "denoising": 0,
    "mixed_voxels": False,
    "potts_weight": 0.5,
    "length_weight": 0.005,
    "keep_curvature": 0,
    "distance_weight": 1,
    "potential": "single-well",
    "delta": "arctan",
    "delta_width": 1,
    "band_width": 0,
    "time_step": 0.1,
    "iterations": 30,
}

_FOLDED = {"denoising": 0.6}  # the cortex changes direction within a voxel or two

PRESETS = {
    "general": Preset("General", "Any scan; classes are numbered by brightness.", {}),
    "ct-bone": Preset("Bone model", "Solid, printable bone from a CT or a cone-beam CT.", {"anatomy": "ct-bone"}),
    "brain": Preset(
        "Brain tissues", "CSF, grey and white matter, from MRI of any contrast.", {"anatomy": "brain", **_FOLDED}
    ),
    "brain-t1": Preset("Brain MRI, T1", "CSF, grey matter and white matter.", {"anatomy": "brain-t1", **_FOLDED}),
    "brain-t2": Preset("Brain MRI, T2", "CSF, grey matter and white matter.", {"anatomy": "brain-t2", **_FOLDED}),
    "ct-body": Preset(
        "Body CT",
        "Air, lung, fat, soft tissue and bone, from Hounsfield units.",
        # Hounsfield units leave stage two little to add between fat and muscle. Bone has its level set regardless.
        # CT's noise is streaky, so it is louder than neighbouring voxels tell.
        {"anatomy": "ct-body", "method": "hmrf", "denoising": 2.0},
    ),
    "industrial-ct": Preset("Industrial CT", "Parts in air, with cupping and shading.", {"curvature_reach": 0.92}),
    "paper": Preset("As published", "Liang and Liu's method with their parameters, for comparison.", _AS_PUBLISHED),
}
