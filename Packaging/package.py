"""Builds the archive for Slicer's "Install from file", or the Extensions Index entry. Needs only Python."""

import argparse
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path

NAME = "HMRFLevelSet"
CATEGORY = "Segmentation"
OLDEST_SLICER = (5, 10)
ROOT = Path(__file__).resolve().parents[1]
_SCHEMA = (
    "https://raw.githubusercontent.com/Slicer/Slicer/main/Schemas/slicer-extension-catalog-entry-schema-v1.0.1.json#"
)
_NOT_SHIPPED = re.compile(r"(^|/)(\.|__pycache__/|CMakeLists\.txt$|py\.typed$)")  # as in the two CMakeLists.txt


def metadata() -> dict[str, str]:
    """The EXTENSION_ values of CMakeLists.txt, under the names that an .s4ext file gives them."""
    text = (ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    return {name.lower(): value for name, value in re.findall(r'^set\(EXTENSION_(\w+) "(.*)"\)', text, re.M)}


def catalogue_entry() -> str:
    entry = {
        "$schema": _SCHEMA,
        "build_dependencies": [],
        "build_subdirectory": ".",
        "category": CATEGORY,
        "scm_revision": "main",
        "scm_url": metadata()["homepage"] + ".git",
        "tier": 1,
    }
    return json.dumps(entry, indent=2) + "\n"


def installed_files(slicer: str) -> Iterator[tuple[Path, str]]:
    """Each source file, and its place in an installed extension."""
    for folder, base in ((ROOT / NAME, ROOT / NAME), (ROOT / f"{NAME}Logic", ROOT)):
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not _NOT_SHIPPED.search(path.relative_to(base).as_posix()):
                kind = "cli-modules" if path.stem == f"{NAME}CLI" else "qt-scripted-modules"
                yield path, f"lib/Slicer-{slicer}/{kind}/{path.relative_to(base).as_posix()}"
    yield ROOT / "LICENSE", f"share/Slicer-{slicer}/LICENSE"


def build_archive(folder: Path, slicer: str, macos_revision: int | None = None) -> Path:
    top = f"{NAME}-Slicer-{slicer}" + (f"-macos-{macos_revision}" if macos_revision else "")
    prefix = f"{top}/Slicer.app/Contents/Extensions-{macos_revision}/{NAME}" if macos_revision else top
    values = metadata()
    description = {"scm": "git", "scmurl": values["homepage"] + ".git", **values, "category": CATEGORY, "enabled": 1}
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{top}.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for source, target in installed_files(slicer):
            archive.write(source, f"{prefix}/{target}")
        text = "".join(f"{name} {value}\n" for name, value in description.items())
        archive.writestr(f"{prefix}/share/Slicer-{slicer}/{NAME}.s4ext", text)
    return path


def _minor_version(text: str) -> str:
    match = re.fullmatch(r"(\d+)\.(\d+)(\.\d+)?", text)
    if not match or (int(match[1]), int(match[2])) < OLDEST_SLICER:
        raise argparse.ArgumentTypeError("expected {}.{} or later, such as 5.12".format(*OLDEST_SLICER))
    return f"{match[1]}.{match[2]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    archive = commands.add_parser("archive", help="build the archive for Install from file")
    archive.add_argument("--slicer", type=_minor_version, required=True, help="Slicer's version, such as 5.12")
    archive.add_argument("--macos-revision", type=int, help="for macOS: Slicer's revision, from Help > About")
    archive.add_argument("-o", "--output", type=Path, default=ROOT / "dist", help="folder (default: dist)")
    commands.add_parser("catalogue", help=f"rewrite {NAME}.json from CMakeLists.txt")
    options = parser.parse_args()
    if options.command == "archive":
        print(build_archive(options.output, options.slicer, options.macos_revision))
    else:
        (ROOT / f"{NAME}.json").write_text(catalogue_entry(), encoding="utf-8")


if __name__ == "__main__":
    main()
