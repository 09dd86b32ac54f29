"""Turning a trial into scores."""
