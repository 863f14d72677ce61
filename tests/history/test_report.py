from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt

from pytest_gpuperf.history import access, changes
from pytest_gpuperf.history.trends import Trends
from pytest_gpuperf.render import markdown
from pytest_gpuperf.render.summary import Summary
from tests import browser
from tests.unit import records

HERE = Path()
NASTY = "</script><img src=x onerror=alert(1)> | [a](b) **c** `d` @e #1 &amp;"


def noisy(count, seed, sigma=0.015):
    random = np.random.default_rng(seed)
    return random.normal(0, sigma, count) + (random.random(count) < 0.02) * random.uniform(0.05, 0.4, count)


@pytest.mark.parametrize("seed", range(5))
def test_steps_are_found_and_flat_series_are_left_alone(seed):
    logs = noisy(900, seed)
    assert (changes.steps(logs), changes.drift(logs, [], 0.05)) == ([], None)
    logs[400:] += np.log(1.1)
    (step,) = changes.steps(logs)
    assert (step.at, step.ratio) == (pytest.approx(400, abs=1), pytest.approx(1.1, abs=0.025))
    assert changes.drift(logs, [step], 0.05) is None
    rising = noisy(300, seed) + np.linspace(0, 0.15, 300)
    assert changes.drift(rising, changes.steps(rising), 0.05) > 1.08


@pytest.fixture
def history(cli):
    def times(n):
        return {
            "flat": 1,
            "stepped": 1 + 0.2 * (n >= 20),
            "creep": 1.04 ** (n // 4),
            "old" if n < 30 else "new": 1,
            NASTY: 1 + (n >= 10),
        }

    paths = [records.saved(HERE, n, times(n), subject=f"Change {n} {NASTY}") for n in range(40)]
    cli("record", *paths[:11], "--history=h")
    cli("accept", paths[10], "-k", "onerror", f"--reason={NASTY}", "--history=h")
    cli("record", *paths[11:30], "--history=h")
    cli("mv", "old", "new", "--history=h")
    cli("record", *paths[30:], "--history=h")
    cli("record", records.saved(HERE, 39, {"flat": 2}, "a100", NASTY), "--history=h")


def test_the_overview(history):
    with access.reading("h") as opened:
        trends = {
            trend.id.partition("::")[2]: trend for trend in Trends(opened).by_attention() if trend.device == "h100"
        }
    assert [(name, trend.status) for name, trend in trends.items()] == [
        ("creep", "slower"),
        ("stepped", "slower"),
        (NASTY, "ok"),
        ("flat", "ok"),
        ("new", "ok"),
    ]
    assert (len(trends["new"].points), trends[NASTY].accepted, trends["stepped"].steps[0].at) == (40, [(10, NASTY)], 20)


def test_accepting_an_older_run_hides_no_newer_regression(cli):
    paths = [records.saved(HERE, n, {"k": ms}) for n, ms in enumerate([2, 3, 9])]
    cli("record", *paths, "--history=h")
    for path, status in ((paths[1], "1 slower"), (paths[2], "1 ok")):
        cli("accept", path, "--reason=intended", "--history=h")
        assert status in cli("report", "--history=h", "--html=out.html")


def test_drift_is_flagged_when_every_commit_passes(cli):
    cli(
        "record",
        *(records.saved(HERE, n, {"k": 1.04 ** (n // 2)}) for n in range(22)),
        "--history=h",
        "--policy=latest",
    )
    assert "1 drifting" in cli("report", "--history=h", "--html=out.html")


def test_a_damaged_file_is_named_and_the_rest_reports(history, cli):
    damaged = next(HERE.glob("h/runs/h100/*/*.json"))
    damaged.write_text(damaged.read_text()[:99])
    said = cli("report", "--history=h", "--html=out.html")
    assert f"{damaged} is cut short" in said and "40 runs" in said and damaged.name in Path("out.html").read_text()
    assert "no history at" in cli("report", "--history=nowhere", "--html=out.html", code=2)


def test_in_a_browser(history, cli):
    cli("report", "--history=h", "--html=out.html")
    with browser.opened("out.html") as (page, expect):
        shown = page.locator("tbody tr:visible")
        expect(page.locator("#title")).to_have_text("test_k.py::creep on h100")
        page.select_option("#kernel", "stepped")
        expect(shown).to_have_count(1)
        traces = page.evaluate("Object.fromEntries(chart.data.map(trace => [trace.name, trace.x]))")
        assert traces["change point"] == [20] and len(traces["baseline"]) == len(traces["noise band"]) == 40
        page.select_option("#kernel", "")
        shown.filter(has_text="onerror").click()
        page.locator(".scatterlayer .point").nth(3).hover(force=True)
        expect(page.locator(".hovertext")).to_contain_text(f"Change 3 {NASTY}")
        expect(page.locator(".hovertext")).to_contain_text(records.run(3, {}).commit[:9])
        page.select_option("#prefix", label=NASTY)
        expect(shown).to_have_count(1)
        page.select_option("#device", "h100")
        expect(page.locator("#title")).to_have_text("No benchmark matches")


def test_markdown_keeps_text_as_text_and_fits_a_comment():
    run = records.run(0, {}, results=(records.result(NASTY, 1, verdict="slower", detail="a\nb", cause=NASTY),))
    page = MarkdownIt("commonmark").enable("table").render(markdown.render(Summary(run, NASTY)))
    assert page.count("<td") == 4 and not any(
        markup in page for markup in ("<img", "<a ", "<code", "<strong>c", "@e", "#1")
    )
    assert "&lt;/script&gt;" in page and "&amp;amp;" in page
    many = markdown.render(Summary(records.run(0, {f"k{n}": 1 for n in range(9000)}), ""))
    assert len(many) < 65_536 and "more are left out" in many
