#!/usr/bin/env python-real
"""The process in which the panel and the effect compute. The first line is what makes Slicer treat it as a CLI."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Installed, this file is in cli-modules and the packages are next door. In a checkout they are beside it.
    sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "qt-scripted-modules"))
    from HMRFLevelSetLib.worker.process import work

    work(Path(sys.argv[-1]))
