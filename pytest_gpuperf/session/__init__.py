"""The pytest glue: options, markers, fixtures, and verdicts in the call phase."""
