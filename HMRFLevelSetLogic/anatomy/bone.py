"""A solid model of the bones in a CT or a cone-beam CT."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..errors import InputError
from ..result import Flag, Result
from ..settings import Settings
from .identity import TISSUE, Identity, terminology
from .patient import Patient, find_patient
from .record import Anatomy, Guidance, Layer, Subject
from .skeleton import find_skeleton
from .surface import BonePosition

BONE = Identity("bone", (0.95, 0.92, 0.8), terminology(TISSUE, "SCT^272673000^Bone"))
_NOISE = 0.4  # of the position in 1 mm voxels: mostly the cortex's own unevenness, which larger ones average
_FINEST = 0.5  # mm; in finer voxels the scanner's blur does the averaging
_SURFACE = {"curvature_reach": 0.7, "iterations": 20}
_OF_LEVEL_SET = ("length_weight", "keep_curvature", "curvature_reach", "iterations", "tolerance")


def patient_of(subject: Subject, settings: Settings) -> Patient:
    if subject.steered or subject.priors or len(subject.channels) > 1 or settings.gaussians > 1:
        raise InputError(
            f"{settings.anatomy} takes its classes from Hounsfield units, so it has no use for means, seeds, priors, "
            "more channels, more Gaussians or another start; use the preset general with them"
        )
    return find_patient(subject.channels[0], subject.grid.spacing)


def bone_layer(label: int, patient: Patient, subject: Subject, settings: Settings) -> Layer:
    axial = int(np.abs(np.reshape(subject.grid.direction, (3, 3))[2, ::-1]).argmax())
    solid = find_skeleton(patient, settings.bone_sensitivity, subject.runner, axial)
    given = {name: value for name in _OF_LEVEL_SET if (value := getattr(settings, name)) is not None}
    position = BonePosition(patient.units, solid, patient.voxel)
    return Layer(
        label,
        position,
        solid,
        _NOISE / max(patient.voxel.min(), _FINEST),
        settings=Settings().replace(**_SURFACE | given),
        starts_half_way=True,
    )


def scale_flags(patient: Patient) -> Iterator[Flag]:
    if patient.units.floor is not None or patient.units.ceiling is not None:
        yield Flag(
            "clipped-window",
            "The CT was clipped to a window, so the edges of gas and bone are estimates, and mean values are those of "
            "the window; use the original if you have it.",
        )


def _guide(subject: Subject, settings: Settings) -> Guidance:
    patient = patient_of(subject, settings)
    layer = bone_layer(1, patient, subject, settings)
    return Guidance(layers_only=True, layers=(layer,), flags=tuple(scale_flags(patient)))


def _check(result: Result) -> Iterator[Flag]:
    if not result.classes[0].voxels:
        yield Flag("empty-class", "No bone was found. If this is a CT with bone in it, raise bone_sensitivity.")


ANATOMY = Anatomy((BONE,), _guide, _check)
