import csv
import shutil

import pytest

from tests import browser

NASTY = '=1+1</script><img src=x onerror=alert(1)>,"&amp;é'


@pytest.fixture
def sweep(project, scripted):
    project.tests(f"""
        @pytest.mark.parametrize("kind", ["a", "@b"])
        @pytest.mark.parametrize("rows", [1000, 20, 300])
        def test_k(gpuperf, rows, kind):
            functions = {{{NASTY!r}: lambda: work(rows / 1000), "eager": lambda: work(rows / 250)}}
            metrics = {{"error": torch.tensor(0.5), "rows": lambda found: rows / found.median_s, "bad": float("nan")}}
            gpuperf.compare(functions, nbytes=rows * 1000, metrics=metrics, max_iters=4)
    """).commit()
    return project


def rows_of(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_the_spreadsheet_has_a_row_for_each_and_runs_no_formula(sweep):
    sweep.run("--gpuperf-csv=out.csv").says("error 0.5", "bad not finite")
    rows = rows_of(sweep.path / "out.csv")
    assert [row["rows"] for row in rows] == ["20"] * 4 + ["300"] * 4 + ["1000"] * 4
    assert {row["implementation"] for row in rows} == {f"'{NASTY}", "eager"} and {row["kind"] for row in rows} == {
        "a",
        "'@b",
    }
    row = next(row for row in rows if row["implementation"] == "eager")
    figures = [float(row[name]) for name in ("median_s", "speedup", "gbps", "error", "metric.rows")]
    assert figures == pytest.approx([8e-5, 0.25, 0.25, 0.5, 250_000]) and row["bad"] == ""


def test_show_puts_runs_side_by_side_in_the_terminal_and_a_browser(sweep, cli):
    for name in ("one", "two"):
        sweep.commit()
        sweep.run("--gpuperf-html=own.html")
        shutil.copy(sweep.run_file, f"{name}.json")
    said = cli("show", "one.json", "two.json", "--html=out.html", "--csv=out.csv")
    assert f"eager, {sweep.git('rev-parse', '--short=7', 'HEAD')}" in said and "0.25x" in said
    assert len(rows_of(sweep.path / "out.csv")) == 24 and "geometric mean" in (sweep.path / "own.html").read_text()
    assert "would overwrite" in cli("show", "one.json", "--csv=one.json", code=2)
    with browser.opened("out.html") as (page, expect):
        expect(page.locator(".legendtext").first).to_contain_text(NASTY)
        expect(page.locator("th").nth(2)).to_contain_text(NASTY)
        drawn = "document.querySelector('.chart').data.map(trace => [trace.x, trace.y])"
        assert page.evaluate(drawn)[0] == [[20, 300, 1000], pytest.approx([2e-5, 3e-4, 1e-3])]
        page.select_option(".y", "speedup")
        assert sorted(trace[1][0] for trace in page.evaluate(drawn)) == [0.25] * 4 + [1] * 4
        page.fill("#search", "nothing")
        expect(page.locator("section:visible")).to_have_count(0)


def test_metrics_reach_the_trend_page(sweep, cli):
    for _ in range(2):
        sweep.commit()
        sweep.run("-k", "20-a")
        cli("record", sweep.run_file, f"--history={sweep.path.with_name(sweep.path.name + '-h')}")
    cli("report", f"--history={sweep.path.with_name(sweep.path.name + '-h')}", "--html=out.html")
    with browser.opened("out.html") as (page, expect):
        expect(page.locator(".legendtext").filter(has_text="error")).to_have_count(1)
        assert page.evaluate("chart.data.find(trace => trace.name == 'error').y") == [0.5, 0.5]
