"""Names, colours and terminology of the classes."""

import colorsys
from typing import NamedTuple


class Identity(NamedTuple):
    name: str
    color: tuple[float, float, float]  # red, green and blue from 0 to 1
    terminology: str = ""  # as Slicer stores it in a segment's TerminologyEntry tag


def terminology(category: str, kind: str, modifier: str = "^^") -> str:
    """Each part is scheme^code^meaning, from the DICOM master list that Slicer ships. The region stays empty."""
    context, regions = "Segmentation category and type - DICOM master list", "Anatomic codes - DICOM master list"
    return "~".join((context, category, kind, modifier, regions, "^^", "^^"))


TISSUE = "SCT^85756007^Tissue"
STRUCTURE = "SCT^123037004^Anatomical Structure"
SUBSTANCE = "SCT^91720002^Body Substance"
BOTH_SIDES = "SCT^51440002^Right and left"


def plain_identity(label: int, name: str | None = None) -> Identity:
    """A class without anatomical meaning. Steps of the golden ratio keep neighbouring hues apart."""
    return Identity(name or f"class {label}", colorsys.hsv_to_rgb((0.58 + 0.618 * (label - 1)) % 1, 0.65, 0.95))
