"""The command's options. Those of the method derive from `PARAMETERS`."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import InputError
from ..files.formats import RAW_TYPES
from ..presets import PRESETS
from ..run.job import AUTO
from ..run.outputs import OUTPUTS
from ..settings import METHODS, PARAMETERS, Parameter
from ..voxels.machine import parse_bytes

_EVERYDAY = ("classes", "method", "bias")


class _Command(argparse.ArgumentParser):
    """Refuses words that it does not know, and says what may have been meant."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        arguments, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}. {self._advice(unknown[0])}")
        return arguments, unknown

    def _advice(self, word: str) -> str:
        if not word.startswith("-"):
            return "Put commas between several values, and quotes around a path with spaces or a pattern"
        alike = get_close_matches(word.partition("=")[0], self._option_string_actions, 1)
        return f"Did you mean {alike[0]}?" if alike else "See --help"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hmrf-levelset",
        description="Segments CT and MRI volumes without training. Research software, not a medical device.",
        epilog="Exit status: 0 done, 1 some scans of a batch failed, 2 bad input.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND", parser_class=_Command)

    def command(name: str, help: str, module: str = "") -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=help, description=help.capitalize() + ".", allow_abbrev=False)
        own.set_defaults(module=module or name)
        return own

    demo = command("demo", "segment a generated scan and compare with a plain threshold")
    demo.add_argument("-o", "--output", type=_path, default=Path("hmrf-levelset-demo.png"), metavar="PICTURE")
    demo.add_argument("--overwrite", action="store_true", help="replace another picture of that name")

    scan: dict[str, Any] = {"type": _path, "metavar": "INPUT", "help": "a volume, a picture, or a folder of slices"}
    segment = command("segment", "segment one scan")
    segment.add_argument("input", **scan)
    _add_job_options(segment)

    batch = command("batch", "segment every scan in a folder tree or a table")
    batch.add_argument("input", type=_path, metavar="FOLDER_OR_CSV")
    _add_job_options(batch)
    group = batch.add_argument_group("cohort")
    group.add_argument(
        "--match", action="append", default=[], metavar="PATTERN", help="only scans named like this, such as '*_T1w.*'"
    )
    group.add_argument("--dry-run", action="store_true", help="list what would be done, and write nothing")
    group.add_argument("--workers", type=_whole(1), metavar="N", help="scans at a time (default: by cores and memory)")

    grow = command("grow", "grow objects from painted strokes", "objects")
    grow.add_argument("input", **scan)
    grow.add_argument("--seeds", type=_path, required=True, metavar="FILE", help="the strokes, a label for each object")

    snap = command("snap", "move a rough region's boundary on to the scan's edges", "objects")
    snap.add_argument("input", **scan)
    snap.add_argument("--region", type=_path, required=True, metavar="FILE", help="the region is where this is not 0")
    snap.add_argument("--distance", type=_length, required=True, metavar="MM", help="how far the boundary may move")
    snap.add_argument(
        "--segment", action="append", default=[], metavar="NAME", help="use only this segment or label; repeatable"
    )
    for own in (grow, snap):
        _add_folder_options(own)
        _add_reading_options(own)

    evaluate = command("evaluate", "score labels against a reference")
    evaluate.add_argument("labels", type=_path, metavar="LABELS")
    evaluate.add_argument("truth", type=_path, metavar="TRUTH")
    evaluate.add_argument("--mask", type=_path, metavar="FILE", help="score only where this is not 0")
    evaluate.add_argument("--spacing", type=_spacing, metavar="X,Y,Z", help="the reference's voxel size in mm")
    evaluate.add_argument("-o", "--output", type=_path, metavar="CSV", help="also write the table to this file")
    evaluate.add_argument("--overwrite", action="store_true", help="replace that file")
    return parser


def _add_folder_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=_path, required=True, metavar="FOLDER", help="where the results go")
    add("--overwrite", action="store_true", help="replace earlier results in the folder")
    add("--zarr", action="store_true", help="write volumes as OME-Zarr")
    add("--threads", type=_whole(1), metavar="N", help="cores to use (default: all, up to 8 for one scan)")
    add("-q", "--quiet", action="store_true", help="print only warnings and errors")


def _add_reading_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading").add_argument
    add(
        "--spacing",
        type=_spacing,
        metavar="X,Y,Z",
        help="voxel size in mm, in place of the file's; one number or three",
    )
    add("--series", metavar="NUMBER_OR_TEXT", help="which series of a DICOM folder")
    add("--shape", type=_shape, metavar="X,Y,Z", help="size of a RAW file in voxels; x changes fastest")
    add("--dtype", type=str.lower, choices=RAW_TYPES, metavar="TYPE", help="type of a RAW file: %(choices)s")
    add("--big-endian", action="store_true", help="a RAW file has its high bytes first")
    add("--header-bytes", type=_whole(0), default=0, metavar="N", help="bytes to skip at the start of a RAW file")


