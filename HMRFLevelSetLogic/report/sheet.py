"""Lays out captioned pictures and a legend as one PNG. It has a palette, which is a third of the work of RGB."""

from __future__ import annotations

import io
import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

GREYS = 64  # the palette begins with these, from black to white
COLORS = 256 - GREYS  # and the caller gives up to this many more
_BACKGROUND, _INK = 4, 58  # greys
_GAP, _LINE, _LEAST_WIDTH = 10, 22, 400  # pixels
_LONGEST_NAME = 40


class Panel(NamedTuple):
    caption: str
    pixels: np.ndarray  # indices into the palette
    letters: str = ""  # the anatomical directions at the top and at the left; for grey pixels only


def sheet_png(
    rows: Sequence[Sequence[Panel]], colors: np.ndarray, legend: Sequence[tuple[str, int]] = (), remark: str = ""
) -> bytes:
    """`colors` are red, green and blue from 0 to 1. The legend has names, each with its index into the palette."""
    font = _font()

    def cell(panel: Panel) -> int:
        return max(panel.pixels.shape[1], round(font.getlength(panel.caption))) + _GAP

    width = max(_GAP + max(sum(map(cell, row)) for row in rows), _LEAST_WIDTH)
    placed, y = [], _GAP
    for row in rows:
        x, top = _GAP, y + _LINE * any(panel.caption for panel in row)
        for panel in row:
            placed.append((panel, x, y, top))
            x += cell(panel)
        y = top + max(len(panel.pixels) for panel in row) + _GAP
    entries, x = [], _GAP
    for name, index in legend:
        length = round(font.getlength(text := _plain(name))) + 2 * _LINE
        if x > _GAP and x + length > width:
            x, y = _GAP, y + _LINE
        entries.append((x, y, text, index))
        x += length
    y += _LINE * bool(legend)

    # Drawn as grey levels, so that the letters' edges blend.
    sheet = Image.new("L", (width, y + _LINE * bool(remark)), _BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    draw.text((_GAP, y), remark, _INK, font)
    for (caption, pixels, letters), x, y, top in placed:
        draw.text((x, y), caption, _INK, font)
        sheet.paste(Image.fromarray(np.ascontiguousarray(pixels, np.uint8)), (x, top))
        places = ((x + pixels.shape[1] // 2, top + 10), (x + 9, top + len(pixels) // 2))
        for letter, place in zip(letters if min(pixels.shape) > _LINE else "", places, strict=False):
            draw.text(place, letter, _INK, font, anchor="mm", stroke_width=2, stroke_fill=_BACKGROUND)
    for x, y, text, index in entries:
        draw.rectangle((x, y + 2, x + 12, y + 14), index)
        draw.text((x + 18, y), text, _INK, font)
    palette = np.vstack([np.linspace((0, 0, 0), (1, 1, 1), GREYS), colors])
    sheet.putpalette(np.rint(255 * palette).astype(np.uint8).tobytes())
    png = io.BytesIO()
    sheet.save(png, "PNG", compress_level=1)
    return png.getvalue()


def _plain(name: str) -> str:
    """Pillow's own font has little beyond ASCII, so accents are dropped."""
    text = "".join(c for c in unicodedata.normalize("NFKD", " ".join(name.split())) if not unicodedata.combining(c))
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."


@cache
def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(14)
