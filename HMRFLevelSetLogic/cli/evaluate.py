"""`hmrf-levelset evaluate`."""

from __future__ import annotations

from argparse import Namespace

import numpy as np

from ..errors import InputError
from ..files.placing import placed_like
from ..files.read import grid_for, open_volume
from ..files.staging import whole_file
from ..files.tables import write_table
from ..measure.scores import Score, evaluate
from ..run.job import Inputs
from ..run.loading import Companions, Store, label_map
from ..run.ownership import spare_inputs
from ..voxels.grid import EVERYWHERE
from .terminal import print_table, warn


def run(arguments: Namespace) -> int:
    if table := arguments.output:
        spare_inputs(filter(None, (arguments.labels, arguments.truth, arguments.mask)), [table])
        if table.exists() and not arguments.overwrite:
            raise InputError(f"{table} exists. Choose another name, or add --overwrite to replace it")
    found, reference, store = open_volume(arguments.labels), open_volume(arguments.truth), Store()
    voxels = label_map(found, store, np.uint16)[0]
    labels = store.keep(placed_like(voxels, found, reference))[EVERYWHERE]
    truth = store.keep(label_map(reference, store, np.uint16)[0])[EVERYWHERE]
    if not truth.any():
        raise InputError(f"the reference {reference.path} is empty: it has no voxel other than 0")
    counted = np.count_nonzero(labels) * reference.grid.voxel_volume
    if labels.shape != voxels.shape or found.grid != reference.grid:
        present = np.count_nonzero(voxels[EVERYWHERE]) * found.grid.voxel_volume
        if present and not counted:
            raise InputError(f"no label of {found.path} lies on {reference.path}. Check that they belong together")
        if found.has_position and reference.has_position and counted < 0.98 * present:
            warn(f"about {1 - counted / present:.0%} of the labelled volume lies outside the reference's grid")
    mask = Companions(Inputs(reference.path, arguments.mask), reference, store).arguments.get("mask")
    scores = evaluate(labels, truth, grid_for(reference, arguments.spacing), mask=mask)
    if table:
        with whole_file(table) as temporary:
            write_table(temporary, Score._fields, scores)
    print_table(Score._fields, scores)
    if not (reference.has_spacing or arguments.spacing):
        warn(f"{reference.path} does not give its voxel size, so distances assume one. Give it with --spacing.")
    return 0
