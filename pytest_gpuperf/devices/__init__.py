"""What is measured on: one file a back end, with its probes, its monitor and the lock on it."""
