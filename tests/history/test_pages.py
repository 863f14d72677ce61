"""The trend page says why, and what each commit did. Both pages suit a laptop and a phone, light and dark."""

from pathlib import Path

import pytest

from pytest_gpuperf.render import case_labels
from tests import browser
from tests.unit import records

SUITE = """
def test_copy(gpuperf):
    x = torch.ones(2**20)
    def step():
        y = {}
        return work() and y
    gpuperf(step)
def test_wait(gpuperf):
    x = torch.ones(9)
    gpuperf(lambda: work() and {})
def test_stall(gpuperf): gpuperf(work, {})
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=["fp16", "bf16"])
@pytest.mark.parametrize("n", [1024, 4096], ids=["1k", "4k"])
def test_sweep(gpuperf, n, dtype):
    names = [f"implementation with a long name {{at}}" for at in range(3)]
    gpuperf.compare({{name: lambda at=at: work(n / 1000 * (1 + at), jitter=0.1) for at, name in enumerate(names)}}, max_iters=9)
"""
VIEWS = [(width, scheme) for width in (1280, 390) for scheme in ("light", "dark")]


@pytest.fixture
def pages(project, scripted, cli, tmp_path):
    history = tmp_path / "history"
    for subject, parts in (
        ("Begin", ("x + 1", "x + 1", 1)),
        ("Keep a copy", ("(x.clone(), x + 1)[1]", "x + 1", 1)),
        ("Tidy", ("(x.clone(), x + 1)[1]", "x + 1", 1)),
        ("Look and stall", ("(x.clone(), x + 1)[1]", "x.sum().item()", 2)),
    ):
        project.tests(SUITE.format(*parts)).commit(subject)
        project.run(
            f"--gpuperf-baselines={history}" if history.exists() else "-q", f"--gpuperf-html={tmp_path}/sweep.html"
        )
        cli("record", project.run_file, f"--history={history}")
    cli("report", f"--history={history}", f"--html={tmp_path}/trends.html")
    return tmp_path


def test_the_trend_page_says_why_and_which_commit(pages):
    with browser.opened(pages / "trends.html") as (page, expect):
        for name, figure, why in (
            ("test_copy", "memory", "peak memory 4.00 MiB -> 8.00 MiB"),
            ("test_stall", "time", "time +100.0%"),
            ("test_wait", "time", "waits for the host 0 -> 1"),
        ):
            row = page.locator("tbody tr").filter(has_text=name)
            expect(row).to_contain_text(why)
            row.click()
            expect(page.locator("#why")).to_contain_text(why)
            expect(page.locator("#figure")).to_have_value(figure)
        page.click("#to-commits")
        expect(page.locator("article h2")).to_contain_text(["Look and stall", "Keep a copy"])
        commit = page.locator("article").filter(has_text="Keep a copy")
        expect(commit).to_contain_text("y = (x.clone(), x + 1)[1]")
        commit.get_by_text("test_copy").click()
        expect(page.locator("#title")).to_contain_text("test_copy")
        assert page.evaluate("chart.data.find(trace => trace.name == 'memory').y") == [4, 8, 8, 8]
        for view in VIEWS:
            browser.fits(page, *view)

    with browser.opened(pages / "sweep.html") as (page, expect):
        page.fill("#search", "test_sweep")
        section = page.locator("section:visible")
        expect(section.locator("tbody tr").first).to_contain_text("bf16")
        expect(section.locator(".xtick")).to_have_text(["1k", "4k"])
        expect(section.locator(".errorbar")).to_have_count(12)
        for view in VIEWS:
            browser.fits(page, *view)


def test_thousands_of_benchmarks_are_not_all_laid_out(cli):
    cli("record", records.saved(Path(), 0, {f"k{n}": 1 for n in range(1000)}), "--history=h")
    cli("report", "--history=h", "--html=out.html")
    with browser.opened("out.html") as (page, expect):
        expect(page.locator("tbody tr")).to_have_count(100)
        page.click("#more-rows")
        expect(page.locator("tbody tr")).to_have_count(200)
        page.fill("#search", "k999")
        expect(page.locator("#title")).to_contain_text("k999")


@pytest.mark.parametrize(
    ("given", "texts"),
    [
        ({"1-a": {"n": 1, "k": "a"}, "-2-a": {"n": -2, "k": "a"}}, [["1"], ["-2"]]),
        ({"dtype0": {"dtype": "torch.int8"}, "dtype1": {"dtype": "torch.bool"}}, [["torch.int8"], ["torch.bool"]]),
        ({"int-8": {"d": "i", "n": 8}, "bool-8": {"d": "b", "n": 8}, "int-9": {"d": "i", "n": 9}}, [["int", "8"], ["bool", "8"], ["int", "9"]]),
        ({"small": {"m": 1, "n": 2}, "llama-7b": {"m": 3, "n": 4}}, [["small"], ["llama-7b"]]),
        ({"small": {"m": 1, "n": 2}, "large": {"m": 3, "n": 4}}, [["small"], ["large"]]),
        ({"": {}}, [[]]),
    ],
)  # fmt: skip
def test_cases_are_called_as_their_ids_call_them(given, texts):
    assert [[each.text for each in row.values()] for row in case_labels.of(given).values()] == texts
