"""The installed extension, run outside the checkout on a Python that has only what Slicer bundles."""

import ast
import importlib.metadata
import os
import runpy
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
import slicer
from scenes import MODULE, ROOT, SPACING

from HMRFLevelSetLogic.cli.main import main

HERE = Path(__file__).parent
BUNDLED = ["numpy", "scipy", "SimpleITK", "vtk", "pydicom", "pillow", "slicer-core"]
IN_PLACE_OF_QT = ["PySide6_Essentials", "shiboken6"]
package = runpy.run_path(str(ROOT / "Packaging/package.py"))


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix() for path in paths if "__pycache__" not in path.parts}


def expected_library():
    """Every file of the two source folders, whatever its kind, in its installed place."""
    module = {f"{'cli' if 'CLI.' in name else 'qt-scripted'}-modules/{name}" for name in files_in(MODULE)}
    engine = {f"qt-scripted-modules/HMRFLevelSetLogic/{name}" for name in files_in(ROOT / "HMRFLevelSetLogic")}
    return {name for name in module | engine if not name.endswith(("CMakeLists.txt", "py.typed"))}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("extensions")
    command = [sys.executable, ROOT / "Packaging/package.py", "archive", "--slicer", "5.12.3", "-o", folder]
    archive = subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()
    (folder / "unpacked").mkdir()
    assert slicer.vtkArchive.UnZip(archive, str(folder / "unpacked"))
    (top,) = (folder / "unpacked").iterdir()
    return top


@pytest.fixture(scope="module")
def run_slicer(tmp_path_factory):
    """Runs the test host as a process, without the project or any package that Slicer lacks."""
    folder = tmp_path_factory.mktemp("python")
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for distribution in map(importlib.metadata.distribution, BUNDLED + IN_PLACE_OF_QT):
        for name in {file.parts[0] for file in distribution.files} - {"..", "__pycache__"}:
            if not (packages / name).exists():
                (packages / name).symlink_to(distribution.locate_file(name))
    (packages / "slicer_host").symlink_to(HERE / "slicer_host")
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}

    def run(*arguments):
        command = [folder / "bin/python", "-m", "slicer_host", *map(str, arguments)]
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, encoding="utf-8", timeout=240)

    return run


@pytest.fixture
def headless(run_slicer, installed):
    script = installed / "lib/Slicer-5.12/qt-scripted-modules/HMRFLevelSetScripts/headless.py"
    return lambda *arguments: run_slicer("--python-script", script, "--", *arguments)


def write_scan(phantom, path):
    image = sitk.GetImageFromArray(phantom.scan)
    image.SetSpacing(SPACING[::-1])
    path.parent.mkdir(exist_ok=True)
    sitk.WriteImage(image, path)
    return path


def test_the_archive_holds_every_source_file(installed):
    assert files_in(installed / "lib/Slicer-5.12") == expected_library()
    assert "category Segmentation\n" in (installed / "share/Slicer-5.12/HMRFLevelSet.s4ext").read_text()


def test_the_macos_archive_nests_the_same_files(tmp_path):
    shutil.unpack_archive(package["build_archive"](tmp_path, "5.10", 34045), tmp_path / "unpacked")
    (library,) = tmp_path.glob("unpacked/*/Slicer.app/Contents/Extensions-34045/HMRFLevelSet/lib/Slicer-5.10")
    assert files_in(library) == expected_library()


def test_cmake_installs_every_source_file(tmp_path):
    cmake = Path(sysconfig.get_path("scripts"), "cmake")
    configure = ["-S", ROOT, "-B", tmp_path / "build", f"-DSlicer_DIR={HERE / 'stand_in_cmake'}"]
    subprocess.run([cmake, *configure], check=True)
    subprocess.run([cmake, "--install", tmp_path / "build", "--prefix", tmp_path / "installed"], check=True)
    assert files_in(tmp_path / "installed/lib/Slicer-5.12") == expected_library()


def test_the_catalogue_entry_follows_cmakelists():
    assert (ROOT / "HMRFLevelSet.json").read_text() == package["catalogue_entry"]()
    values = package["metadata"]()
    for address in (values["iconurl"], *values["screenshoturls"].split()):
        assert (ROOT / "Resources" / address.rpartition("/")[2]).is_file()


def test_a_drop_of_the_checkout_finds_the_module_and_nothing_else():
    """Slicer looks, one folder deep, for a class named after its file and derived from ScriptedLoadableModule."""
    found = [
        path
        for path in (*ROOT.glob("*.py"), *ROOT.glob("*/*.py"))
        for node in ast.parse(path.read_bytes()).body
        if isinstance(node, ast.ClassDef) and node.name == path.stem and not path.with_name("__init__.py").exists()
    ]
    assert found == [MODULE / "HMRFLevelSet.py"]
    assert {path.name for path in MODULE.glob("*.py")} == {"HMRFLevelSet.py", "HMRFLevelSetCLI.py"}


