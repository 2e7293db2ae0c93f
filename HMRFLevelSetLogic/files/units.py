"""Lengths as headers name them."""

# The two escapes are the micro sign as ImageJ writes it, and as a Latin-1 byte among UTF-8.
_MILLIMETRES = {
    **dict.fromkeys(("m", "meter", "metre"), 1000.0),
    **dict.fromkeys(("in", "inch", "inche"), 25.4),
    **dict.fromkeys(("dm", "decimeter", "decimetre"), 100.0),
    **dict.fromkeys(("cm", "centimeter", "centimetre"), 10.0),
    **dict.fromkeys(("mm", "millimeter", "millimetre"), 1.0),
    **dict.fromkeys(("um", "μm", "\\u00b5m", "\udcb5m", "micron", "micrometer", "micrometre"), 1e-3),
    **dict.fromkeys(("nm", "nanometer", "nanometre"), 1e-6),
    **dict.fromkeys(("å", "angstrom"), 1e-7),
    **dict.fromkeys(("pm", "picometer", "picometre"), 1e-9),
}


def millimetres(unit: str) -> float | None:
    """The length of a unit, or None for one that is no length, such as "pixel"."""
    return _MILLIMETRES.get(unit.strip(' "\0').casefold().removesuffix("s"))
