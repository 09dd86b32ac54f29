"""Other tools' traces and logs."""
