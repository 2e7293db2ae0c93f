"""The two exceptions that the package raises on purpose."""


class InputError(ValueError):
    """A scan, mask, file or setting cannot be used. The message names the cause and, where there is one, the fix."""


class Cancelled(Exception):
    """The caller's `cancel` function asked the run to stop."""
