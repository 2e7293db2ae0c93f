"""The figures of the papers' experiments, as PNG files. Without a folder nothing is drawn."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

_OUTLINES = ("#ff3b30", "#00c8ff", "#ffd400")


class Panel(NamedTuple):
    title: str
    picture: np.ndarray
    labels: np.ndarray | None = None  # outlined on the picture
    limits: tuple[float, float] | None = None  # of the grey scale


def draw_panels(folder: Path | None, name: str, rows: Sequence[Sequence[Panel]]) -> None:
    if not folder:
        return
    height, width = rows[0][0].picture.shape
    columns = max(map(len, rows))
    figure = Figure(figsize=(3.2 * columns, (3.2 * height / width + 0.5) * len(rows)), layout="constrained")
    for row, line in zip(rows, figure.subplots(len(rows), columns, squeeze=False), strict=True):
        for axes in line:
            axes.set_axis_off()
        for panel, axes in zip(row, line, strict=False):
            axes.set_title(panel.title.replace("`", ""), fontsize=10)
            axes.imshow(panel.picture, cmap="gray", interpolation="nearest").set_clim(panel.limits)
            for label, colour in enumerate(_OUTLINES, 1):
                if panel.labels is not None and (above := panel.labels > label).any():
                    axes.contour(above, [0.5], colors=colour, linewidths=0.7)
    figure.savefig(folder / f"{name}.png", dpi=110)


def draw_curves(
    folder: Path | None,
    name: str,
    curves: Mapping[str, tuple[Sequence[float], Sequence[float]]],
    marker: str = "",
    **labelling: object,
) -> None:
    """`labelling` is for `Axes.set`: xlabel, ylabel, title and limits."""
    if not folder:
        return
    figure = Figure(figsize=(8, 5.5), layout="constrained")
    axes = figure.subplots()
    for label, (x, y) in curves.items():
        axes.plot(x, y, marker=marker, label=label.replace("`", ""))
    axes.set(**labelling)
    axes.grid(alpha=0.3)
    axes.legend(fontsize=9)
    figure.savefig(folder / f"{name}.png", dpi=110)
