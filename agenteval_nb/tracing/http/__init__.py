"""Recording model calls from their HTTP requests and replies."""
