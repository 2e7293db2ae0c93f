"""Names, colours and terminology of the classes."""

import colorsys
from typing import NamedTuple


class Identity(NamedTuple):
    name: str
    color: tuple[float, float, float]  # red, green and blue from 0 to 1
    terminology: str = ""  # as Slicer stores it in a segment's TerminologyEntry tag


def _terminology(category: str, kind: str, modifier: str = "^^") -> str:
    """Each part is scheme^code^meaning, from the DICOM master list that Slicer ships. The region stays empty."""
    context, regions = "Segmentation category and type - DICOM master list", "Anatomic codes - DICOM master list"
    return "~".join((context, category, kind, modifier, regions, "^^", "^^"))


_TISSUE = "SCT^85756007^Tissue"
_STRUCTURE = "SCT^123037004^Anatomical Structure"
_SUBSTANCE = "SCT^91720002^Body Substance"
_BOTH_SIDES = "SCT^51440002^Right and left"

_BRAIN = (
    Identity("CSF", (0.33, 0.74, 1.0), _terminology(_STRUCTURE, "SCT^65216001^Cerebrospinal Fluid", _BOTH_SIDES)),
    Identity("grey matter", (0.78, 0.55, 0.45), _terminology(_STRUCTURE, "SCT^389081007^Gray Matter")),
    Identity("white matter", (0.98, 0.98, 0.82), _terminology(_STRUCTURE, "SCT^389080008^White Matter")),
)
# In label order.
ANATOMIES = {
    "brain-t1": _BRAIN,
    "brain-t2": _BRAIN,
    "ct-body": (
        Identity("air", (0.35, 0.45, 0.6), _terminology(_SUBSTANCE, "SCT^74947009^Gas")),
        Identity("lung", (0.4, 0.75, 0.9), _terminology(_STRUCTURE, "SCT^39607008^Lung", _BOTH_SIDES)),
        Identity("fat", (0.9, 0.86, 0.27), _terminology(_TISSUE, "SCT^248300009^Body fat")),
        Identity("soft tissue", (0.75, 0.41, 0.35), _terminology(_TISSUE, _TISSUE)),  # the list has no narrower type
        Identity("bone", (0.95, 0.92, 0.8), _terminology(_TISSUE, "SCT^272673000^Bone")),
    ),
}


def plain_identity(label: int, name: str | None = None) -> Identity:
    """A class without anatomical meaning. Steps of the golden ratio keep neighbouring hues apart."""
    return Identity(name or f"class {label}", colorsys.hsv_to_rgb((0.58 + 0.618 * (label - 1)) % 1, 0.65, 0.95))
