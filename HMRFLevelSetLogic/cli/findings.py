"""What a run on one scan found, in units that suit its size."""

from __future__ import annotations

from pathlib import Path

from ..measure.units import Unit, quantity_and_unit, units_for
from ..run.record import Record
from ..voxels.grid import Grid
from .terminal import print_table, say, warn


def print_findings(record: Record, folder: Path, quiet: bool) -> None:
    if not quiet:
        units = units_for(Grid(tuple(record["grid"]["size"][::-1]), tuple(record["grid"]["spacing_mm"][::-1])))
        volume = Unit("mL", 0.001) if units.length.factor == 1 else units.volume
        _print_rows(
            [*record["classes"], *record.get("compartments", ())],
            {"voxels": "voxels", "volume_mm3": volume, "intracranial_percent": "% of ICV", "mean": "mean"},
        )
        _print_rows(
            record.get("morphometry", []),
            {
                "envelope_percent": "% of envelope",
                "area_mm2": units.area._replace(symbol=f"area, {units.area.symbol}"),
                "thickness_mean_mm": units.length._replace(symbol=f"thickness, {units.length.symbol}"),
                "spacing_mean_mm": units.length._replace(symbol=f"spacing, {units.length.symbol}"),
                "euler_number": "Euler number",
            },
        )
        for name in record.get("figures", ()):
            if record[name] is not None:
                say(f"{', '.join(filter(None, quantity_and_unit(name)))}: {record[name]:.5g}")
        if porosity := record.get("porosity"):
            total, open_, closed = (f"{porosity[f'{kind}_percent'] or 0:.3g}%" for kind in ("total", "open", "closed"))
            say(f"Porosity {total}: {open_} open, and {closed} closed. Closed pores listed: {porosity['pores']}.")
        for note in record["notes"]:
            say(note)
        say(f"Results are in {folder} ({record['timings']['total']:.1f} s).")
    for flag in record["warnings"]:
        warn(flag["message"])


def _print_rows(rows: list[Record], columns: dict[str, str | Unit]) -> None:
    """A column is headed by a title, or by the unit that it is converted to. Those that no row has are left out."""
    present = {
        key: head if isinstance(head, Unit) else Unit(head, 1)
        for key, head in ({"label": "label", "name": "name"} | columns).items()
        if any(key in row for row in rows)
    }
    cells = ([_converted(row.get(key), unit) for key, unit in present.items()] for row in rows)
    if rows:
        print_table([unit.symbol for unit in present.values()], cells)


def _converted(value: object, unit: Unit) -> object:
    return value * unit.factor if isinstance(value, float) else value
