"""Text made from records."""

import importlib
from types import ModuleType

from ..errors import GpuperfError

FORMATS = {
    "json": ("run_file", "Write the run file: every result with its samples."),
    "markdown": ("markdown", "Write the summary as Markdown, for a job summary or a PR comment."),
    "csv": ("spreadsheet", "Write a row for each measurement."),
    "html": ("sweep_page", "Write one offline page of tables and plots."),
}
"""For each ``--gpuperf-<name>=PATH``: the module here whose ``render`` makes that file from a summary, and its help."""


def renderer(name: str) -> ModuleType:
    try:
        return importlib.import_module(f".{FORMATS[name][0]}", __name__)
    except ModuleNotFoundError as error:
        raise GpuperfError(f"{name} output needs {error.name}: pip install 'pytest-gpuperf[report]'") from None
