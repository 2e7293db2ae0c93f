"""A run's nodes. They hang on its segmentation, so a saved scene keeps them together."""

import json
from collections.abc import Iterable
from typing import Any

import slicer

from ..worker.exchange import Message

FORMAT_VERSION = 1
_ROLE = "HMRFLevelSetOutput"
_RECORD, _KEY, _GIVEN_NAME = "HMRFLevelSet.Run", "HMRFLevelSet.Output", "HMRFLevelSet.GivenName"
_HIDDEN_WITH_SCAN = "HMRFLevelSet.HiddenWithScan"


class ResultNodes:
    """`nodes[key]` is a node, or None.

    The keys are volumes, histogram, depth and comparison, and each output's stem, such as bias or surface_2.
    """

    def __init__(self, segmentation: Any) -> None:
        self.segmentation = segmentation

    def __getitem__(self, key: str) -> Any:
        return self.nodes().get(key)

    def nodes(self) -> dict[str, Any]:
        return {node.GetAttribute(_KEY): node for node in referenced(self.segmentation, _ROLE)}

    @property
    def volume(self) -> Any:
        """The scan that was segmented, or None if it is gone."""
        return self.segmentation.GetNodeReference(self.segmentation.GetReferenceImageGeometryReferenceRole())

    def models(self) -> list[Any]:
        return [node for node in self.nodes().values() if node.IsA("vtkMRMLModelNode")]

    @property
    def record(self) -> Message:
        """The resolved settings, timings, warnings and notes of the last run. Empty if there was none."""
        return json.loads(self.segmentation.GetAttribute(_RECORD) or "{}")

    @record.setter
    def record(self, record: Message) -> None:
        self.segmentation.SetAttribute(_RECORD, json.dumps({"format_version": FORMAT_VERSION, **record}))

    @property
    def warnings(self) -> list[str]:
        return [flag["message"] for flag in self.record.get("warnings", [])]


def referenced(node: Any, role: str) -> list[Any]:
    nodes = (node.GetNthNodeReference(role, index) for index in range(node.GetNumberOfNodeReferences(role)))
    return [each for each in nodes if each is not None]


def resultsInScene() -> list[ResultNodes]:
    """The oldest first."""
    nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    return [ResultNodes(node) for node in nodes if node.GetAttribute(_RECORD)]


def isOutput(node: Any) -> bool:
    return bool(node.GetAttribute(_KEY))


def showResultsOf(volume: Any) -> None:
    """Hides the results of every other scan, and brings back what was hidden of this one's."""
    if volume is None or isOutput(volume):  # no other scan is on show
        return
    for result in resultsInScene():
        for display in filter(None, (node.GetDisplayNode() for node in (result.segmentation, *result.models()))):
            if result.volume is not volume and display.GetVisibility():
                display.SetAttribute(_HIDDEN_WITH_SCAN, "1")
                display.SetVisibility(False)
            elif result.volume is volume and display.GetAttribute(_HIDDEN_WITH_SCAN):
                display.RemoveAttribute(_HIDDEN_WITH_SCAN)
                display.SetVisibility(True)


class NodeWriter:
    """Hands out nodes for outputs, reusing those of the run before.

    A node that the user renamed, or that is in `inputs`, has become theirs: it is neither reused nor removed.
    """

    def __init__(self, result: ResultNodes, volume: Any, inputs: Iterable[Any] = ()) -> None:
        self.segmentation, self.volume = result.segmentation, volume
        self._old = result.nodes()
        self._new: dict[str, Any] = {}
        self._protected = list(inputs)

    def _isOurs(self, node: Any) -> bool:
        return node.GetName() == node.GetAttribute(_GIVEN_NAME) and node not in self._protected

    def node(self, className: str, key: str, title: str) -> Any:
        name = f"{self.volume.GetName()} {title}"
        node = self._old.pop(key, None)
        if node is None or not self._isOurs(node):
            node = slicer.mrmlScene.AddNewNodeByClass(className, slicer.mrmlScene.GenerateUniqueName(name))
            fileBeside(node, self.volume, folder=self.segmentation.GetName() + " outputs")
        elif not node.GetName().startswith(name):
            node.SetName(slicer.mrmlScene.GenerateUniqueName(name))
        node.SetAttribute(_KEY, key)
        node.SetAttribute(_GIVEN_NAME, node.GetName())
        if node.IsA("vtkMRMLTransformableNode"):
            node.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())
        self._new[key] = node
        return node

    def finish(self, removeOthers: bool) -> None:
        """After a rerun, what was not written again describes segments that are gone."""
        nodes = self._new if removeOthers else self._old | self._new
        self.segmentation.RemoveNodeReferenceIDs(_ROLE)
        for node in nodes.values():
            self.segmentation.AddNodeReferenceID(_ROLE, node.GetID())
        for node in filter(self._isOurs, self._old.values() if removeOthers else ()):
            removeNode(node)


def removeNode(node: Any) -> None:
    """Also its display and storage nodes, which only the desktop application removes by itself."""
    helpers = [node.GetStorageNode()] if node.IsA("vtkMRMLStorableNode") else []
    if node.IsA("vtkMRMLDisplayableNode"):
        helpers += [node.GetNthDisplayNode(index) for index in range(node.GetNumberOfDisplayNodes())]
    for each in (node, *helpers):
        if each is not None and slicer.mrmlScene.IsNodePresent(each):
            slicer.mrmlScene.RemoveNode(each)


def fileBeside(node: Any, volume: Any, folder: str = "") -> None:
    """Puts the node in the volume's study, where DICOM export looks for it, or in a folder there."""
    hierarchy = slicer.vtkMRMLSubjectHierarchyNode.GetSubjectHierarchyNode(slicer.mrmlScene)
    item = hierarchy.GetItemByDataNode(volume)
    parent = hierarchy.GetItemParent(item) if item else hierarchy.GetSceneItemID()
    if folder:
        parent = hierarchy.GetItemChildWithName(parent, folder) or hierarchy.CreateFolderItem(parent, folder)
    hierarchy.SetItemParent(hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(parent, node), parent)
