"""Runs at rest: one encoding, kept in a SQLite database or a JSON file, with private text hidden."""
