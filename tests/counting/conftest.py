import textwrap

import pytest

TEST = "import k\ndef test_k(gpuperf): gpuperf(k.f, torch.rand(256, 256))\n"


class Kernel:
    """A project whose one benchmark calls `f(x)` in `k.py`. The body of `f` begins on line 4."""

    def __init__(self, project):
        self.project = project.tests(TEST)

    def write(self, body, rest=""):
        head = "import random, torch\nimport torch.nn.functional as F\ndef f(x):\n"
        lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
        self.project.write("k.py", f"{head}{lines}\n{textwrap.dedent(rest)}\n")
        return self.project

    def record(self, body, rest=""):
        outcome = self.write(body, rest).count("--gpuperf-update")
        assert outcome.code == 0, outcome.text
        return outcome

    def change(self, old, new, rest="", *args):
        self.record(old, rest)
        return self.write(new, rest).count(*args)


@pytest.fixture
def kernel(project):
    return Kernel(project)


def places(outcome):
    return [f"{each['file']}:{each['line']}" for each in outcome.only["lines"]]
