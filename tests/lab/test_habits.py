"""Races beside what other plugins and projects do: time limits, forks, seeds, fake files and options of their own."""

import pytest

from tests.lab.conftest import CONFTEST, LEVEL, LOST, judged, kernel, touch

FORKING = """
import functools, os, kernel
def in_a_child(test):
    @functools.wraps(test)
    def parent(*args, **kwargs):
        if pid := os.fork():
            os.waitpid(pid, 0)
            return
        try: test(*args, **kwargs)
        finally: os._exit(0)
    return parent
def test_before(gpuperf): gpuperf(kernel.run)
@in_a_child
def test_forked(gpuperf): gpuperf(kernel.run)
def test_after(gpuperf): gpuperf(kernel.run)
"""


@pytest.mark.long
def test_a_test_that_forks_is_raced_beside_others(repo):
    repo.write("test_k.py", FORKING)
    repo.commit()
    repo.write("kernel.py", kernel("1.3"))
    outcome = repo.run("--gpuperf-against=HEAD", fresh=True).counts(failed=3)
    assert [judged(row) for row in outcome.results.values()] == [LOST] * 3


def test_confirming_is_outside_pytest_timeouts_limit(repo):
    """The clock is moved by hand, by half the limit in the test and by far more in the race."""
    watching = """
    import pytest
    from pytest_gpuperf import clock
    from pytest_gpuperf.lab.racer import Racer
    now, limits, patch = [0], [], pytest.MonkeyPatch()
    def pytest_timeout_set_timer(settings): limits.append(settings.timeout); return True
    def pytest_timeout_cancel_timer(): return True
    def pytest_runtest_call():
        trial = Racer.trial
        patch.setattr(Racer, "trial", lambda *args: (trial(*args), now.append(now[-1] + 100))[0])
        now.append(5)
    def pytest_sessionstart(): patch.setattr(clock, "real_now", lambda: now[-1])
    def pytest_sessionfinish(): patch.undo(); print("limits", limits[0], max(limits) > 100, limits[-1])
    """
    repo.write("conftest.py", CONFTEST + watching)
    repo.commit()
    touch(repo)
    outcome = repo.run("--gpuperf-against=HEAD", "-p", "pytest_timeout", "--timeout=10").says("limits 10.0 True 5")
    assert judged(outcome.only) == LEVEL


def test_a_timeout_marker_does_not_end_a_helper(repo):
    asleep = "if 'gpuperf-race-' in os.getcwd(): assert not signal.getitimer(signal.ITIMER_REAL)[0]"
    test = f"import kernel, os, pytest, signal\n@pytest.mark.timeout(600)\ndef test_k(gpuperf):\n    {asleep}\n"
    repo.write("test_k.py", test + "    gpuperf(kernel.run)")
    repo.commit()
    touch(repo)
    assert judged(repo.run("--gpuperf-against=HEAD", "-p", "pytest_timeout").only) == LEVEL


@pytest.mark.parametrize("words", ["--tile=m:2 --sizes 1 2 --fast", "--fast --sizes 1 2 --tile m:2"])
def test_an_options_action_runs_on_its_own_default(repo, words):
    options = """
    import argparse
    class Pairs(argparse.Action):
        def __call__(self, parser, namespace, text, flag=None): namespace.tile.update([text.split(":")])
    def pytest_addoption(parser):
        parser.addoption("--tile", action=Pairs, default={})
        parser.addoption("--sizes", nargs="+", type=int)
        parser.addoption("--fast", action="store_true")
    """
    repo.write("conftest.py", CONFTEST + options)
    test = "given = pytestconfig.option; gpuperf(kernel.work, int(given.tile['m']) + sum(given.sizes) + given.fast)"
    repo.write("test_k.py", f"import kernel\ndef test_k(gpuperf, pytestconfig): {test}")
    repo.commit()
    repo.write("conftest.py", CONFTEST + options + "    parser.addoption('--new', action='store_true')")
    assert repo.run("--gpuperf-against=HEAD", "--new", *words.split()).only["old_s"] == 0.006


