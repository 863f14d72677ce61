"""A Python block in the docs whose first line names a file is written to that file, and each page's tests are run."""

import re

import pytest

from scripts.doc_tables import refreshed
from tests.project import CHECKOUT

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CHANGELOG.md", *sorted((CHECKOUT / "docs").glob("*.md"))]


def examples(page):
    return re.findall(r"```python\n# (\S+\.py)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


RUN_ELSEWHERE = ("test_collectives.py", "train.py", "test_embeddings.py")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if dict(examples(page)).keys() - RUN_ELSEWHERE], ids=lambda page: page.name
)
def test_examples_run(project, page):
    for name, source in examples(page):
        if name not in RUN_ELSEWHERE:
            project.write(name, source)
    outcome = project.record("--gpuperf-max-iters=3", "--gpuperf-warmup-iters=1")
    assert outcome.results
    assert all(missing["why"].startswith("skipped") for missing in outcome.run["unmeasured"])
    if page.name == "tbe.md":
        assert len(list(project.path.glob("captured/*/tbe-test_lookup*-0.json"))) == 3
    if page.name == "reference.md":
        assert outcome.only["method"] == "cpu_time"
        assert project.baseline.name.endswith("-desk.json")
        assert (project.path / "timings.csv").read_text().startswith("test_hooks.py::test_sort,")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_tables_are_current_and_links_lead_somewhere(page):
    text = page.read_text(encoding="utf-8")
    assert refreshed(text) == text, "run `make docs`"
    assert text.count("```python\n") == len(examples(page)), "start each Python example with its file name"
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for target, anchor in re.findall(r"\]\(([\w/.-]*)#([^)]+)\)", text):
        headings = re.findall(
            r"^#+ (.*)", (page.parent / (target or page.name)).read_text(encoding="utf-8"), re.MULTILINE
        )
        assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], (target, anchor)
