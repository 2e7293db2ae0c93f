"""The package installs from a wheel and from a git URL, and runs away from the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from scan_files import ball, record_in, save

ROOT = Path(__file__).parents[2]
PACKAGE = "HMRFLevelSetLogic"


def test_a_wheel_built_from_a_git_url_holds_the_package_and_runs(tmp_path):
    repository, site = tmp_path / "repository", tmp_path / "site"
    shutil.copytree(ROOT / PACKAGE, repository / PACKAGE, ignore=shutil.ignore_patterns("__pycache__", "CMake*"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=", "-c", "commit.gpgsign=false"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Copy"]):
        subprocess.run([*git, *words], check=True)

    def pip(verb, *words):
        subprocess.run([sys.executable, "-m", "pip", verb, "-q", "--no-deps", "--no-index", *words], check=True)

    pip("wheel", "--no-build-isolation", "--no-cache-dir", "-w", tmp_path, f"git+{repository.as_uri()}")
    pip("install", "--no-compile", "--target", site, *tmp_path.glob("*.whl"))
    installed, source = ({each.relative_to(at) for each in (at / PACKAGE).rglob("*")} for at in (site, repository))
    assert installed == source

    save(tmp_path / "scan.nrrd", ball()[0])
    script = shutil.which("hmrf-levelset", path=site / "bin")
    environment = os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": ""}
    words = [script, "segment", "scan.nrrd", "-o", "out", "--classes", "2", "--save", "all"]
    subprocess.run(words, cwd=tmp_path, env=environment, check=True)
    assert "report.html" in record_in(tmp_path / "out")["files"]
    assert list((site / PACKAGE / "engine" / "__pycache__").glob("pipeline.*")), (
        "the checkout ran, not the installed copy"
    )
