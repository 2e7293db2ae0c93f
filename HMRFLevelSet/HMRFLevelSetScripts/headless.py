"""The `hmrf-levelset` command on Slicer's own Python:

Slicer --no-splash --no-main-window --python-script headless.py -- segment scan.nii.gz -o results

Slicer's launcher keeps `--help` and `-h` for itself, wherever they stand. Write `help` or `help segment` instead.
"""

import sys
import traceback
from importlib import import_module
from pathlib import Path

CRASHED = 70  # EX_SOFTWARE: 1 and 2 have other meanings here


def run(arguments: list[str]) -> int:
    try:
        sys.path.append(str(Path(__file__).resolve().parents[1]))
        import_module("HMRFLevelSetLib")  # finds the engine in a checkout
        from HMRFLevelSetLogic.cli.main import main

        return main([*arguments[1:], "--help"] if arguments[:1] == ["help"] else arguments)
    except BaseException:
        traceback.print_exc()
        return CRASHED


if __name__ == "__main__":
    import slicer

    # Slicer keeps running after a script, whether it ends or raises, until it is told to exit.
    slicer.util.exit(run(sys.argv[1:]))
