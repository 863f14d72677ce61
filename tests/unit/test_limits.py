"""Every kind of file is refused past its limits, and none is written past them."""

import gzip
import os
import subprocess
import sys
from dataclasses import replace

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.history import access
from pytest_gpuperf.store import limits, runs
from pytest_gpuperf.store.baselines import Baselines
from pytest_gpuperf.tbe import TBEConfig
from tests.project import git
from tests.unit import records

VALIDATE = ("validate", "{}")
IN_PROJECT = ("accept", "--reason=a")
ESTIMATE = ("tbe", "estimate", "--indices={}", "--offsets={}", "--rows=1", "--dims=1")
MOVE = ("mv", "a", "b")
ALIASES = "a0: &a0 {k: 1}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [{f'*a{n},' * 9}]}}\n" for n in range(12))


@pytest.fixture
def refusal(tmp_path, monkeypatch, cli):
    """What a command says of a file, which `make` has made."""
    monkeypatch.chdir(tmp_path)

    def said(name, make, command=VALIDATE):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        make(path)
        text = cli(*(word.format(name) for word in command), code=1 if command == VALIDATE else 2)
        assert path.name in text
        return text

    return said


def sparse(path):
    path.touch()
    os.truncate(path, 5 * 2**30)


def config():
    return TBEConfig.from_batch([1, 2], [0, 2], [9], [4])


@pytest.mark.parametrize(
    ("name", "command", "limit"),
    [
        ("a.json", ("show", "{}"), limits.RUN),
        ("baselines/a.json", (*MOVE, "--baselines=baselines"), limits.BASELINES),
        ("baselines/a.json", (*MOVE, "--history=."), limits.BASELINES),
        ("runs/a.json", ("report", "--history=.", "--html=a.html"), limits.SUMMARY),
        ("gpuperf-allowances/a.toml", ("prune",), limits.ALLOWANCE),
        ("pyproject.toml", IN_PROJECT, limits.PROJECT),
        ("tox.ini", IN_PROJECT, limits.PROJECT),
        ("requirements.txt", ("init",), limits.REQUIREMENTS),
        ("a.json", ("tbe", "replay", "{}"), limits.TBE_JSON),
        ("a.yaml", VALIDATE, limits.TBE_YAML),
        ("a.jsonl", VALIDATE, limits.STATISTICS),
        ("a.json", ESTIMATE, limits.INDICES),
        ("a.npy", ESTIMATE, limits.TENSOR),
    ],
)
def test_a_huge_file_is_refused_by_its_kind(refusal, name, command, limit):
    assert f"over the limit of {limit.shown_size} for {limit.kind}" in refusal(name, sparse, command)


AWKWARD = {
    "empty arrays": ("a.json", '{"a": [' + "[]," * 10**6, "800,000 opening brackets"),
    "results": ("a.json", '{"format": 1, "results": [' + "{}," * 50_000 + "{}]}", "50,000 benchmarks"),
    "a config's rows": ("a.json", '{"batch_params": [' + "1," * 200_000 + "1]}", "160,000 commas for a TBE config"),
    "an integer": ("a.json", '{"a": ' + "9" * 10**5 + "}", "100000 digits"),
    "lines": ("a.jsonl", "{}\n" * 20_000, "12,000 line breaks"),
    "aliases": ("a.yaml", ALIASES, "40,000 values"),
    "aliases of a long text": ("a.yaml", f"a: &a {'a' * 10**4}\nb: [{'*a,' * 1000}]", "40,000 values"),
    "an alias of itself": ("a.yaml", "a: &a [*a]", "an alias of itself"),
    "nested YAML": ("a.yaml", "- " * 100, "deeper than the limit of 16"),
    "a number in base 60": ("a.yaml", "T: 1" + ":1" * 1000, "over 1,000 digits"),
    "a dotted key": ("a.toml", "a." * 1000 + "a = 1", "line 1 has a key over the limit of 64 parts"),
    "a quoted header": ("a.toml", "\n[" + """ "a\\"." . 'b' .""" * 40 + "a]", "line 2 has a key over the limit"),
    "nested TOML": ("a.toml", "a = " + "[" * 10_000, "nested too deeply"),
    "a hexadecimal number": ("a.toml", "format = 0x" + "f" * 10_000, "1,000 digits"),
    "tables": ("a.toml", "[[a]]\n" * 30_000, "50,000 opening brackets"),
}


@pytest.mark.parametrize("shape", AWKWARD)
def test_what_is_small_but_dear_is_refused(refusal, shape):
    name, text, phrase = AWKWARD[shape]
    assert phrase in refusal(name, lambda path: path.write_text(text))


def test_too_many_options(refusal):
    said = refusal("pytest.ini", lambda path: path.write_text("[pytest]\naddopts =" + " -x" * 5000), IN_PROJECT)
    assert "4,000 words" in said


