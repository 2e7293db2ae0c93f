"""The panel's state, kept in the parameter node so that it is saved with the scene."""

import json
from collections.abc import Sequence
from typing import Any

import slicer

from HMRFLevelSetLogic import Settings
from HMRFLevelSetLogic.presets import PRESETS
from HMRFLevelSetLogic.settings import PARAMETERS

from .request import DEFAULT_OUTPUTS, inNameOrder

FORMAT_VERSION = 1
NODE_ROLES = ("volume", "region", "seeds", "start", "segmentation", "reference")
LIST_ROLES = ("priors", "channels")


class Parameters:
    """Nodes are references under the roles above. Everything else is JSON in a parameter of the node."""

    def __init__(self, node: Any) -> None:
        self.node = node

    def get(self, name: str, default: Any = None) -> Any:
        text = self.node.GetParameter(name)
        return json.loads(text) if text else default

    def set(self, **values: Any) -> None:
        with slicer.util.NodeModify(self.node):
            for name, value in {"format_version": FORMAT_VERSION, **values}.items():
                self.node.SetParameter(name, json.dumps(value))

    def reference(self, role: str) -> Any:
        return self.node.GetNodeReference(role)

    def references(self, role: str) -> list[Any]:
        nodes = (self.node.GetNthNodeReference(role, n) for n in range(self.node.GetNumberOfNodeReferences(role)))
        return [node for node in nodes if node is not None]

    def setReferences(self, role: str, nodes: Sequence[Any]) -> None:
        with slicer.util.NodeModify(self.node):
            self.node.RemoveNodeReferenceIDs(role)
            for node in nodes:
                if node is not None:
                    self.node.AddNodeReferenceID(role, node.GetID())
            self.node.Modified()

    def choose(self, role: str, nodes: Sequence[Any]) -> None:
        """Also forgets what belonged to the earlier choice."""
        with slicer.util.NodeModify(self.node):
            self.setReferences(role, nodes)
            if role == "volume":
                self.setReferences("segmentation", [])  # the last volume keeps its result
            elif role == "region":
                self.set(regionSegmentID="")

    @property
    def preset(self) -> str:
        return self.get("preset", "general")

    @property
    def outputs(self) -> list[str]:
        return self.get("outputs", list(DEFAULT_OUTPUTS))

    @property
    def chosen(self) -> bool:
        """Whether the user chose a preset or a setting. Until then the preset follows the suggestion."""
        return self.get("chosen", False)

    def usePreset(self, preset: str, settings: Settings | None = None, *, chosen: bool = True) -> None:
        self.set(preset=preset, settings=(settings or Settings(**PRESETS[preset].values)).changed(), chosen=chosen)

    def values(self) -> dict[str, Any]:
        """Every setting as it was entered, whether or not it is valid or applies to the method."""
        return {name: each.default for name, each in PARAMETERS.items()} | self.get("settings", {})

    def setValue(self, name: str, value: Any) -> None:
        self.set(settings=self.get("settings", {}) | {name: value}, chosen=True)

    def applies(self, name: str) -> bool:
        if name == "classes" and self.classesAreGiven():
            return False
        return self.values()["method"] in PARAMETERS[name].methods

    def classesAreGiven(self) -> bool:
        return bool(self.reference("seeds") or self.references("priors")) or self.values()["anatomy"] != "none"

    def settings(self) -> Settings:
        """Raises `InputError` if the entered values do not fit together."""
        return Settings(
            **{name: value for name, value in self.values().items() if name in PARAMETERS and self.applies(name)}
        )

    def options(self) -> dict[str, Any]:
        """The other arguments of `SceneLogic.start`."""
        return {
            "region": self.reference("region"),
            "regionSegmentID": self.get("regionSegmentID", ""),
            "seeds": self.reference("seeds"),
            "start": self.reference("start") if self.applies("start") else None,
            "priors": inNameOrder(self.references("priors")),
            "channels": [node for node in self.references("channels") if node is not self.reference("volume")],
            "outputs": self.outputs,
            "segmentation": self.reference("segmentation"),
        }
