"""Slicer's side of a background task.

Python threads stall while Slicer idles, so the work runs in a CLI module's process. The CLI is given a folder and no
nodes, because Slicer crashes when a CLI's output node is deleted mid-run.
"""

import logging
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import slicer
import vtk
from slicer.i18n import tr as _
from slicer.util import VTKObservationMixin

from HMRFLevelSetLogic import Cancelled, InputError

from ..worker import exchange

_CLI = "HMRFLevelSetCLI"


def _cliLogic() -> Any:
    manager = slicer.app.moduleManager()
    factory = manager.factoryManager()
    if not factory.isLoaded(_CLI):
        # Dropping the checkout on Slicer loads scripted modules only.
        import qt

        factory.registerModule(qt.QFileInfo(str(Path(__file__).parents[2] / f"{_CLI}.py")))
        if not (factory.isRegistered(_CLI) and factory.loadModules([_CLI])):
            raise RuntimeError(_("The module {name} is not loaded. Enable it and restart Slicer.").format(name=_CLI))
    return manager.module(_CLI).logic()


class BackgroundTask(VTKObservationMixin):
    """Computes `request` in the background, and passes the answer to `deliver` on the main thread.

    `onChange` is called whenever `percent`, `stage` or `running` changes. At the end either `result` holds what
    `deliver` returned, or `error` holds an exception. Closing the scene or deleting a node in `needs` cancels.
    """

    def __init__(
        self,
        request: exchange.Message,
        deliver: Callable[[exchange.Message], Any],
        needs: Iterable[Any] = (),
        onChange: Callable[["BackgroundTask"], None] | None = None,
    ) -> None:
        super().__init__()
        self.running, self.percent, self.stage = True, 0, ""
        self.result: Any = None
        self.error: Exception | None = None
        self._deliver, self._needs, self._onChange = deliver, list(needs), onChange

        logic = _cliLogic()
        self._folder = tempfile.TemporaryDirectory("", "HMRFLevelSet-", slicer.app.temporaryPath, True)
        try:
            exchange.write(Path(self._folder.name), exchange.REQUEST, request)
        except BaseException:
            self._folder.cleanup()
            raise
        self._node = logic.CreateNodeInScene()
        self._node.SetSaveWithScene(False)
        self._node.SetParameterAsString("folder", self._folder.name)
        self._node.StartContinuousOutputUpdate()
        logic.SetHideWindow(1)
        logic.Apply(self._node, False)
        # The observers also keep this object alive until the process has gone and its files are removed.
        self.addObserver(self._node, vtk.vtkCommand.ModifiedEvent, self._onNodeModified)
        self.addObserver(slicer.mrmlScene, slicer.vtkMRMLScene.StartCloseEvent, self._onSceneClose)
        self.addObserver(slicer.mrmlScene, slicer.vtkMRMLScene.NodeRemovedEvent, self._onNodeRemoved)

    def cancel(self, reason: str = "") -> None:
        """Ends the task at once. The process and the files go within a few tenths of a second."""
        if self.running:
            self._end(Cancelled(reason))
            self._node.Cancel()

    def wait(self) -> Any:
        """Keeps the application responsive until the task is over. Returns its result or raises its error."""
        while self.running:
            slicer.app.processEvents()
            time.sleep(0.01)
        if self.error:
            raise self.error
        return self.result

    def _onSceneClose(self, scene: Any, event: str) -> None:
        self.cancel()

    def _onNodeRemoved(self, scene: Any, event: str) -> None:
        for node in self._needs:
            if not scene.IsNodePresent(node):
                self.cancel(_("{name} was deleted.").format(name=node.GetName()))

    def _onNodeModified(self, node: Any, event: str) -> None:
        if not node.IsBusy():
            self._collect()
        elif not self.running:
            node.Cancel()  # Slicer forgets a cancel that arrives while it starts the process
        else:
            self.percent = node.GetProgress()
            self.stage = node.GetOutputText().strip().rpartition("\n")[2]
            self._notify()

    def _collect(self) -> None:
        self.removeObservers()
        if slicer.mrmlScene.IsNodePresent(self._node):
            slicer.mrmlScene.RemoveNode(self._node)
        failure: Exception | None = None
        with self._folder:
            if not self.running:
                return
            try:
                self.result = self._deliver(self._answer())
            except (InputError, Cancelled) as error:
                failure = error
            except Exception as error:  # an observer has no caller to raise to
                logging.exception("HMRFLevelSet failed")
                failure = error
        self._end(failure)

    def _answer(self) -> exchange.Message:
        if self._node.GetStatus() == self._node.Cancelled:
            raise Cancelled
        if self._node.GetStatus() != self._node.Completed:
            cause = self._node.GetErrorText().strip().rpartition("\n")[2]
            raise RuntimeError(cause or _("The computation was stopped from outside, perhaps for lack of memory."))
        answer = exchange.read(Path(self._folder.name), exchange.ANSWER)
        if "refused" in answer:
            raise InputError(answer["refused"])
        return answer

    def _end(self, error: Exception | None) -> None:
        self.running, self.error = False, error
        self._notify()

    def _notify(self) -> None:
        if self._onChange:
            self._onChange(self)
