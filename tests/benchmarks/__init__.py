"""Benchmarks and simulations. docs/performance.md and docs/statistics.md have their figures."""
