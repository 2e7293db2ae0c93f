"""Runs the extension without the desktop application.

Real: the scene, the module logics, the CLI runner, the Segment Editor's logic and `slicer.util` (all from slicer-core),
and Qt (PySide6, offscreen). Stand-ins: PythonQt, and the Qt-side classes of Slicer and CTK. A stand-in's public names
are a subset of the real class's, which `check_names.py` verifies against Slicer's and CTK's source.
"""

import os

os.environ["QT_QPA_PLATFORM"] = "offscreen"

from .application import Host  # noqa: E402
from .pythonqt import unwrap  # noqa: E402

__all__ = ["Host", "unwrap"]
