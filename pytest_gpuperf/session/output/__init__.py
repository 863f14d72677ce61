"""The controller, which gathers results and alone writes files."""
