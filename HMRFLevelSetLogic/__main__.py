"""`python -m HMRFLevelSetLogic` is the command `hmrf-levelset`."""

import sys

from .cli.main import main

if __name__ == "__main__":
    sys.exit(main())
