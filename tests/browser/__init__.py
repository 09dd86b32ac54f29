"""A package, so that the browser ends with its last test here and gives the event loop back."""
