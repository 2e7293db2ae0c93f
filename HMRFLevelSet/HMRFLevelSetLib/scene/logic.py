"""Segmenting and comparing in the scene, for the panel and for scripts."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from HMRFLevelSetLogic import InputError, Settings

from ..worker import tasks
from ..worker.exchange import Message
from . import geometry, segments, tables
from .background import BackgroundTask
from .delivery import deliver
from .export import SurfaceExport
from .request import Request, scanOf
from .result_nodes import NodeWriter, ResultNodes

OnChange = Callable[[BackgroundTask], None] | None


def _ignore(share: float, stage: str) -> None:
    pass


class SceneLogic:
    """Input that cannot be used raises `InputError`, and leaves the scene as it was."""

    def run(
        self, volume: Any, settings: Settings | None = None, *, progress: tasks.Progress = _ignore, **options: Any
    ) -> ResultNodes:
        """Segments a scalar volume node and waits. The `options` are the other fields of `Request`."""
        request = Request(volume, settings or Settings(), **options)
        return deliver(request, tasks.segmentScan(request.message(), progress))

    def start(
        self, volume: Any, settings: Settings | None = None, *, onChange: OnChange = None, **options: Any
    ) -> BackgroundTask:
        """The same in the background. The task's result is the `ResultNodes`."""
        request = Request(volume, settings or Settings(), **options)
        message = request.message()
        grid = geometry.gridOf(volume)

        def deliverIfInPlace(answer: Message) -> ResultNodes:
            if volume.GetImageData() is None or geometry.gridOf(volume) != grid:
                raise InputError(_("{name} was moved or resampled during the run.").format(name=volume.GetName()))
            return deliver(request, answer)

        return BackgroundTask(message, deliverIfInPlace, [volume], onChange)

    def compare(self, segmentation: Any, reference: Any, volume: Any) -> Any:
        """Scores a segmentation, edits included, against a reference on the volume's grid. Returns a table node."""
        answer = tasks.compareSegments(_comparison(segmentation, reference, volume), _ignore)
        return _deliverComparison(segmentation, volume, answer)

    def startComparison(
        self, segmentation: Any, reference: Any, volume: Any, *, onChange: OnChange = None
    ) -> BackgroundTask:
        """The same in the background."""
        message = _comparison(segmentation, reference, volume)
        return BackgroundTask(
            message, lambda answer: _deliverComparison(segmentation, volume, answer), [segmentation, volume], onChange
        )

    def startExport(
        self, segmentation: Any, segmentIDs: Sequence[str], path: str | Path, *, onChange: OnChange = None
    ) -> BackgroundTask:
        """Writes the sub-voxel surface of a result's segments, edits included, as one .stl or .ply file."""
        export = SurfaceExport(ResultNodes(segmentation), segmentIDs, Path(path))
        return BackgroundTask(export.message(), export.write, [segmentation], onChange)

    def suggestPreset(self, volume: Any) -> str:
        from HMRFLevelSetLogic.anatomy.suggest import suggest_preset

        return suggest_preset(scanOf(volume), geometry.gridOf(volume).spacing)


def _comparison(segmentation: Any, reference: Any, volume: Any) -> Message:
    scanOf(volume)
    return {
        "task": "compare",
        "grid": asdict(geometry.gridOf(volume)),
        "segments": segments.onGrid(segmentation, volume),
        "reference": segments.onGrid(reference, volume),
    }


def _deliverComparison(segmentation: Any, volume: Any, answer: Message) -> Any:
    writer = NodeWriter(ResultNodes(segmentation), volume)
    table = tables.writeComparison(writer, answer["rows"])
    writer.finish(removeOthers=False)
    return table
