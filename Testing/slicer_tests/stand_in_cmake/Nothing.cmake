# Included in place of Slicer's use, configuration and packaging scripts.
