"""The tissues of a body CT. Air, fat and soft tissue are classes of intensity; lung and bone are anatomy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..result import Flag
from ..settings import Settings
from ..voxels.blocks import Block, whole, widened
from ..voxels.grid import Region
from . import bone
from .coarse import Expanded, block_means, bounded, interpolated
from .composition import fat_depots, left_lung
from .hounsfield import FREE_AIR, GAS, MUSCLE, Hounsfield
from .identity import BOTH_SIDES, STRUCTURE, SUBSTANCE, TISSUE, Identity, terminology
from .lungs import find_lungs
from .morphology import dilate, erode
from .patient import AT_SKIN, OUTSIDE, Patient
from .record import Anatomy, Component, Guidance, Subject

AIR, LUNG, FAT, SOFT_TISSUE, BONE = 1, 2, 3, 4, 5
_DARKEST = -900.0  # the classes see free air as this, or its noise, which is far under the body's, would bound theirs
# Hounsfield units. Half-way from fat to muscle is −30, the usual limit of fat in studies of body composition.
_CLASSES = (Component(AIR, (_DARKEST,)), Component(FAT, (-100.0,)), Component(SOFT_TISSUE, (MUSCLE,)))
_BRIGHTEST = 150.0  # the classes see bone and contrast agent as this, so both are soft tissue to them
_FAT = (-130, -30)  # the levels that a voxel beside gas can have and still be pure fat
_LINING = 1.5  # mm of skin, pleura or bowel wall between gas and any fat
_CLOTH, _SKIN = 1.0, 2.0  # mm: half the thickness of a gown with its blur, and how far skin lies from what is thicker
_PLASTIC = 250  # brighter than skin ever is


@dataclass(frozen=True, eq=False)
class _SoftWindow:
    units: Hounsfield
    dtype = np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.units.shape

    def __getitem__(self, region: Region) -> np.ndarray:
        return np.clip(self.units[region], np.float32(_DARKEST), np.float32(_BRIGHTEST))


@dataclass(frozen=True, eq=False)
class _Relabelling:
    units: Hounsfield
    voxel: np.ndarray
    zones: Expanded
    lung_gas: Expanded
    filled_lungs: np.ndarray  # on the coarse grid

    def __call__(self, labels: np.ndarray, region: Region) -> np.ndarray:
        region = bounded(region, self.units.shape)
        block = Block(region, widened(region, int((_CLOTH + _SKIN) / self.voxel.min()) + 1, whole(self.units.shape)))
        units, zones, measured = self.units[block.outer], self.zones[region], labels > 0
        # The blurred edge between gas and its lining passes through the level of fat.
        gas, lining = (
            dilate(each, _LINING, np.minimum(self.voxel, _LINING))[block.inner]
            for each in (_scanned_gas(units), units > _FAT[1])
        )
        labels[(labels == FAT) & gas & (lining | (units[block.inner] < _FAT[0]))] = SOFT_TISSUE
        equipment = zones == OUTSIDE
        if (at_skin := zones == AT_SKIN).any():
            flesh = dilate(erode(~(units < GAS), _CLOTH, self.voxel), _SKIN, np.minimum(self.voxel, _SKIN))
            equipment |= at_skin & (~flesh[block.inner] | (units[block.inner] > _PLASTIC))
        labels[equipment & measured] = AIR
        if (near := self.lung_gas[region]).any():
            # Two thirds lies just inside the coarse outline, so the pleura stays where the engine drew it.
            inside = interpolated(self.filled_lungs, self.units.blocks, region) > 2 / 3
            labels[near & (labels == AIR) | inside & measured] = LUNG
        return labels

    def clear(self, region: Region) -> np.ndarray | None:
        """The labels of a region that lies wholly outside the patient."""
        if self.zones[region].any() or self.lung_gas[region].any():
            return None
        return np.where(np.isnan(self.units[region]), np.uint8(0), np.uint8(AIR))


def _scanned_gas(units: np.ndarray) -> np.ndarray:
    """Gas, but for whole planes of one value: those are padding, and no skin lines the cut that they meet."""
    gas = units < GAS
    scanned = gas.copy()
    for axis in range(3):
        empty = np.flatnonzero(np.moveaxis(gas, axis, 0).all(axis=(1, 2)))
        constant = np.ptp(np.moveaxis(units, axis, 0)[empty], axis=(1, 2)) == 0
        np.moveaxis(scanned, axis, 0)[empty[constant]] = False
    return scanned


def _guide(subject: Subject, settings: Settings) -> Guidance:
    patient = bone.patient_of(subject, settings)
    lungs = find_lungs(patient)
    left = left_lung(patient, lungs.filled, subject.grid)
    layer = bone.bone_layer(BONE, patient, subject, settings)
    bones = block_means(layer.start, patient.units.blocks, thinned=True) > 0.5
    parts = [(name, FAT, where) for name, where in fat_depots(patient, bones, lungs.filled).items()]
    parts += [("left lung", LUNG, left), ("right lung", LUNG, ~left)]
    lung_gas = patient.expanded(lungs.region)
    relabel = _Relabelling(patient.units, patient.voxel, patient.zones, lung_gas, lungs.filled)
    return Guidance(
        channels=(_SoftWindow(patient.units),),
        components=_CLASSES,
        fixed_levels=True,
        intensity_range=(FREE_AIR, _BRIGHTEST),
        calibrated=True,
        false_rims=False,
        relabel=relabel,
        known=relabel.clear,
        layers=(layer,),
        compartments=tuple((name, label, patient.expanded(where)) for name, label, where in parts),
        flags=_flags(patient),
    )


def _flags(patient: Patient) -> tuple[Flag, ...]:
    if patient.units.gain is None:
        return tuple(bone.scale_flags(patient))
    message = (
        "The intensities are not a body's Hounsfield units, so they were scaled by the levels of air and soft tissue. "
        "For a cone-beam CT use ct-bone, and for anything but a CT use general."
    )
    return (Flag("not-hounsfield", message),)


_TISSUES = (
    Identity("air", (0.35, 0.45, 0.6), terminology(SUBSTANCE, "SCT^74947009^Gas")),
    Identity("lung", (0.4, 0.75, 0.9), terminology(STRUCTURE, "SCT^39607008^Lung", BOTH_SIDES)),
    Identity("fat", (0.9, 0.86, 0.27), terminology(TISSUE, "SCT^248300009^Body fat")),
    Identity("soft tissue", (0.75, 0.41, 0.35), terminology(TISSUE, TISSUE)),  # the list has no narrower type
    bone.BONE,
)
ANATOMY = Anatomy(_TISSUES, _guide)
