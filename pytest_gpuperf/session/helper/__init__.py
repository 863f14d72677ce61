"""The pytest run inside a helper process, and what the parent tells it."""
