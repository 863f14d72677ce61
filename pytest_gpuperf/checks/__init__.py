"""Whether the timed calls did the work. Nothing here runs inside a sample."""
