"""The records, errors and small primitives that every other part shares."""
