"""The entry points. They connect engine, store and progress."""
