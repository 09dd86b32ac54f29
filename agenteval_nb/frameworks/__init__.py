"""Agent frameworks: calling their agents, reading their results, and seeing what HTTP does not show."""
