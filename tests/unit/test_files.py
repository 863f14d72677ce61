"""Files as people really save them, and writers that die."""

import contextlib
import errno
import gzip
import itertools
import json
import os
import shutil
import subprocess
import sys

import pytest

from pytest_gpuperf import GpuperfError
from pytest_gpuperf.cli import main
from pytest_gpuperf.session.mailbox import Mailbox
from pytest_gpuperf.store import runs
from pytest_gpuperf.store.baselines import Baselines
from pytest_gpuperf.tbe import TBEConfig
from tests.project import CHECKOUT
from tests.unit import records

SAVED_AS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "gzipped": lambda text: gzip.compress(text.encode()),
    "reformatted": lambda text: json.dumps(json.loads(text), indent=3, sort_keys=True, ensure_ascii=False).encode(),
    "minified": lambda text: json.dumps(json.loads(text), separators=(",", ":")).encode(),
}


@pytest.fixture(params=["baseline", "run", "config"])
def stored(request, tmp_path, cli):
    run = records.saved(tmp_path, 0, {"größe[行列]": 1, "b": 2})
    cli("record", run, f"--baselines={tmp_path}/baselines")
    TBEConfig.from_batch([1, 2], [0, 2], [9], [4]).save(tmp_path / "config.json")
    return {
        "baseline": (tmp_path / "baselines/h100.json", lambda path: dict(Baselines(path))),
        "run": (run, runs.load),
        "config": (tmp_path / "config.json", TBEConfig.load),
    }[request.param]


@pytest.mark.parametrize("way", SAVED_AS)
def test_they_read_the_same(stored, way):
    path, load = stored
    before = load(path)
    path.write_bytes(SAVED_AS[way](path.read_text()))
    assert load(path) == before


@pytest.mark.parametrize(
    ("damage", "phrase"),
    [
        (lambda text: text.replace("{", '{"a": 1, "a": 2,', 1), "duplicate key 'a'"),
        (lambda text: text.replace("{", '{"a": ' + "[" * 70 + "]" * 70 + ",", 1), "deeper than the limit of 64"),
        (lambda text: "[" * 20_000, "deeper than the limit of 64"),
    ],
)
def test_what_is_ambiguous_or_too_deep_is_refused(stored, damage, phrase):
    path, load = stored
    path.write_text(damage(path.read_text()))
    with pytest.raises(GpuperfError, match=phrase):
        load(path)


def test_a_huge_file_is_refused(stored):
    path, load = stored
    os.truncate(path, 2**33)
    with pytest.raises(GpuperfError, match=r"over the limit of \d+ MiB"):
        load(path)


@pytest.mark.parametrize(("start", "end"), [("[", "]"), ('{"results": [', "]}")])
def test_a_flat_array_is_refused_in_few_words(tmp_path, start, end):
    (path := tmp_path / "flat.json").write_text(start + "0," * 10**4 + "0" + end)
    with pytest.raises(GpuperfError, match="must") as refusal:
        runs.load(path)
    assert len(str(refusal.value)) < 400


def test_statistics_saved_by_powershell(tmp_path, cli):
    (path := tmp_path / "stats.jsonl").write_text(
        next(CHECKOUT.glob("tests/compat/*/reports/stats*")).read_text(), "utf-16", newline="\r\n"
    )
    cli("validate", path)
    path.write_text(path.read_text("utf-16").replace('"warmup"', '"cold"'))
    assert "stats.jsonl:2 is not a valid stats file: phase is 'cold'" in cli("validate", path, code=1)


def test_a_newer_format_is_refused_by_name(tmp_path, cli):
    cli("record", records.saved(tmp_path, 0, {"k": 1}), f"--history={tmp_path}/history")
    (tmp_path / "gpuperf-allowances").mkdir()
    (tmp_path / "gpuperf-allowances/a.toml").write_text("format = 3")
    (tmp_path / "stats.jsonl").write_text('{"format": 3}')
    (tmp_path / "doctor.json").write_text('{"format": 3, "methods": []}')
    for path in tmp_path.rglob("*.json"):
        path.write_text(path.read_text().replace('"format": 2', '"format": 3'))
    assert cli("validate", tmp_path, code=1).count("has format 3, and this version reads up to 2: upgrade") == 6


def test_a_large_file_is_checked_as_strictly(tmp_path, cli):
    cli("record", records.saved(tmp_path, 0, {f"k{n}": 1 + n for n in range(99)}), f"--baselines={tmp_path}")
    path = tmp_path / "h100.json"
    path.write_text(path.read_text().replace('"median_s": 0.099', '"median_s": 0'))
    assert "k98.anchor.median_s" in cli("validate", tmp_path, code=1)


def test_a_full_disk_harms_nothing(tmp_path, cli, monkeypatch):
    first, second = (records.saved(tmp_path, n, {f"k{n}": 1}) for n in range(2))
    cli("record", first, folder := f"--baselines={tmp_path}/b")
    before = (tmp_path / "b/h100.json").read_bytes()

    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    assert "No space left" in cli("record", second, folder, code=2)
    assert [path.read_bytes() for path in (tmp_path / "b").iterdir()] == [before]


def killed_at(moment, *args):
    """Run a command in a fork of this process, which has it loaded, and kill that at one of its file operations."""
    if pid := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    count = itertools.count(1)

    def audit(event, details):
        ours = event in ("open", "os.rename", "os.mkdir", "os.remove", "os.chmod") and "/kept" in str(details[0])
        if ours and next(count) == moment:
            os.kill(os.getpid(), 9)

    try:
        sys.addaudithook(audit)
        os._exit(main(list(map(str, args))))
    finally:
        os._exit(3)


def test_kill_9_at_every_file_operation_of_an_update(tmp_path, cli):
    first, second = (records.saved(tmp_path, n, {f"k{n}": 1}) for n in range(2))
    kept = tmp_path / "kept"
    places = [f"--baselines={kept}/baselines", f"--history={kept}/history"]
    for moment in range(1, 200):
        shutil.rmtree(kept, ignore_errors=True)
        cli("record", first, *places)
        code = killed_at(moment, "record", second, *places)
        assert code in (0, -9)
        cli("validate", kept)
        assert "test_k.py::k0" in Baselines(kept / "baselines/h100.json")
        cli("record", second, *places)
        assert [len(entry.runs_s) for entry in Baselines(kept / "baselines/h100.json").values()] == [1, 1]
        assert len(list(kept.glob("history/runs/**/*.json"))) == 2
        if code == 0:
            break
    assert 10 < moment < 199


def test_eight_updates_at_once_all_land(tmp_path):
    command = [sys.executable, "-m", "pytest_gpuperf", "accept", "--reason=new", f"--baselines={tmp_path}/b"]
    updates = [subprocess.Popen([*command, records.saved(tmp_path, 0, {f"k{n}": 1})]) for n in range(8)]
    assert [update.wait() for update in updates] == [0] * 8
    assert len(Baselines(tmp_path / "b/h100.json")) == 8


def test_a_mailbox_can_be_used_again():
    with contextlib.closing(Mailbox()) as mailbox:
        for letters in (["one", "two"], ["three"], []):
            for letter in letters:
                mailbox.post(letter)
            assert mailbox.take() == letters
