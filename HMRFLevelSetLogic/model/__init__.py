"""The global model: classes, mixed voxels and the bias field."""
