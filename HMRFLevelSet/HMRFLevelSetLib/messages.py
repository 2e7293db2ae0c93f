"""The line of text under Apply, shared by the panel and the effect."""

from typing import Any

from slicer.i18n import tr as _

from HMRFLevelSetLogic import Cancelled, InputError

from .editors import translated
from .job import Job


def describeError(error: Exception) -> str:
    text = str(error)
    if isinstance(error, Cancelled):
        return " ".join((_("Cancelled."), text)).strip()
    return text if isinstance(error, InputError) else _("Failed: {cause}").format(cause=text or type(error).__name__)


def showProgress(bar: Any, job: Job | None) -> None:
    bar.visible = job is not None
    if job is not None:
        bar.value = job.percent
        bar.format = (translated(job.stage) if job.stage else _("Starting")) + ": %p%"


def showText(label: Any, text: str) -> None:
    label.text = text
    label.visible = bool(text)
