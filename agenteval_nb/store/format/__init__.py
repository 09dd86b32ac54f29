"""The one encoding of a run, for databases, files and uploads."""
