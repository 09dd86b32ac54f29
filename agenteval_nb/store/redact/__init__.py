"""Removing secrets and personal data from a run."""
