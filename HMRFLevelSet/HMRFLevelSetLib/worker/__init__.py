"""What runs in the other process. It never imports slicer or Qt."""
