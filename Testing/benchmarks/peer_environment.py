"""Calls the peers in an environment of their own, because ANTsPy holds NumPy and SciPy at older versions."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REQUIREMENTS = ("antspyx==0.6.3", "dipy==1.12.1", "scikit-image==0.26.0", "SimpleITK")


def add_options(options: argparse.ArgumentParser, rows: list[str]) -> None:
    options.add_argument("--only", metavar="ROWS", help=f"some of {','.join(rows)}")
    options.add_argument("--search", action="store_true", help="search the peers' settings anew; slow")
    options.add_argument(
        "--peer-python", metavar="FILE", help="a Python with the peers; by default .venv-peers is made"
    )


@cache
def peer_python(given: str | None) -> str:
    if given:
        return os.path.abspath(given)
    python = str(ROOT / ".venv-peers" / ("Scripts" if os.name == "nt" else "bin") / "python")
    subprocess.run([sys.executable, "-m", "venv", ROOT / ".venv-peers"], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *REQUIREMENTS], check=True, stdout=sys.stderr)
    return python


def ask_peers(task: str, arguments: argparse.Namespace) -> list[dict]:
    """The figures of one task of `peer_worker`."""
    words = [peer_python(arguments.peer_python), "-m", "Testing.benchmarks.peer_worker", task]
    words += ["--data", str(arguments.data.resolve())] if arguments.data else []
    words += ["--search"] if arguments.search else []
    with tempfile.TemporaryDirectory() as scratch:  # Atropos leaves its posteriors behind
        environment = os.environ | {"TMPDIR": scratch}
        printed = subprocess.run(words, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return [json.loads(line) for line in printed.splitlines() if line.startswith("{")]


def described(settings: dict) -> str:
    rest = dict(settings)
    n4 = rest.pop("n4")
    parts = [f"N4 spline {n4[0]} mm, levels {n4[1]}" if n4 else "no N4"]
    return "; ".join(parts + [f"{name} {value}" for name, value in rest.items()])
