"""Turning a trial into scores. `text` and `trajectory` are the scorer library of suites."""

from . import text, trajectory

__all__ = ["text", "trajectory"]
