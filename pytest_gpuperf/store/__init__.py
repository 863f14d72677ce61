"""File formats, and where baselines live."""
