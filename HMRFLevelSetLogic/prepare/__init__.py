"""What is measured before the fit: usable voxels, a sample, noise and blur."""
