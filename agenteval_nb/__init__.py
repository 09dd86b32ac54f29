"""Evaluate LLM agents from a notebook."""
