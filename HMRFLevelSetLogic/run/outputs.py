"""The one table of outputs, for the command and for Slicer. Importing this loads no library."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Output(NamedTuple):
    """`stem` names the output's file, its node, and the method of `Products` that computes it."""

    stem: str
    kind: Literal["labelmap", "volume", "surface", "points", "table", "picture", "page"]
    title: str
    help: str
    per_class: bool = False  # one for each class, named `stem_label`
    anatomies: tuple[str, ...] = ("",)  # it applies to the anatomies whose names begin with one of these
    default_for: tuple[str, ...] = ()  # likewise

    def applies_to(self, anatomy: str) -> bool:
        return anatomy.startswith(self.anatomies)

    def is_default_for(self, anatomy: str) -> bool:
        return anatomy.startswith(self.default_for)


_EVERY = ("",)

# fmt: off
OUTPUTS = {
    "labels": Output(
        "labels", "labelmap", "Labels", "The class of each voxel.", default_for=_EVERY),
    "bias": Output(
        "bias", "volume", "Bias field", "The shading that was estimated. Scans in Hounsfield units have none.",
        default_for=_EVERY),
    "corrected": Output(
        "corrected", "volume", "Corrected volume", "The scan with the shading removed.", default_for=_EVERY),
    "preview": Output(
        "preview", "picture", "Preview", "Slices of the scan and of its labels.", default_for=_EVERY),
    "brain-mask": Output(
        "brain_mask", "labelmap", "Brain mask", "1 in every voxel that has a label.", anatomies=("brain",)),
    "fractions": Output(
        "fraction", "volume", "Fractions", "For each class, the share of each voxel that it fills.", per_class=True),
    "probabilities": Output(
        "probability", "volume", "Probabilities", "For each class, its posterior probability.", per_class=True),
    "surfaces": Output(
        "surface", "surface", "Surfaces", "For each class, a closed model of its sub-voxel boundary.", per_class=True,
        default_for=("ct-bone",)),
    "points": Output(
        "points", "points", "Points", "For each class, its surface points with their normals.", per_class=True),
    "pores": Output(
        "pores", "table", "Pores", "The closed pores of the darkest class, and the porosity."),
    "report": Output(
        "report", "page", "Report", "One page with slices, histogram, measurements, warnings and settings."),
}
# fmt: on


def applicable_outputs(anatomy: str) -> list[str]:
    return [name for name, output in OUTPUTS.items() if output.applies_to(anatomy)]


def default_outputs(anatomy: str) -> list[str]:
    return [name for name, output in OUTPUTS.items() if output.is_default_for(anatomy)]
