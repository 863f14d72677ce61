"""What another environment may borrow in order to run a helper: pytest, its plugins and this plugin's small needs."""

from importlib import metadata
from pathlib import Path

from ..provenance.distributions import normalised

OURS = ("pytest", "pytest-benchmark", "filelock", "fsspec", "platformdirs", "psutil")
NEVER = {"pytest-gpuperf", "torch", "triton", "numpy"}


def lend(folder: Path) -> Path:
    """Fill a folder with links. It goes last on the import path, so whatever that environment has comes first."""
    from packaging.requirements import Requirement  # It is slow to import, and few runs lend.

    folder.mkdir()
    plugins = (each.dist.name for each in metadata.entry_points(group="pytest11") if each.dist)
    wanted = [*OURS, *(name for name in plugins if name.startswith("pytest"))]
    seen = set(NEVER)
    for name in map(normalised, wanted):
        if name not in seen and (found := next(iter(metadata.distributions(name=name)), None)):
            seen.add(name)
            needs = map(Requirement, found.requires or ())
            wanted += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
            for top in {file.parts[0] for file in found.files or ()} - {"..", "__pycache__"}:
                if not (folder / top).is_symlink():
                    (folder / top).symlink_to(str(found.locate_file(top)))
    return folder
