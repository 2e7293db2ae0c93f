"""One segmentation, from a scan in memory to its `Result`."""
