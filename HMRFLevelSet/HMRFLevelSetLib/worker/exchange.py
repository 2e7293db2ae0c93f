"""Messages between Slicer and the worker process: JSON, with each array in a file of its own."""

import json
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from HMRFLevelSetLogic.voxels.grid import Grid

Message = dict[str, Any]
REQUEST, ANSWER = "request", "answer"


def gridIn(message: Message) -> Grid:
    return Grid(**{name: tuple(values) for name, values in message["grid"].items()})


def write(folder: Path, name: str, message: Message) -> None:
    numbers = count()

    def store(value: np.ndarray | np.generic) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        file = f"{name}{next(numbers)}.npy"
        np.save(folder / file, value)
        return {"npy": file}

    (folder / f"{name}.json").write_text(json.dumps(message, default=store), encoding="utf-8")


def read(folder: Path, name: str) -> Message:
    def restore(entries: Message) -> Any:
        return np.load(folder / entries["npy"]) if entries.keys() == {"npy"} else entries

    return json.loads((folder / f"{name}.json").read_bytes(), object_hook=restore)
