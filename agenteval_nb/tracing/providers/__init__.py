"""What each provider's requests, replies and errors mean."""
