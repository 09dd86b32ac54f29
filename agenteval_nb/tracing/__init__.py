"""Recording and pricing the steps of a trial."""
