"""A run's nodes. They hang on its segmentation, so a saved scene keeps them together."""

import json
from collections.abc import Iterable
from typing import Any

import slicer

from ..worker.exchange import Message

FORMAT_VERSION = 1
_ROLE = "HMRFLevelSetOutput"
_RECORD, _KEY, _GIVEN_NAME = "HMRFLevelSet.Run", "HMRFLevelSet.Output", "HMRFLevelSet.GivenName"


class ResultNodes:
    """`outputs[key]` is a node, or None.

    The keys are bias, corrected, volumes, histogram, pores, report and comparison, and with a label fraction_2,
    probability_2, surface_2 and points_2.
    """

    def __init__(self, segmentation: Any) -> None:
        self.segmentation = segmentation

    def __getitem__(self, key: str) -> Any:
        return self.nodes().get(key)

    def nodes(self) -> dict[str, Any]:
        count = self.segmentation.GetNumberOfNodeReferences(_ROLE)
        nodes = (self.segmentation.GetNthNodeReference(_ROLE, index) for index in range(count))
        return {node.GetAttribute(_KEY): node for node in nodes if node is not None}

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


class NodeWriter:
    """Hands out nodes for outputs, reusing those of the run before.

    A node that the user renamed, or that is in `inputs`, has become theirs: it is neither reused nor removed.
    """

    def __init__(self, outputs: ResultNodes, volume: Any, inputs: Iterable[Any] = ()) -> None:
        self.segmentation, self.volume = outputs.segmentation, volume
        self._old = outputs.nodes()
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
