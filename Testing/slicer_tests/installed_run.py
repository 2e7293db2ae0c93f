"""Run inside the test host by test_extension_package.py. The argument is the folder of the installed extension."""

import importlib.util
import sys

import numpy as np
import slicer

from HMRFLevelSet import HMRFLevelSetLogic as Logic
from HMRFLevelSetLib.scene.background import BackgroundTask
from HMRFLevelSetLib.scene.request import OUTPUTS
from HMRFLevelSetLogic import Settings, phantoms

assert phantoms.__file__.startswith(sys.argv[1]) and importlib.util.find_spec("tqdm") is None

phantom = phantoms.scanned((24, 24, 24), [phantoms.ball((12, 12, 12), 7)], (20, 100), noise=0.03)
volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "ball")
slicer.util.updateVolumeFromArray(volume, phantom.scan)
logic = Logic()
logic.suggestPreset(volume)

node = logic.start(volume, Settings(classes=2), outputs=OUTPUTS).wait().segmentation
ball = slicer.util.arrayFromSegmentBinaryLabelmap(node, node.GetSegmentation().GetNthSegmentID(1), volume) != 0
assert np.mean(ball == (phantom.truth == 2)) > 0.98
assert logic.compare(node, node, volume).GetCellText(1, 2) == "1"
request = {"task": "snap", "scan": phantom.scan, "region": np.roll(ball, 1, 0), "spacing": (1, 1, 1), "distance": 3}
assert np.mean(BackgroundTask(request, lambda answer: answer["region"]).wait() == ball) > 0.99
strokes = np.zeros(ball.shape, np.uint8)
strokes[12, 12, 6:18] = 1
request = {"task": "grow", "scan": phantom.scan, "seeds": strokes, "spacing": (1, 1, 1)}
assert np.mean(BackgroundTask(request, lambda answer: answer["labels"]).wait() == ball) > 0.97
assert logic.startExport(node, node.GetSegmentation().GetSegmentIDs()[1:], "ball.stl").wait().stat().st_size > 1000
slicer.util.exit(0)
