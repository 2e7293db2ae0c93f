"""The worker's side of a background task. There is no scene here."""

from pathlib import Path

from HMRFLevelSetLogic import InputError

from . import exchange
from .tasks import TASKS


class _ProgressPrinter:
    """Slicer reads the tags. Python cannot read its stage message back, so stages go out as plain lines."""

    def __init__(self) -> None:
        self.percent, self.stage = -1, ""

    def __call__(self, share: float, stage: str) -> None:
        if stage != self.stage:
            print(stage, flush=True)
        if int(100 * share) != self.percent:
            print(f"<filter-progress>{share:.3f}</filter-progress>", flush=True)
        self.percent, self.stage = int(100 * share), stage


def work(folder: Path) -> None:
    request = exchange.read(folder, exchange.REQUEST)
    try:
        answer = TASKS[request["task"]](request, _ProgressPrinter())
    except InputError as error:
        answer = {"refused": str(error)}
    exchange.write(folder, exchange.ANSWER, answer)
