"""Text made from records."""

FORMATS = {
    "json": ("run_file", "Write the run file: every result with its samples."),
    "markdown": ("markdown", "Write the summary as Markdown, for a job summary or a PR comment."),
}
"""For each ``--gpuperf-<name>=PATH``: the module here whose ``render`` makes that file from a summary, and its help."""
