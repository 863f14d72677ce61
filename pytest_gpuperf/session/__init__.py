"""The pytest glue: options, fixtures, selection, verdicts in the call phase, and the controller."""
