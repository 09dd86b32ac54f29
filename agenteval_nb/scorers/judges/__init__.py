"""Models as scorers."""
