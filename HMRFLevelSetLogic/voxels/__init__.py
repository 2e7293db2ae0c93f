"""Volumes and the machine: grids, blocks, neighbourhoods, cores and memory."""
