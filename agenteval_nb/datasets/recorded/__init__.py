"""Answers that are already on record."""
