"""Pictures, multi-page TIFF, and folders with one picture for each slice."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import InputError
from ..voxels.grid import Grid
from .formats import FEWEST_SLICES, format_of, stacks_among
from .source import Source, planes_as_pieces, reading
from .tiff import Picture, open_tiff

# As ImageJ, Bio-Formats and Micro-Manager name the files that they export.
_CHANNEL_OR_TIME = re.compile(r"[-_ ](?:c|ch|channel|t|time)(\d+)|^C(\d)-", re.I)


def open_pictures(path: Path, candidates: list[Path], series: str | None) -> Source:
    files = _choose_stack(path, candidates, series)
    first = open_picture(files[0])
    if len(files) > 1 and first.shape[0] > 1:
        raise InputError(f"{path} holds several volumes, such as {files[0].name}. Name one, or use batch for all")
    shape = (len(files) * first.shape[0], *first.shape[1:])
    if shape[0] < first.slices:
        raise InputError(
            f"{path} has {shape[0]} of the {first.slices} slices that it declares. "
            "If the others are in files of their own, give their folder; otherwise copy or export it again"
        )
    if sorted(first.order) == sorted(each.name for each in files):
        files = [files[0].with_name(name) for name in first.order]

    def planes() -> Iterator[np.ndarray]:
        for file in files:
            with reading(file):
                picture = open_picture(file)
                if picture[:2] != first[:2]:
                    raise InputError(f"{file} differs in size or type from {files[0].name}. Move it out of the stack")
                yield from picture.planes()

    notes = ["Colour was converted to brightness."] if first.colour else []
    if unused := [each.name for each in sorted({*candidates} - {*files})]:
        notes.append(f"Pictures that are not part of the stack were left out: {len(unused)}, such as {unused[0]}.")
    spacing = tuple(size or first.spacing[2] or 1.0 for size in first.spacing)
    return Source(
        path,
        "TIFF" if format_of(files[0]) == "tiff" else "picture",
        Grid(shape, spacing),
        first.dtype,
        stored=first.stored if len(files) == 1 else None,
        pieces=lambda: planes_as_pieces(planes()),
        has_spacing=all(first.spacing[shape[0] == 1 :]),
        has_position=False,
        notes=tuple(notes),
    )


def _choose_stack(path: Path, files: list[Path], series: str | None) -> list[Path]:
    stacks = stacks_among(files)
    names = {each[0]: each[0].relative_to(path).as_posix() for each in stacks}
    matches = [each for each in stacks if path.is_file() or (series or "").casefold() in names[each[0]].casefold()]
    matches = [each for each in matches if len(each) > 1] or matches
    matches = [each for each in matches if each[0].parent == path and len(each) >= FEWEST_SLICES] or matches
    if len(matches) != 1:
        lines = [f"  {names[each[0]]} ({len(each)} files)" for each in stacks[:20]]
        advice = "Number the slices alike, or choose with --series and a part of the name."
        raise InputError("\n".join([f"{path} does not hold exactly one stack of pictures. {advice}", *lines]))
    if len({tuple(_CHANNEL_OR_TIME.findall(each.stem)) for each in matches[0]}) > 1:
        raise InputError(
            f"the names in {path} count channels or time points, as in {matches[0][-1].name}. "
            "Put each stack in its own folder or, if they are slices, rename them"
        )
    numbers = zip(*(map(int, re.findall(r"\d+", each.stem)) for each in matches[0]), strict=True)
    if len(varying := [column for column in numbers if len(set(column)) > 1]) == 1:
        steps = np.diff(varying[0])
        if steps.max() > steps.min():
            before, after = (matches[0][steps.argmax() + offset].name for offset in (0, 1))
            raise InputError(f"{path} lacks slices between {before} and {after}. Restore them, or renumber the rest")
    elif any(
        len(set(column)) <= len(column) / 2 and len(set(map(column.count, set(column)))) == 1 for column in varying
    ):
        raise InputError(
            f"the names in {path} count along two axes, such as slices and channels. Put each stack in its own folder"
        )
    return matches[0]


def open_picture(file: Path) -> Picture:
    with reading(file):
        return open_tiff(file) if format_of(file) == "tiff" else _open_flat(file)


def _open_flat(file: Path) -> Picture:
    from PIL import Image

    with Image.open(file) as image:
        (columns, rows), mode = image.size, image.mode
    dtype = np.dtype(np.uint16 if mode.startswith("I") else np.uint8)

    def planes() -> Iterator[np.ndarray]:
        with Image.open(file) as image:
            yield np.asarray(image if mode.startswith("I") else image.convert("RGBA").convert("L"), dtype)

    return Picture((1, rows, columns), dtype, planes, colour=mode.startswith(("RGB", "CMYK")))
