"""Reports at selected iterations: which ones, where they go, and the statistics log."""
