import itertools
import re
import shlex

import pytest
from markdown_it import MarkdownIt

from pytest_gpuperf.records import Terms, Unmeasured
from pytest_gpuperf.store import allowances, runs
from pytest_gpuperf.store.project import Project
from tests.unit import records

pytestmark = pytest.mark.usefixtures("scripted")
FILE = "gpuperf-allowances/mine.toml"
GOOD = 'reason = "Safer"\nup_to = "30%"\nbenchmarks = ["test_k.py::test_k"]\n'


@pytest.fixture
def slowed(project):
    project.one("gpuperf(work, 1)").record()
    return project.one("gpuperf(work, 1.2)")


def test_the_hint_of_a_branch_allows_what_was_measured_and_no_more(slowed, cli):
    slowed.commit()
    slowed.git("checkout", "-qb", "topic")
    slowed.one("gpuperf(work, 1.5)", "confirm='rerun'")
    hint = re.findall(r"intended\? gpuperf (.*)", slowed.pytest("--gpuperf").text)[-1]
    assert "must say why" in cli(*shlex.split(hint), code=2)
    assert "up to 58% slower" in cli(*shlex.split(hint.replace("...", "why")))
    assert slowed.run().counts(passed=1).says("ALLOWED", "1 of 1 judged: 1 allowed").only["verdict"] == "slower"
    slowed.run("--gpuperf-fail-on=slower,allowed").counts(failed=1)
    slowed.one("gpuperf(work, 1.6)", "confirm='rerun'").run().counts(failed=1).says("allows up to 58% more time")


def test_it_needs_no_run_and_is_inert_once_used(slowed, cli):
    (slowed.path / ".pytest_cache/d/gpuperf/last-run.json").unlink()
    assert "no last run" in cli("allow", "-k", "test_k", "--reason=why", code=2)
    assert "the job's artifacts" in cli("allow", "run.json", "--from-run=3f9a61c2", "--reason=why", code=2)
    assert "ambiguous" in cli("allow", "-k", "test_k", "--reason=why", "--up-to=30", code=2)
    cli("allow", "-k", "test_k", "--reason=why", "--up-to=30%")
    slowed.run().counts(passed=1)
    assert "not yet recorded" in cli("prune")
    assert "no device is recorded in elsewhere; if main" in cli("prune", "--baselines=elsewhere")
    cli("record", slowed.run_file)
    assert slowed.entries["test_k"]["anchor"] == {
        **slowed.entries["test_k"]["anchor"],
        "median_s": 0.0012,
        "reason": "why",
    }
    slowed.one("gpuperf(work, 1.4)").run().counts(failed=1).says("is used up")
    assert "removed gpuperf-allowances/why-" in cli("prune")
    assert not list(slowed.path.glob("gpuperf-allowances/*"))


def test_a_used_one_is_not_revived_by_moving_it(slowed, cli):
    slowed.write(FILE, GOOD)
    slowed.commit()
    slowed.run()
    cli("record", slowed.run_file)
    slowed.git("mv", FILE, moved := FILE.replace("mine", "moved"))
    slowed.one("gpuperf(work, 1.4)", "confirm='rerun'").run().counts(failed=1).says("moved.toml is used up")
    slowed.write(moved, GOOD.replace("Safer", "Safer still"))
    slowed.run().counts(passed=1)


def test_record_moves_no_baseline_beyond_the_bound(slowed, cli):
    slowed.write(FILE, GOOD.replace("30%", "10%"))
    slowed.run().counts(failed=1)
    assert "slower than its allowance of 10%" in cli("record", slowed.run_file)
    assert slowed.entries["test_k"]["anchor"]["median_s"] == 0.001


@pytest.mark.parametrize("forced", ["gpuperf(work, 2.8)", "gpuperf(lambda x: work(1.4), torch.ones(2))"])
def test_one_that_main_could_not_use_waits_until_it_can(project, cli, forced):
    project.one("gpuperf(work, 1)").record()
    project.write(FILE, GOOD.replace("30%", "47%"))
    project.one(forced).run()
    assert "1 skipped" in cli("record", project.run_file)
    project.one("gpuperf(work, 1.4)").run().counts(passed=1)
    cli("record", project.run_file)
    assert (project.entries["test_k"]["anchor"]["median_s"], project.entries["test_k"]["used"]) == (
        0.0014,
        ["mine.toml"],
    )


@pytest.mark.parametrize("has_main", [True, False])
def test_one_that_waits_on_a_slow_main_gives_a_branch_no_room(project, cli, monkeypatch, has_main):
    def land(ms):
        monkeypatch.setenv("MS", ms)
        project.commit()
        project.run()
        cli("record", project.run_file)

    project.one("gpuperf(work, float(os.environ['MS']))", "confirm='rerun'")
    land("1")
    project.write(FILE, GOOD)
    land("2")
    project.git(*(("checkout", "-b") if has_main else ("branch", "-m")), "topic")
    project.commit()
    assert project.run().only["reason"] == "inherited"
    monkeypatch.setenv("MS", "2.4")
    project.run().counts(failed=1).says("this change adds +20.0%")


