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
    useful_for: tuple[str, ...] = ("",)  # likewise; a panel offers it for no others

    def applies_to(self, anatomy: str) -> bool:
        return anatomy.startswith(self.anatomies)

    def is_offered_for(self, anatomy: str) -> bool:
        return self.applies_to(anatomy) and anatomy.startswith(self.useful_for)

    def is_default_for(self, anatomy: str) -> bool:
        return anatomy.startswith(self.default_for)


_EVERY = ("",)
_SHADED = ("none", "brain")
_SOLIDS = ("none", "ct-bone")
_WITH_CLASSES = (*_SHADED, "ct-body")

# fmt: off
OUTPUTS = {
    "labels": Output(
        "labels", "labelmap", "Labels", "The class of each voxel.", default_for=_EVERY),
    "bias": Output(
        "bias", "volume", "Bias field", "The shading that was estimated. Scans in Hounsfield units have none.",
        default_for=_EVERY, useful_for=_SHADED),
    "corrected": Output(
        "corrected", "volume", "Corrected volume", "The scan with the shading removed.", default_for=_EVERY,
        useful_for=_SHADED),
    "preview": Output(
        "preview", "picture", "Preview", "Slices of the scan and of its labels.", default_for=_EVERY),
    "brain-mask": Output(
        "brain_mask", "labelmap", "Brain mask", "1 in every voxel that has a label.", anatomies=("brain",)),
    "compartments": Output(
        "compartments", "table", "Body composition", "Subcutaneous and visceral fat, and each lung.",
        anatomies=("ct-body",), default_for=("ct-body",)),
    "fractions": Output(
        "fraction", "volume", "Fractions", "For each class, the share of each voxel that it fills.", per_class=True,
        useful_for=_WITH_CLASSES),
    "probabilities": Output(
        "probability", "volume", "Probabilities", "For each class, its posterior probability.", per_class=True,
        useful_for=_WITH_CLASSES),
    "surfaces": Output(
        "surface", "surface", "Surfaces", "For each class, a closed model of its sub-voxel boundary.", per_class=True,
        default_for=("ct-bone",)),
    "points": Output(
        "points", "points", "Points", "For each class, its surface points with their normals.", per_class=True),
    "thickness": Output(
        "thickness", "volume", "Thickness", "For each class, its local thickness in millimetres.", per_class=True,
        useful_for=_SOLIDS),
    "morphometry": Output(
        "morphometry", "table", "Morphometry", "Each class's share of the sample, area, thickness and connectivity.",
        useful_for=_SOLIDS),
    "pores": Output(
        "pores", "table", "Pores", "The closed pores of the darkest class, and the open and closed porosity.",
        useful_for=("none",)),
    "pore-labels": Output(
        "pore_labels", "labelmap", "Pore labels", "Each closed pore, under the number of its row in the table.",
        useful_for=("none",)),
    "report": Output(
        "report", "page", "Report", "One page with slices, histogram, measurements, warnings and settings."),
}
# fmt: on
OF_PORES = ("pores", "pore-labels")
OF_THE_VOID = (*OF_PORES, "morphometry", "thickness")  # these depend on which class is the void
OF_CHOSEN_CLASSES = ("morphometry", *(name for name, output in OUTPUTS.items() if output.per_class))


def applicable_outputs(anatomy: str) -> list[str]:
    return [name for name, output in OUTPUTS.items() if output.applies_to(anatomy)]


def default_outputs(anatomy: str) -> list[str]:
    return [name for name, output in OUTPUTS.items() if output.is_default_for(anatomy)]
