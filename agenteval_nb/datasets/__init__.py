"""Reading cases, recorded answers and suites."""
