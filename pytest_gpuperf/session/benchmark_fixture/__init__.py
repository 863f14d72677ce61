"""Everything that knows of pytest-benchmark's fixture and options, including all use of its private names."""
