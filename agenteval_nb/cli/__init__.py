"""The agenteval-nb command."""
