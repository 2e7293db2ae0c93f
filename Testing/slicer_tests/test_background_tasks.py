"""Tasks through Slicer's own CLI runner. The `host` fixture checks that each leaves no temporary file."""

import sys

import numpy as np
import pytest
import slicer
from scenes import THREE, add_volume, labels_of, node_ids

from HMRFLevelSetLib.scene.background import BackgroundTask
from HMRFLevelSetLogic import Cancelled, InputError, Settings

ENDLESS = Settings(classes=3, method="chan-vese", iterations=10000, tolerance=0, band_width=0, time_step=0.0001)


@pytest.fixture
def running(host, logic, phantom):
    """A task that is well under way and far from done, and its volume."""
    volume = add_volume(np.tile(phantom.scan, (3, 3, 3)))
    task = logic.start(volume, ENDLESS)
    host.wait_until(lambda: task.stage)
    return task, volume


def wait_for_the_process(host):
    host.wait_until(lambda: not any(host.temporary.iterdir()), seconds=20)
    assert not slicer.util.getNodesByClass("vtkMRMLCommandLineModuleNode")


def test_a_task_gives_what_the_blocking_call_gives_and_reports_progress(logic, volume):
    seen = []
    outputs = logic.start(volume, THREE, onChange=lambda task: seen.append((task.percent, task.stage))).wait()
    blocking = logic.run(volume, THREE)
    assert np.array_equal(labels_of(outputs.segmentation, volume), labels_of(blocking.segmentation, volume))
    assert outputs.record["settings"] == blocking.record["settings"]
    percents, stages = zip(*seen, strict=True)
    assert list(percents) == sorted(percents) and percents[-1] > 0
    assert any(stages) and not any("<" in stage for stage in stages)


def test_cancelling_kills_the_process_and_leaves_the_scene(host, running):
    task, volume = running
    cli = slicer.util.getNodesByClass("vtkMRMLCommandLineModuleNode")[0]
    task.cancel()
    with pytest.raises(Cancelled):
        task.wait()
    wait_for_the_process(host)
    assert cli.GetStatus() == cli.Cancelled
    assert node_ids() == {volume.GetID()}


def test_a_task_cancelled_while_it_queues_does_not_hold_up_the_next(host, logic, running, volume):
    queued = logic.start(volume, ENDLESS)
    queued.cancel()
    assert not queued.running
    running[0].cancel()
    assert logic.start(volume, THREE).wait().segmentation is not None
    assert len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 1


def test_closing_the_scene_cancels(host, running):
    slicer.mrmlScene.Clear()
    assert isinstance(running[0].error, Cancelled)
    wait_for_the_process(host)
    assert not node_ids()


def test_deleting_the_input_cancels(host, running):
    task, volume = running
    slicer.mrmlScene.RemoveNode(volume)
    with pytest.raises(Cancelled, match="scan was deleted"):
        task.wait()
    wait_for_the_process(host)
    assert not node_ids()


def test_outputs_deleted_mid_run_are_made_anew(logic, volume, phantom):
    first = logic.run(volume, THREE)
    task = logic.start(volume, THREE, segmentation=first.segmentation)
    for node in (first["bias"], first.segmentation):
        slicer.mrmlScene.RemoveNode(node)
    outputs = task.wait()
    assert slicer.mrmlScene.IsNodePresent(outputs.segmentation) and slicer.mrmlScene.IsNodePresent(outputs["bias"])
    assert np.mean(labels_of(outputs.segmentation, volume) == phantom.truth) > 0.95


def test_a_result_for_a_volume_that_has_moved_is_refused(logic, volume):
    task = logic.start(volume, THREE)
    volume.SetOrigin(0, 0, 0)
    with pytest.raises(InputError, match="moved or resampled"):
        task.wait()
    assert node_ids() == {volume.GetID()}


def test_a_crash_of_the_worker_names_its_cause():
    with pytest.raises(RuntimeError, match="KeyError: 'unknown'"):
        BackgroundTask({"task": "unknown"}, pytest.fail).wait()
    assert not node_ids()


def test_the_modules_self_test_passes():
    sys.modules["HMRFLevelSet"].HMRFLevelSetTest().runTest()
    assert len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 1
