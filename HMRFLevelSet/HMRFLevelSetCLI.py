#!/usr/bin/env python-real
"""The process in which the panel and the effect compute. The first line is what makes Slicer treat it as a CLI."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    # Installed, this file is in cli-modules and the packages are next door. In a checkout they are beside it.
    sys.path.insert(1, str(Path(__file__).resolve().parents[1] / "qt-scripted-modules"))
    import HMRFLevelSetLib  # noqa: F401  (in a checkout, it finds the engine)
    from HMRFLevelSetLogic.voxels.machine import available_cores, library_threads

    os.environ.update(library_threads(available_cores()) | os.environ)  # NumPy reads them as it loads
    from HMRFLevelSetLib.worker.process import work

    work(Path(sys.argv[-1]))