@pytest.mark.parametrize(
    "raw",
    [
        b"\xef\xbb\xbf" + GOOD.replace("\n", "\r\n").encode(),
        b"Reason = 'Safer'  # See the review.\nup-to = 0.3\nbenchmarks = 'test_k'",
        b'reason = "Safer"\n[benchmarks]\n" test_k " = "+30 %"',
        b'reason = "Safer"\nup_to = "1%"\n[benchmarks]\ntest_k = { up_to = "30%" }',
    ],
)
def test_as_people_write_it(slowed, raw):
    slowed.write(FILE, "").write_bytes(raw)
    slowed.run().counts(passed=1).says("allowed up to 30%: Safer")


@pytest.mark.parametrize(
    ("text", "phrase"),
    [
        (GOOD.replace('"30%"', "30%"), 'percentages in "straight quotes"'),
        (GOOD.replace('"30%"', "30"), "write 30% or 0.3"),
        (GOOD.replace('"30%"', "inf"), "bad up_to inf"),
        (GOOD.replace("30%", "-5%"), "negative"),
        (GOOD.replace("up_to", "upto"), "did you mean 'up_to'"),
        (GOOD + 'up-to = "900%"', "twice"),
        (GOOD.replace("Safer", " "), "bad reason"),
        (GOOD.replace("Safer", "..."), "must say why"),
        (GOOD.partition("\n")[2], "must say why"),
        (GOOD.replace('"test_k.py::test_k"', ""), "names no benchmark"),
        (GOOD.replace("test_k.py::test_k", ""), "bad benchmark"),
        ('reason = "x"\n[benchmarks]\ntest_k = "any"', "choose from new, changed, gone"),
        ('reason = "x"\n[benchmarks]\ntest_k = "1%"\nup_to = "9%"', "must come before"),
        ("format = 3", "upgrade"),
        (GOOD.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_malformed_one_is_refused_by_name(project, cli, text, phrase):
    project.one("gpuperf(work)").write(FILE, "").write_bytes(text if isinstance(text, bytes) else text.encode())
    project.run().refused("mine.toml", phrase)
    assert phrase in cli("validate", "gpuperf-allowances", code=1)


@pytest.mark.parametrize("name", ["*", "test_k.py", "test_", "test_kk"])
def test_one_that_matches_nothing_is_reported_and_allows_nothing(slowed, name):
    slowed.write(FILE, GOOD.replace("test_k.py::test_k", name))
    slowed.write(FILE + ".txt", GOOD)
    slowed.run().counts(failed=1).says(f"allows {name}, which matches no benchmark", "mine.toml.txt is not read")


def test_only_main_is_told_that_one_of_its_own_matches_nothing(project):
    project.one("gpuperf(work)").write(FILE, GOOD.replace("test_k.py::test_k", "test_typo"))
    project.commit()
    project.run().says("matches no benchmark")
    project.git("checkout", "-qb", "topic")
    assert "matches no benchmark" not in project.run().text


def test_a_test_stands_for_its_cases_but_one_measurement_not_for_another(project):
    source = "@pytest.mark.parametrize('n', [1, 2])\ndef test_a(gpuperf, n): gpuperf(work, {0})\ndef test_k(gpuperf): gpuperf(work, {0}); gpuperf.measure(work, {0}, name='back')"
    project.tests(source.format(1)).record()
    project.write(FILE, GOOD.replace('k"]', 'k", "test_a"]'))
    results = project.tests(source.format(1.2)).run().results
    assert [name for name, row in results.items() if row["reason"] != "allowed"] == ["test_k::back"]


def test_memory_has_a_bound_of_its_own(project, gpu, cli):
    call = "gpuperf(lambda: (sim.machine().kernel(50), torch.empty({}, device='cuda')))"
    project.one(call.format(2**20)).record()
    assert project.one(call.format(2**21)).run().only["reason"] == "memory"
    assert "more memory" in cli("allow", "--reason=A workspace")
    project.run().counts(passed=1)
    cli("record", project.run_file)
    assert project.run().only["verdict"] == "unchanged"


def test_a_reason_stays_text(slowed, cli):
    reason = '<b>@team</b> | [x](http://a.b) `$(y)` \x1b[31m "quoted"\nnext'
    slowed.run()
    cli("allow", f"--reason={reason}")
    outcome = slowed.run("--gpuperf-markdown=out.md")
    assert outcome.only["allowances"][0]["reason"] == reason and "\x1b[31m" not in outcome.text
    html = MarkdownIt("gfm-like", {"linkify": False}).render((slowed.path / "out.md").read_text())
    assert html.count("<tr>") == 2 and not re.search("<b>|<a |<code>|@team", html)


def written(project):
    (path,) = project.path.glob("gpuperf-allowances/*")
    found = allowances.load(path).benchmarks
    path.unlink()
    return found


def test_a_bound_with_a_plain_name_owes_nothing_to_the_last_run(project, cli):
    gone = (Unmeasured("test_k.py::test_norm_old", "gone", 0.001),)
    runs.save(records.run(0, {"test_norm_backward": 1}, gone=gone), last := Project(project.path).last_run)
    assert "no such benchmark; did you mean test_norm_old?" in cli(
        "allow", "-k", "test_norm", "--up-to=9%", "--reason=x"
    )
    assert written(project) == {"test_norm": Terms(up_to=0.09)}
    cli("allow", "-k", "test_a[this or that]", "--up-to=9%", "--reason=x")
    assert written(project) == {"test_a[this or that]": Terms(up_to=0.09)}
    for choice in ((last, "-k", "test_norm"), ("-k", "a[1] or backward or b[2]")):
        cli("allow", *choice, "--up-to=9%", "--reason=x")
        assert list(written(project)) == ["test_k.py::test_norm_backward"]
    assert "still runs" in cli("allow", last, "-k", "old", "--up-to=9%", "--reason=x", code=2)


@pytest.mark.parametrize(
    ("reason", "main_ratio", "terms"),
    [("race", 2, Terms(up_to=0.14)), ("inherited", 2.16, Terms(up_to=1.27, with_main=True))],
)
def test_on_a_slow_main_it_approves_what_the_branch_adds_or_the_whole(project, cli, reason, main_ratio, terms):
    result = records.result("k", 2.16, verdict="slower", reason=reason, ratio=2.16, main_ratio=main_ratio)
    cli("allow", records.saved(project.path, 0, {}, results=(result,)), "-k", "k", "--reason=x")
    assert written(project) == {result.id: terms}


def named(project, *names):
    return project.tests("".join(f"def test_{name}(gpuperf): gpuperf(work)\n" for name in names))


@pytest.mark.parametrize(("ms", "up_to"), [(0.9, None), (1.04, None), (1.2, 0.26)])
def test_a_rename_that_is_slower_gets_a_bound_too(project, cli, ms, up_to):
    gone = Unmeasured("test_k.py::old", "gone", 0.001)
    result = records.result("new", ms, renamed_from=gone.id)
    cli("allow", records.saved(project.path, 0, {}, results=(result,), gone=(gone,)), "--reason=x")
    assert written(project) == {result.id: Terms(was=gone.id, up_to=up_to)}


def test_a_used_rename_renames_nothing_more(project, cli):
    def land(names, terms=None):
        if terms:
            project.write(f"gpuperf-allowances/{next(numbers)}.toml", f'reason = "x"\n[benchmarks]\n{terms}')
        outcome = named(project, *names).run("--gpuperf-strict", "--gpuperf-fail-on=gone")
        cli("record", project.run_file)
        assert (outcome.code, list(project.entries)) == (0, [f"test_{name}" for name in names]), outcome.text

    numbers = itertools.count()
    named(project, "a").record()
    land("b", 'test_b.was = "test_a"')
    land("a", 'test_a.was = "test_b"')
    land("a")
    land("ab", 'test_b.was = "test_a"\ntest_a = "new"')
    assert [bool(each.get("was")) for each in project.entries.values()] == [False, True]
    land("a", 'test_b = "gone"')
    land("a")


def test_a_used_one_admits_no_further_case(project, cli):
    source = "@pytest.mark.parametrize('n', {})\ndef test_k(gpuperf, n): gpuperf(work)"
    project.write(FILE, 'reason = "x"\n[benchmarks]\ntest_k = "new"\n"test_k[3]" = "New"')
    assert "record them" not in project.tests(source.format([1])).run("--gpuperf-strict").counts(passed=1).text
    cli("record", project.run_file)
    outcome = project.tests(source.format([1, 2, 3])).run("--gpuperf-strict").says("mine.toml is used up")
    assert [row["reason"] for row in outcome.results.values()][1:] == ["no-baseline", "allowed"]


def test_a_mistyped_old_name_is_reported_and_admits_nothing(project):
    named(project, "forward", "decode").record()
    project.write(FILE, 'reason = "x"\n[benchmarks]\ntest_prefill.was = "test_froward"\ntest_deocde = "gone"')
    named(project, "prefill").run("--gpuperf-strict").counts(failed=1).says(
        "was test_froward, which is not recorded; did you mean test_forward?",
        "allows test_deocde, which matches no benchmark; did you mean test_decode?",
    )