def test_gzip_is_held_to_what_it_unpacks_to(tmp_path):
    (path := tmp_path / "a.json").write_bytes(gzip.compress(b" " * (limits.TBE_JSON.size + 1), 1))
    with pytest.raises(GpuperfError, match="over the limit of 8 MiB"):
        TBEConfig.load(path)
    path.write_bytes(gzip.compress(b"{}") + bytes(10**6))
    with pytest.raises(GpuperfError, match="damaged gzip"):
        TBEConfig.load(path)


def test_wide_text_has_a_lower_limit(refusal):
    def make(path):
        path.write_text('{"a": "\U0001f600"', "utf-8")
        os.truncate(path, limits.NOT_ASCII.size + 1)

    assert "not ASCII" in refusal("a.json", make)


def test_a_set_counts_for_each_baseline_that_names_it():
    flags = ",".join(f'"{n}": ""' for n in range(4000))
    entries = ",".join(f'"{n}": {{"anchor": {{"environment": "e"}}}}' for n in range(1000))
    text = f'{{"format": 2, "environment": {{"e": {{{flags}}}}}, "entries": {{{entries}}}}}'
    with pytest.raises(GpuperfError, match="3,000,000 versions and flags"):
        Baselines.of(text.encode(), "it")


@pytest.mark.parametrize("bad", ["0.0", "1e7", "true"])
def test_one_bad_sample_among_many_is_placed(tmp_path, bad):
    samples = (0.001,) * 9000 + (0.125,) + (0.001,) * 9000
    path = records.saved(tmp_path, 0, {}, results=(replace(records.result("k", 1), samples_s=samples),))
    assert runs.load(path).results[0].samples_s == samples
    path.write_text(path.read_text().replace("0.125", bad))
    with pytest.raises(GpuperfError, match=r"results\[test_k.py::k\].samples_s\[9000\] is "):
        runs.load(path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs pipes and /dev/zero")
def test_streams(refusal, tmp_path, cli, monkeypatch):
    assert "over the limit" in refusal("a.toml", lambda path: path.symlink_to("/dev/zero"))
    monkeypatch.setattr("pytest_gpuperf.store.reading.WRITER_WAIT_S", 0)
    assert "a pipe that nothing writes to" in refusal("b.toml", os.mkfifo)
    cli("record", run := records.saved(tmp_path, 0, {"k": 1}), "--baselines=b")
    with subprocess.Popen(["sh", "-c", "sleep 0.1; cat b/h100.json"], stdout=subprocess.PIPE) as slow:
        assert "1 unchanged" in cli("compare", f"/dev/fd/{slow.stdout.fileno()}", run)


def test_a_huge_summary_in_git_costs_only_itself(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "history"
    cli("record", *(records.saved(tmp_path, n, {"k": 1}) for n in range(3)), f"--history={folder}")
    os.truncate(sorted(folder.glob("runs/*/*/*"))[1], limits.SUMMARY.size + 1)
    for step in ("init -q -b main", "add -A", "commit -qm a", "clone -q --bare . ../history.git"):
        git(folder, *step.split())
    with access.reading(f"{folder}.git") as history:
        assert len(list(history.runs())) == 2
    (problem,) = history.damaged
    assert "over the limit of 16 MiB" in problem


def test_a_run_that_could_not_be_read_is_not_written(tmp_path):
    (path := tmp_path / "run").write_text("earlier")
    with pytest.raises(GpuperfError, match="was not written, since it is over the limit of 800,000"):
        runs.save(records.run(0, {"k": 1}, subject="[" * 10**6), path)
    assert path.read_text() == "earlier"


@pytest.mark.parametrize(("limit", "place"), [(limits.BASELINES, "--baselines"), (limits.SUMMARY, "--history")])
def test_nor_is_what_is_recorded(tmp_path, cli, monkeypatch, limit, place):
    monkeypatch.setitem(limit.counts, "colons", 200)
    cli("record", records.saved(tmp_path, 0, {"k": 1}), option := f"{place}={tmp_path}/kept")
    before = {path: path.read_bytes() for path in tmp_path.glob("kept/**/*.*")}
    said = cli("record", records.saved(tmp_path, 1, {f"k{n}": 1 for n in range(50)}), option, code=2)
    assert f"200 colons for {limit.kind}" in said
    assert {path: path.read_bytes() for path in tmp_path.glob("kept/**/*.*")} == before


def test_nor_is_an_allowance(tmp_path, cli):
    said = cli("allow", "-k=test_k", "--up-to=5%", "--reason=" + "a." * 99, f"--rootdir={tmp_path}", code=2)
    assert "cannot write the allowance" in said and not list(tmp_path.iterdir())


@pytest.mark.parametrize(("limit", "name"), [(limits.TBE_JSON, "a.json"), (limits.TBE_YAML, "a.yaml")])
def test_nor_is_a_config(tmp_path, monkeypatch, limit, name):
    monkeypatch.setitem(limit.counts, "colons", 5)
    with pytest.raises(GpuperfError, match="over the limit of 5 colons"):
        config().save(tmp_path / name)
    assert not list(tmp_path.iterdir())
