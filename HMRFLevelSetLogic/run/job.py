"""One scan's work, as plain values that can be sent to another process. Importing this loads no library."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..files.formats import ReadOptions
from ..settings import Settings
from .outputs import OF_CHOSEN_CLASSES, OF_PORES, OF_THE_VOID, OUTPUTS, applicable_outputs, default_outputs

AUTO = "auto"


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
    """The options of `--save`, as they were given."""

    outputs: tuple[str, ...] = ("default",)
    classes: tuple[str, ...] = ()  # labels or names; empty for all
    stl: bool = False
    decimation: float | None = None  # in mm; None leaves it to the anatomy
    pore_class: str | None = None
    zarr: bool = False
    least_pore: float = 0.0  # its diameter in mm

    def names(self, anatomy: str) -> set[str]:
        """The outputs, with `default` and `all` spelled out."""
        groups = {"default": default_outputs(anatomy), "all": applicable_outputs(anatomy)}
        groups["pore-labels"] = [*OF_PORES]  # the labels are the table's rows
        return {name for word in self.outputs for name in groups.get(word, [word])}

    @property
    def mesh_format(self) -> str:
        """A surface that comes by default is a model to print."""
        return "stl" if self.stl or not {"surfaces", "all"} & {*self.outputs} else "ply"

    def options_of(self, name: str) -> str:
        """The options that shape an output's files, in words."""
        output, options = OUTPUTS[name], list[str]()
        if name in OF_CHOSEN_CLASSES:
            options += sorted({f"class {each.strip().casefold()}" for each in self.classes})
        if output.kind in ("labelmap", "volume") and self.zarr:
            options += ["zarr"]
        if output.kind == "surface":
            options += [self.mesh_format, f"tolerance {self.decimation}"]
        if name in OF_PORES and self.least_pore:
            options += [f"least pore {self.least_pore}"]
        if name in OF_THE_VOID and self.pore_class:
            options += [f"pore class {self.pore_class}"]
        return ", ".join(options)

    def require_effect(self, anatomy: str) -> None:
        names = self.names(anatomy)
        for name in sorted(names.difference(applicable_outputs(anatomy))):
            presets = " or ".join(OUTPUTS[name].anatomies)
            raise InputError(f"--save {name} needs a {presets} preset. Name it with --preset")
        for option, used, needs in (
            ("--stl", self.stl, ["surfaces"]),
            ("--decimate", self.decimation, ["surfaces"]),
            ("--pore-class", self.pore_class, OF_THE_VOID),
            ("--min-pore", self.least_pore, OF_PORES),
            ("--save-class", self.classes, OF_CHOSEN_CLASSES),
        ):
            if used and names.isdisjoint(needs):
                raise InputError(f"{option} has no effect unless --save includes {' or '.join(needs)}")


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    folder: Path
    preset: str = "general"  # or AUTO, until the scan has been seen
    changes: tuple[dict[str, Any], ...] = ()  # to the preset's settings, one after another
    saving: Saving = Saving()
    overwrite: bool = False
    update: bool = False  # our own unedited results of the same scan may be made again, as in a batch
    threads: int | None = None
    memory: int | None = None  # bytes; a volume that needs more is streamed

    @property
    def settings(self) -> Settings:
        settings = Settings.preset("general" if self.preset == AUTO else self.preset)
        for values in self.changes:
            settings = settings.replace(**values)
        return settings

    @property
    def outputs(self) -> dict[str, str]:
        """Each output's name, with the options that shape its files."""
        return {name: self.saving.options_of(name) for name in sorted(self.saving.names(self.settings.anatomy))}

    def require_consistent(self) -> None:
        """Refuses options that do not go together, whatever the scan."""
        anatomy = self.settings.anatomy
        if self.preset != AUTO:
            self.saving.require_effect(anatomy)

    def require_possible(self) -> None:
        """Catches before the run what would otherwise fail after it."""
        self.require_consistent()
        settings = self.settings
        if self.inputs.mask_segments and not self.inputs.mask:
            raise InputError("--mask-segment needs --mask")
        if self.saving.zarr:
            from ..files.ome_zarr import require_zarr

            require_zarr()
        if self.preset != AUTO and settings.classes and settings.anatomy == "none" and not self.inputs.seeds:
            labels = [str(label) for label in range(1, settings.classes + 1)]
            for key in (*self.saving.classes, self.saving.pore_class or "1"):
                if key.strip().casefold().removeprefix("class ") not in labels:
                    raise InputError(f"there is no class {key!r}; the classes are 1 to {settings.classes}")