def _add_job_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = f"%(prog)s {'INPUT' if parser.prog.endswith('segment') else 'FOLDER_OR_CSV'} -o FOLDER [options]"
    _add_folder_options(parser)
    add = parser.add_argument
    add(
        "--preset", type=str.lower, choices=(AUTO, *PRESETS), help="the kind of scan (default: auto, which looks at it)"
    )
    for name in _EVERYDAY:
        _add_setting(add, name)
    add("--settings", type=_path, metavar="FILE", help="a settings file or a run.json; options override it")

    add = parser.add_argument_group("steering", "These volumes may lie on any grid.").add_argument
    add("--mask", type=_path, metavar="FILE", help="segment only where this is not 0")
    repeated: dict[str, Any] = {"action": "append", "default": []}
    add("--mask-segment", **repeated, metavar="NAME", help="use only this segment or label of the mask; repeatable")
    add("--seeds", type=_path, metavar="FILE", help="painted labels that define the classes; a .seg.nrrd names them")
    add("--channel", **repeated, type=_path, metavar="FILE", help="another scan of the same subject; repeatable")
    add("--prior", **repeated, type=_path, metavar="FILE", help="a probability map; one for each class, in label order")
    add("--start-labels", type=_path, metavar="FILE", help="labels that the level set starts from")

    _add_reading_options(parser)

    add = parser.add_argument_group("saving").add_argument
    choices = f"any of {', '.join(OUTPUTS)}, all, and default"
    add("--save", type=_outputs, action="extend", metavar="A,B,...", help=choices)
    add("--save-class", **repeated, metavar="CLASS", help="save per-class outputs for this label or name; repeatable")
    add("--stl", action="store_true", help="write surfaces as STL, not PLY")
    add("--decimate", type=_length, metavar="MM", help="simplify surfaces, within this distance")
    add("--min-pore", type=_length, default=0.0, metavar="MM", help="list only pores of at least this diameter")
    add("--pore-class", metavar="CLASS", help="the class that pores are made of (default: the darkest)")

    add = parser.add_argument_group("running").add_argument
    add("--memory", type=_explained(parse_bytes), metavar="SIZE", help="such as 2GB; what needs more is streamed")
    add("--cluster", metavar="ADDRESS", help="run on this Dask scheduler, or the one in a scheduler file")

    add = parser.add_argument_group(
        "method", "'auto' sets a value from the data, where that is the default."
    ).add_argument
    for name in PARAMETERS:
        if name not in _EVERYDAY:
            _add_setting(add, name)


def option_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def _add_setting(add: Callable[..., Any], name: str) -> None:
    """The value lands under `setting.NAME`, and only if it was given."""
    parameter = PARAMETERS[name]
    facts = [f"in {parameter.unit}"] if parameter.unit else []
    if parameter.default is not None:
        facts.append(f"default: {parameter.default}".lower())
    if parameter.methods != METHODS:
        facts.append("for " + ", ".join(parameter.methods))
    details: dict[str, Any] = {"action": argparse.BooleanOptionalAction}
    if parameter.kind is not bool:
        metavar = {int: "N", float: "X", tuple: "A,B,...", str: "{" + ",".join(parameter.choices) + "}"}
        details = {"type": _explained(lambda text: _setting(name, parameter, text)), "metavar": metavar[parameter.kind]}
    help = parameter.help + (f" ({'; '.join(facts)})" if facts else "")
    add(option_of(name), dest=f"setting.{name}", default=argparse.SUPPRESS, help=help.replace("%", "%%"), **details)


def _setting(name: str, parameter: Parameter, text: str) -> Any:
    value: Any = text
    if parameter.default is None and text.lower() == "auto":
        value = None
    elif parameter.kind is tuple:
        value = _numbers(text) or text
    elif parameter.kind is not str and len(numbers := _numbers(text)) == 1:
        value = int(numbers[0]) if numbers[0].is_integer() else numbers[0]
    return parameter.checked(name, value)


def _explained(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """argparse hides the message of a ValueError."""

    def parsed(text: str) -> Any:
        try:
            return parse(text)
        except InputError as error:
            raise argparse.ArgumentTypeError(str(error)) from error

    return parsed


def _numbers(text: str) -> tuple[float, ...]:
    """The numbers in "1,2,3" or "1x2x3"; none if anything else is there."""
    try:
        numbers = tuple(map(float, text.lower().translate(str.maketrans(",x×", "   ")).split()))
    except ValueError:
        return ()
    return numbers if all(map(math.isfinite, numbers)) else ()


def _numbers_that(fit: Callable[[tuple[float, ...]], bool], expected: str, text: str) -> tuple[float, ...]:
    if not ((numbers := _numbers(text)) and fit(numbers)):
        raise argparse.ArgumentTypeError(f"expected {expected}, not {text!r}")
    return numbers


def _spacing(text: str) -> tuple[float, ...]:
    return _numbers_that(lambda n: len(n) <= 3 and min(n) > 0, "millimetres above 0, such as 0.5 or 0.5,0.5,2", text)


def _shape(text: str) -> tuple[int, ...]:
    def fit(sizes: tuple[float, ...]) -> bool:
        return len(sizes) in (2, 3) and all(size >= 1 and size.is_integer() for size in sizes)

    return tuple(map(int, _numbers_that(fit, "two or three whole numbers, such as 512,512,300", text)))


def _length(text: str) -> float:
    return _numbers_that(lambda n: len(n) == 1 and n[0] >= 0, "a distance in millimetres", text)[0]


def _whole(least: int) -> Callable[[str], int]:
    def fit(numbers: tuple[float, ...]) -> bool:
        return len(numbers) == 1 and numbers[0] >= least and numbers[0].is_integer()

    return lambda text: int(_numbers_that(fit, f"a whole number of {least} or more", text)[0])


def _path(text: str) -> Path:
    if not text:
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text)


def _outputs(text: str) -> list[str]:
    names = text.lower().replace(",", " ").split()
    if not names or not {*names} <= {*OUTPUTS, "all", "default"}:
        raise argparse.ArgumentTypeError(f"expected some of {', '.join(OUTPUTS)}, all and default, not {text!r}")
    return names
