"""What any program needs: errors, values as JSON, async calls, files, fingerprints and secret masking."""
