"""A run as Arrow tables."""
