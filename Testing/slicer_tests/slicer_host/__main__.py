"""`python -m slicer_host --python-script FILE [-- ARGUMENTS]`, as Slicer treats those options."""

import argparse
import runpy
import sys
import traceback
from pathlib import Path

from . import Host

NEVER_EXITED = 124

parser = argparse.ArgumentParser()
parser.add_argument("--additional-module-paths", nargs="*", type=Path, default=[])
parser.add_argument("--python-script", required=True)
parser.add_argument("arguments", nargs="*")
if {"-h", "--help"} & set(sys.argv):  # the launcher takes these even after the two dashes
    parser.parse_args(["--help"])
options = parser.parse_args()

with Host() as host:
    for folder in options.additional_module_paths:
        host.load_folder(folder)
    sys.argv = [options.python_script, *options.arguments]
    try:
        runpy.run_path(options.python_script, run_name="__main__")
    except Exception:
        traceback.print_exc()
sys.exit(NEVER_EXITED if host.exit_status is None else host.exit_status)
