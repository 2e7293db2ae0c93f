"""The line of text under Apply, shared by the panel and the effects."""

from typing import Any

from slicer.i18n import tr as _

from HMRFLevelSetLogic import Cancelled, InputError

from ..scene.background import BackgroundTask
from ..scene.wording import translated

SHOWN_ERRORS = InputError, OSError, MemoryError, RuntimeError


def describeError(error: Exception) -> str:
    text = str(error)
    if isinstance(error, Cancelled):
        return " ".join((_("Cancelled."), text)).strip()
    return text if isinstance(error, InputError) else _("Failed: {cause}").format(cause=text or type(error).__name__)


def showProgress(bar: Any, task: BackgroundTask | None) -> None:
    bar.visible = task is not None
    if task is not None:
        bar.value = task.percent
        bar.format = (translated(task.stage) if task.stage else _("Starting")) + ": %p%"


def showText(label: Any, text: str) -> None:
    label.text = text
    label.visible = bool(text)
