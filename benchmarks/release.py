"""Another commit of this project, to measure beside the checkout."""

import contextlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


@contextlib.contextmanager
def exported(commit: str) -> Iterator[Path]:
    """Its files. Put the folder on ``PYTHONPATH`` to run them; its dependencies must be installed."""
    archive = subprocess.run(["git", "archive", commit], cwd=CHECKOUT, check=True, capture_output=True).stdout
    with tempfile.TemporaryDirectory(prefix="gpuperf-release-") as folder:
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
        yield Path(folder)
