"""A scan of anything: nothing is known beforehand."""

from .record import Anatomy, Guidance

ANATOMY = Anatomy((), lambda subject, settings: Guidance())
