import json

import pytest

pytestmark = pytest.mark.usefixtures("scripted")


def save(project, name, ms, *args):
    project.one(f"gpuperf(work, {ms})").pytest(
        "--gpuperf", f"--gpuperf-json={name}.json", f"--benchmark-json={name}-pytest-benchmark.json", *args
    )


@pytest.mark.parametrize("suffix", ["", "-pytest-benchmark"])
@pytest.mark.parametrize(("ms", "verdict", "code"), [(1.03, "unchanged", 0), (1.2, "slower", 1), (0.5, "faster", 0)])
def test_compare_uses_the_gates_rule(project, cli, suffix, ms, verdict, code):
    save(project, "old", 1)
    save(project, "new", ms)
    assert f"1 of 1 judged: 1 {verdict}" in cli("compare", f"old{suffix}.json", f"new{suffix}.json", code=code)
    (row,) = json.loads(cli("compare", f"old{suffix}.json", f"new{suffix}.json", "--json", code=code))["results"]
    assert (row["verdict"], row["ratio"]) == (verdict, pytest.approx(ms))


def test_options_and_bad_input(project, cli):
    save(project, "old", 1, "--gpuperf-update")
    save(project, "new", 1.2)
    save(project, "other", 1.2, "--gpuperf-device-key=other")
    cli("compare", project.baseline, "new.json", code=1)
    cli("compare", "old.json", "new.json", "--tolerance=25%")
    assert "1 incomparable" in cli("compare", "old.json", "other.json", "--strict", code=1)
    assert "cannot read gone.json" in cli("compare", "old.json", "gone.json", code=2)
    assert "is a baseline file" in cli("compare", "old.json", project.baseline, code=2)
