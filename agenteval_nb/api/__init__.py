"""The ways in. They connect engine, store and progress."""
