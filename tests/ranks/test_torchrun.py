import re
import shlex
import subprocess
import sys

import pytest

from tests.plugin.test_docs import examples
from tests.project import CHECKOUT, PLUGINS


@pytest.mark.long
def test_the_page_takes_a_user_from_torchrun_to_a_baseline(job):
    page, project = CHECKOUT / "docs/distributed.md", job.project
    for name, source in examples(page):
        project.write(name, source)
    args = shlex.split(re.search(r"^torchrun (.*--gpuperf-update)", page.read_text(), re.MULTILINE)[1])
    command = [sys.executable, "-m", "torch.distributed.run", "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]  # fmt: skip
    done = subprocess.run([*command, *args, *PLUGINS], capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("3 of 3 recorded") == 1 and done.stdout.count("bus ") == 2
    assert [entry["workload"]["world_size"] for entry in project.entries.values()] == [2, 2, 2]
