"""How probability maps enter the labels and the level set."""

from __future__ import annotations

import numpy as np


def prior_costs(maps: np.ndarray) -> np.ndarray | None:
    """Minus the log of probability maps on any scale. No map rules a class out entirely: atlases are never exact."""
    if not len(maps):
        return None
    maps = np.nan_to_num(maps.astype(np.float32), posinf=0, neginf=0).clip(0)
    return -np.log(maps / np.maximum(maps.sum(axis=0), np.float32(1e-30)) + np.float32(1e-4))


def prior_force(log_odds: np.ndarray, noise: float, contrast: np.ndarray) -> np.ndarray:
    """The push on a boundary, in the data term's unit: the squared contrast across it."""
    return np.clip(log_odds * np.square(np.float32(noise / 2) / contrast), -1, 1)
