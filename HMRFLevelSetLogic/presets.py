"""Named values of `Settings`."""

from typing import Any, NamedTuple


class Preset(NamedTuple):
    title: str
    help: str
    values: dict[str, Any]


PRESETS = {
    "general": Preset("General", "Any scan; classes are numbered by brightness.", {}),
    "brain-t1": Preset("Brain MRI, T1", "CSF, grey matter and white matter.", {"anatomy": "brain-t1"}),
    "brain-t2": Preset("Brain MRI, T2", "CSF, grey matter and white matter.", {"anatomy": "brain-t2"}),
    "ct-body": Preset(
        "Body CT", "Air, lung, fat, soft tissue and bone, from Hounsfield units.", {"anatomy": "ct-body"}
    ),
    "industrial-ct": Preset("Industrial CT", "Parts in air, with cupping and shading.", {}),
    "paper": Preset("As published", "Liang and Liu's method with their parameters, for comparison.", {}),
}
