"""Turning a function into durations. Nothing here knows about pytest or baselines."""
