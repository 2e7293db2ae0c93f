"""What is measured before the fit: usable voxels, a sample, its noise and its edges."""
