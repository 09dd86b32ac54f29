"""The explorer: sources that answer requests, one front end, and the widget and pages that join them."""
