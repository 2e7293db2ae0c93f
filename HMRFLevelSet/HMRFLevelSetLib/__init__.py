"""The scene logic and the panel of the Slicer module."""

import sys
from pathlib import Path

# Installed, the engine lies beside this package. In a checkout it is one level up, where Slicer does not look.
_checkout = Path(__file__).resolve().parents[2]
if (_checkout / "HMRFLevelSetLogic").is_dir() and str(_checkout) not in sys.path:
    sys.path.append(str(_checkout))
