"""One scan, from files to files."""
