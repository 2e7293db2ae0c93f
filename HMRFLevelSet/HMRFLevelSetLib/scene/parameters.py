"""The panel's state, kept in the parameter node so that it is saved with the scene."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import slicer

from HMRFLevelSetLogic import Settings
from HMRFLevelSetLogic.presets import PRESETS
from HMRFLevelSetLogic.settings import PARAMETERS

from .request import OUTPUTS, defaultOutputs, inNameOrder
from .result_nodes import ResultNodes, referenced, resultsInScene

FORMAT_VERSION = 1
NODE_ROLES = ("volume", "region", "seeds", "start", "segmentation", "reference")
LIST_ROLES = ("priors", "channels")
_CHANNEL_ROLE = "HMRFLevelSetChannel"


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
        return referenced(self.node, role)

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
                results = [each.segmentation for each in resultsInScene() if each.volume in nodes and each.volume]
                self.setReferences("segmentation", results[-1:])
                self.setReferences("channels", [])  # they show the last subject
                if self.result is not None:
                    self._recall(self.result)
            elif role == "region":
                self.set(regionSegmentID="")

    @property
    def result(self) -> ResultNodes | None:
        node = self.reference("segmentation")
        return ResultNodes(node) if node is not None and ResultNodes(node).record else None

    def choices(self) -> dict[str, Any]:
        """What a result keeps, so that going back to its volume shows how it was made."""
        return {
            "preset": self.preset,
            "settings": self.get("settings", {}),
            "outputs": self.outputs,
            "chosen": self.chosen,
        }

    @staticmethod
    def remember(result: ResultNodes, choices: dict[str, Any], channels: Sequence[Any]) -> None:
        result.record = result.record | {"choices": choices}
        result.segmentation.RemoveNodeReferenceIDs(_CHANNEL_ROLE)
        for node in channels:
            result.segmentation.AddNodeReferenceID(_CHANNEL_ROLE, node.GetID())

    def _recall(self, result: ResultNodes) -> None:
        self.set(**result.record.get("choices", {}))
        self.setReferences("channels", referenced(result.segmentation, _CHANNEL_ROLE))

    @property
    def anatomy(self) -> str:
        return self.values()["anatomy"]

    @property
    def preset(self) -> str:
        return self.get("preset", "general")

    @property
    def outputs(self) -> list[str]:
        """Those that are ticked, whether or not they are offered."""
        ticked = self.get("outputs")
        return defaultOutputs(self.anatomy) if ticked is None else ticked

    def offeredOutputs(self) -> list[str]:
        hasField = self.applies("bias") and self.values()["bias"] != "none"
        offered = (name for name, each in OUTPUTS.items() if each.is_offered_for(self.anatomy))
        return [name for name in offered if hasField or name not in ("bias", "corrected")]

    @property
    def chosen(self) -> bool:
        """Whether the user chose a preset or a setting. Until then the preset follows the suggestion."""
        return self.get("chosen", False)

    def usePreset(self, preset: str, settings: Settings | None = None, *, chosen: bool = True) -> None:
        settings = settings or Settings(**PRESETS[preset].values)
        outputs = self.get("outputs") if settings.anatomy == self.anatomy else None
        self.set(preset=preset, settings=settings.changed(), outputs=outputs, chosen=chosen)

    def change(self, fix: Mapping[str, Any]) -> None:
        """Does what a flag advises."""
        if "preset" in fix:
            self.usePreset(fix["preset"])
        for name in fix.keys() - {"preset"}:
            self.setValue(name, fix[name])

    def values(self) -> dict[str, Any]:
        """Every setting as it was entered, whether or not it is valid or applies to the method."""
        return {name: each.default for name, each in PARAMETERS.items()} | self.get("settings", {})

    def setValue(self, name: str, value: Any) -> None:
        self.set(settings=self.get("settings", {}) | {name: value}, chosen=True)

    def applies(self, name: str) -> bool:
        if name == "classes" and self.classesAreGiven():
            return False
        return self.values()["method"] in PARAMETERS[name].methods and self.anatomy in PARAMETERS[name].anatomies

    @property
    def steerable(self) -> bool:
        """The CT anatomies find their classes by Hounsfield units alone, and take no input but a region."""
        return not self.anatomy.startswith("ct-")

    def classesAreGiven(self) -> bool:
        return bool(self.reference("seeds") or self.references("priors")) or self.anatomy != "none"

    def settings(self) -> Settings:
        """Raises `InputError` if the entered values do not fit together."""
        return Settings(
            **{name: value for name, value in self.values().items() if name in PARAMETERS and self.applies(name)}
        )

    def options(self) -> dict[str, Any]:
        """The other arguments of `SceneLogic.start`."""
        steering = {
            "seeds": self.reference("seeds"),
            "start": self.reference("start") if self.applies("start") else None,
            "priors": inNameOrder(self.references("priors")),
            "channels": [node for node in self.references("channels") if node is not self.reference("volume")],
        }
        return (steering if self.steerable else {}) | {
            "region": self.reference("region"),
            "regionSegmentID": self.get("regionSegmentID", ""),
            "outputs": [name for name in self.offeredOutputs() if name in self.outputs],
            "segmentation": self.reference("segmentation"),
        }