def test_the_installed_extension_runs_every_task(run_slicer, installed):
    library = installed / "lib/Slicer-5.12"
    paths = library / "qt-scripted-modules", library / "cli-modules"
    run = run_slicer("--additional-module-paths", *paths, "--python-script", HERE / "installed_run.py", "--", library)
    assert run.returncode == 0, run.stderr


def test_the_headless_script_writes_what_the_command_writes(run_slicer, phantom, tmp_path):
    arguments = ["segment", str(write_scan(phantom, tmp_path / "scan.nrrd")), "--classes", "3", "--save", "all", "-o"]
    run = run_slicer(
        "--python-script", MODULE / "HMRFLevelSetScripts/headless.py", "--", *arguments, tmp_path / "slicer"
    )
    assert run.returncode == 0, run.stderr
    assert main([*arguments, str(tmp_path / "command")]) == 0
    assert files_in(tmp_path / "slicer") == files_in(tmp_path / "command")
    for name in ("labels.seg.nrrd", "volumes.csv", "surface_3.ply"):
        assert (tmp_path / "slicer" / name).read_bytes() == (tmp_path / "command" / name).read_bytes()
    node = slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(tmp_path / "slicer/labels.seg.nrrd"))
    assert node.GetSegmentation().GetNthSegment(2).GetName() == "class 3"


def test_a_truncated_file_exits_with_2_alone_and_with_1_in_a_batch(headless, phantom, tmp_path):
    write_scan(phantom, tmp_path / "scans/whole.nii.gz")
    cut = write_scan(phantom, tmp_path / "scans/cut.nii.gz")
    cut.write_bytes(cut.read_bytes()[:50_000])

    run = headless("segment", cut, "-o", tmp_path / "one")
    assert run.returncode == 2 and "cut.nii.gz" in run.stderr and "Traceback" not in run.stderr
    assert not (tmp_path / "one").exists()
    run = headless("batch", tmp_path / "scans", "-o", tmp_path / "many", "--classes", "3")
    assert run.returncode == 1 and "Traceback" not in run.stderr, run.stderr
    assert [path.parent.name for path in tmp_path.glob("many/*/labels.nii.gz")] == ["whole"]


def test_what_slicer_cannot_do_exits_with_2(headless, phantom, tmp_path):
    assert headless("segment", "--no-such-option").returncode == 2
    run = headless("segment", write_scan(phantom, tmp_path / "scan.tif"), "-o", tmp_path / "out")
    assert run.returncode == 2 and "tifffile" in run.stderr


def test_help_needs_no_option_that_the_launcher_would_take(headless):
    run = headless("help", "segment")
    assert run.returncode == 0 and "--preset" in run.stdout


def test_a_tilted_series_lands_in_its_true_place(headless, tmp_path):
    """A ball, seen by slices that a tilted gantry shears against each other."""
    centre, tilt, folder = np.array([20.0, 19.0, 24.0]), np.radians(20), tmp_path / "series"
    down = np.array([0, np.cos(tilt), np.sin(tilt)])
    rows, columns = np.indices((40, 40))[..., None]
    folder.mkdir()
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for number in range(22):
        corner = np.array([0, 0, 1.5 * number])
        inside = np.linalg.norm(corner + rows * down + columns * (1, 0, 0) - centre, axis=-1) < 7
        noise = np.random.default_rng(number).normal(0, 5, inside.shape)
        image = sitk.GetImageFromArray(np.int16(100 + 400 * inside + noise))
        tags = {
            "0008|0060": "CT",
            "0008|0018": f"1.2.3.4.5.{number + 1}",
            "0020|000d": "1.2.3.4",
            "0020|000e": "1.2.3.4.5",
            "0020|0032": "\\".join(f"{value:.6f}" for value in corner),
            "0020|0037": "\\".join(f"{value:.6f}" for value in (1, 0, 0, *down)),
        }
        for tag, value in tags.items():
            image.SetMetaData(tag, value)
        writer.SetFileName(str(folder / f"{number}.dcm"))
        writer.Execute(image)

    run = headless("segment", folder, "-o", tmp_path / "out", "--classes", "2")
    assert run.returncode == 0, run.stderr
    labels = sitk.ReadImage(tmp_path / "out/labels.seg.nrrd")
    middle = np.argwhere(sitk.GetArrayFromImage(labels) == 2).mean(axis=0)[::-1]
    assert labels.TransformContinuousIndexToPhysicalPoint(middle) == pytest.approx(centre, abs=0.3)
    assert "tilt" in (tmp_path / "out/run.json").read_text(encoding="utf-8")
