"""Stand-ins for the Python that only the desktop application ships."""

import hashlib
import importlib.util
import sys
import tempfile
import unittest
from collections import namedtuple
from pathlib import Path
from urllib.request import urlretrieve

import slicer

Sample = namedtuple("Sample", "uri fileName nodeName checksum thumbnail")
SAMPLES = {}


def load_source(name, path):
    spec = importlib.util.spec_from_file_location(name, path)
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def tr(text):
    return text


def translate(context, text):
    return text


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent):
        self.parent, self.layout = parent, parent.layout()
        self.moduleName = type(self).__name__.removesuffix("Widget")

    def resourcePath(self, filename):
        return str(Path(slicer.util.modulePath(self.moduleName)).parent / "Resources" / filename)

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    def __init__(self):
        self.moduleName = type(self).__name__.removesuffix("Logic")

    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.moduleName)
            node = slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message):
        slicer.app.processEvents()

    def runTest(self):
        for name in dir(self):
            if "test" in name and callable(getattr(self, name)):
                self.setUp()
                getattr(self, name)()


class SampleDataLogic:
    """Like the real one, it copies the address into the cache, verifies the copy and loads it."""

    @staticmethod
    def registerCustomSampleDataSource(category, sampleName, uris, fileNames, nodeNames, checksums, thumbnailFileName):
        SAMPLES[sampleName] = Sample(uris, fileNames, nodeNames, checksums, thumbnailFileName)

    def downloadSample(self, sampleName):
        sample = SAMPLES[sampleName]
        assert sample.uri.startswith("file:")
        with tempfile.TemporaryDirectory() as cache:
            path = Path(cache, sample.fileName)
            urlretrieve(sample.uri, path)
            assert sample.checksum == "SHA256:" + hashlib.sha256(path.read_bytes()).hexdigest()
            return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), sample.nodeName)