def test_a_secret_option_in_an_id_is_raced(repo, monkeypatch):
    monkeypatch.setattr("sys.argv", ["pytest", "--db-password=a1SECRET"])
    options = """
    def pytest_addoption(parser): parser.addoption("--db-password")
    def pytest_generate_tests(metafunc): metafunc.parametrize("given", [metafunc.config.option.db_password])
    """
    repo.write("conftest.py", CONFTEST + options)
    repo.write("test_k.py", "import kernel\ndef test_k(gpuperf, given): gpuperf(kernel.run)")
    repo.commit()
    touch(repo)
    outcome = repo.run("--gpuperf-against=HEAD", "--db-password=a1SECRET")
    assert (judged(outcome.only), "SECRET" in repo.run_file.read_text()) == (LEVEL, False)


def test_temporary_files_inside_the_project(recorded, monkeypatch):
    (recorded.path / "tmp").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr("tempfile.tempdir", str(recorded.path / "tmp"))
        assert judged(recorded.run("--gpuperf-against=HEAD").only) == LEVEL


PLUGINS = {
    "repeating": """
        import pytest
        class Hooks:
            @pytest.hookspec
            def pytest_repeated(self): pass
        def pytest_addoption(parser, pluginmanager):
            pluginmanager.add_hookspecs(Hooks)
            parser.addoption("--count", type=int, default=0)
        def pytest_generate_tests(metafunc): metafunc.parametrize("step", [metafunc.config.option.count])
    """,
    "framework": """
        import pytest
        early = []
        def pytest_addoption(parser): parser.addoption("--ds")
        def pytest_load_initial_conftests(early_config, args): early.append(early_config._parser.parse_known_args(args).ds)
        @pytest.fixture(autouse=True)
        def settings(): assert early[-1] == "mine"
    """,
    "reporting": """
        def pytest_addoption(parser): parser.addoption("--report")
        def pytest_configure(config):
            if config.option.report: open(config.option.report, "a").write("once")
    """,
}


def test_helpers_get_the_options_of_plugins_that_shape_tests_and_of_no_others(repo, tmp_path, monkeypatch):
    """As pytest-repeat, -asyncio, -django and -html have. These are installed outside site-packages."""
    for name, source in PLUGINS.items():
        repo.write(tmp_path / "lib" / f"{name}.py", source)
    info = tmp_path / "lib" / "others-1.dist-info"
    repo.write(info / "METADATA", "Name: others\nVersion: 1\n")
    repo.write(info / "entry_points.txt", "[pytest11]\n" + "".join(f"{name} = {name}\n" for name in PLUGINS))
    monkeypatch.syspath_prepend(tmp_path / "lib")
    repo.write("pytest.ini", f"[pytest]\naddopts = --ds=mine --report={tmp_path / 'report'}\n")
    repo.write("test_k.py", "import kernel\ndef test_k(gpuperf, step): gpuperf(kernel.run)")
    repo.commit()
    repo.write("kernel.py", kernel("1.3"))
    outcome = repo.run("--gpuperf-against=HEAD", "--count=2", *(word for name in PLUGINS for word in ("-p", name)))
    assert (judged(outcome.only), (tmp_path / "report").read_text()) == (LOST, "once")


def test_a_plugin_that_seeds_each_process_in_its_own_way(repo):
    """As pytest-randomly does, after the test's fixtures."""
    seeding = "    import os, random\n    def pytest_runtest_call(): random.seed(os.getpid())\n"
    repo.write("conftest.py", CONFTEST + seeding)
    call = "gpuperf(lambda index: kernel.run(), torch.tensor([random.randrange(2**30)]))"
    repo.write("test_k.py", f"import kernel, random, torch\ndef test_k(gpuperf): {call}")
    repo.commit()
    touch(repo)
    assert judged(repo.run("--gpuperf-against=HEAD").only) == LEVEL


def test_a_test_on_a_fake_file_system_is_raced_and_stays_on_it(repo):
    pytest.importorskip("pyfakefs")
    test = """
    import kernel, os
    def test_k(gpuperf, fs):
        fs.create_file("/only/here")
        gpuperf(lambda: (os.stat("/only/here").st_size + 1, kernel.run()))
        assert os.path.exists("/only/here")
    """
    repo.write("test_k.py", test)
    repo.commit()
    touch(repo)
    outcome = repo.run("--gpuperf-against=HEAD", "-p", "fakefs", fresh=True).counts(passed=1)
    assert (judged(outcome.only), outcome.notes) == (LEVEL, set())
