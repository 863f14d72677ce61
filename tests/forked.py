"""Processes for tests, forked from one that has imported torch already: that import is most of a fresh one's time."""

import multiprocessing.forkserver
import os
import site
import sys
import tempfile

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded", "tests.forked"])


def start_server():
    multiprocessing.forkserver.ensure_running()


def running():
    return [process.pid for process in multiprocessing.active_children()]


def _child(code, args, cwd, env, pipes, log):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir, sys.argv, sys.dont_write_bytecode = None, ["-c", *args], True
    sys.path[:0] = [str(cwd), *env.get("PYTHONPATH", "").split(os.pathsep)]
    site.execsitecustomize()
    for number, descriptor in enumerate([*(pipe.fileno() for pipe in pipes), os.open(log, os.O_WRONLY | os.O_CREAT)]):
        os.dup2(descriptor, number)
    for pipe in pipes:
        pipe.close()
    exec(code, {})


class Process:
    """As much of `subprocess.Popen` as is needed. It runs `python -c CODE ARGS`, with standard error in `log`."""

    def __init__(self, code, args, cwd, env, log):
        (theirs_in, ours_in), (ours_out, theirs_out) = _CONTEXT.Pipe(False), _CONTEXT.Pipe(False)
        self._process = _CONTEXT.Process(target=_child, args=(code, args, cwd, dict(env), (theirs_in, theirs_out), log))
        self._process.start()
        self.pid = self._process.pid
        self.stdin, self.stdout = os.fdopen(os.dup(ours_in.fileno()), "wb"), os.fdopen(os.dup(ours_out.fileno()), "rb")

    def poll(self):
        return self._process.exitcode

    returncode = property(poll)

    def wait(self):
        self._process.join(300)
        self._process.kill()
        return self.returncode


def spawn(module, cwd, env, log, python=None):
    """Stands in for a new interpreter in `lab.process.spawn`. The plugin's fork server and its helpers are the real ones."""
    assert python is None
    return Process(f"from pytest_gpuperf.lab.{module} import main; main()", [], cwd, env, log)


def pytest(args, log):
    """Standard output and error are both in `log`."""
    code = "import os, sys, pytest; os.dup2(2, 1); sys.exit(pytest.main(sys.argv[1:]))"
    return Process(code, list(map(str, args)), os.getcwd(), os.environ, log)
