"""One scan's work, as plain values that can be sent to another process. Importing this loads no library."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError
from ..files.formats import ReadOptions
from ..settings import Settings
from .outputs import applicable_outputs, default_outputs


@dataclass(frozen=True)
class Inputs:
    scan: Path
    mask: Path | None = None
    mask_segments: tuple[str, ...] = ()
    channels: tuple[Path, ...] = ()
    seeds: Path | None = None
    priors: tuple[Path, ...] = ()
    start: Path | None = None
    reading: ReadOptions = ReadOptions()

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.scan, self.mask, *self.channels, self.seeds, *self.priors, self.start) if path]

    def with_paths(self, change: Callable[[Path], Path]) -> Inputs:
        return replace(
            self,
            scan=change(self.scan),
            mask=self.mask and change(self.mask),
            channels=tuple(map(change, self.channels)),
            seeds=self.seeds and change(self.seeds),
            priors=tuple(map(change, self.priors)),
            start=self.start and change(self.start),
        )


@dataclass(frozen=True)
class Saving:
    outputs: tuple[str, ...] = ("default",)
    classes: tuple[str, ...] = ()  # labels or names; empty for all
    mesh_format: str = "ply"
    decimation: float = 0.0
    pore_class: str | None = None
    zarr: bool = False

    def names(self, anatomy: str) -> set[str]:
        """The outputs, with `default` and `all` spelled out."""
        groups = {"default": default_outputs(anatomy), "all": applicable_outputs(anatomy)}
        return {name for word in self.outputs for name in groups.get(word, [word])}


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    folder: Path
    settings: Settings = Settings()
    preset: str | None = None
    saving: Saving = Saving()
    overwrite: bool = False
    threads: int | None = None
    memory: int | None = None  # bytes; a volume that needs more is streamed

    def require_possible(self) -> None:
        """Catches before the run what would otherwise fail after it."""
        if self.inputs.mask_segments and not self.inputs.mask:
            raise InputError("--mask-segment needs --mask")
        if self.saving.zarr:
            from ..files.ome_zarr import require_zarr

            require_zarr()
        if self.settings.classes and self.settings.anatomy == "none" and not self.inputs.seeds:
            labels = [str(label) for label in range(1, self.settings.classes + 1)]
            for key in (*self.saving.classes, self.saving.pore_class or "1"):
                if key.strip().casefold().removeprefix("class ") not in labels:
                    raise InputError(f"there is no class {key!r}; the classes are 1 to {self.settings.classes}")
