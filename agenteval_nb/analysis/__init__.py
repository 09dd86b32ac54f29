"""Statistics, comparison, gates and slices, as functions of the tables."""
