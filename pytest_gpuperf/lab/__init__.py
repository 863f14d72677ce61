"""Helper processes: fresh runs of a test, on the current code or on an old commit."""
