"""Names, colours and terminology of the classes."""

import colorsys
from typing import NamedTuple


class Identity(NamedTuple):
    name: str
    color: tuple[float, float, float]  # red, green and blue from 0 to 1
    terminology: str = ""  # as Slicer stores it in a segment's TerminologyEntry tag


_BRAIN = (
    Identity("CSF", (0.33, 0.74, 1.0)),
    Identity("grey matter", (0.78, 0.55, 0.45)),
    Identity("white matter", (0.98, 0.98, 0.82)),
)
# In label order.
ANATOMIES = {
    "brain-t1": _BRAIN,
    "brain-t2": _BRAIN,
    "ct-body": (
        Identity("air", (0.35, 0.45, 0.6)),
        Identity("lung", (0.4, 0.75, 0.9)),
        Identity("fat", (0.9, 0.86, 0.27)),
        Identity("soft tissue", (0.75, 0.41, 0.35)),
        Identity("bone", (0.95, 0.92, 0.8)),
    ),
}


def plain_identity(label: int, name: str | None = None) -> Identity:
    """A class without anatomical meaning. Steps of the golden ratio keep neighbouring hues apart."""
    return Identity(name or f"class {label}", colorsys.hsv_to_rgb((0.58 + 0.618 * (label - 1)) % 1, 0.65, 0.95))
