"""Running and scoring trials. Knows no store and no display."""
