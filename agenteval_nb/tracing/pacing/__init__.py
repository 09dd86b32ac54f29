"""Keeping to a provider's limits: what its replies say of them, and when the next request may go."""
