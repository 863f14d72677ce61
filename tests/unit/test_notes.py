from pytest_gpuperf.notes import NOTES
from tests.project import CHECKOUT


def test_every_documented_note_can_be_given():
    """`fail_on` accepts each code in the table, so one that nothing gives would guard nothing."""
    files = [path for path in (CHECKOUT / "pytest_gpuperf").rglob("*.py") if path.name != "notes.py"]
    source = "".join(path.read_text() for path in files)
    assert [code for code in NOTES if f'"{code}"' not in source] == []
