"""Stage two: one level-set evolution, and one file per energy."""
