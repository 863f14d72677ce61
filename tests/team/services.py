"""GitHub's and GitLab's runners, as far as the files of `gpuperf init` need them. Commands run in a real shell."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.project import git


class Job(NamedTuple):
    passed: bool
    log: str
    folder: Path


class Service:
    """`origin` is a bare repository. Installing is left out, so the project must import from its checkout."""

    def __init__(self, origin, scratch, runner=""):
        self.origin, self.scratch, self.runner = origin, scratch, runner
        self.jobs = 0

    def checked_out(self, ref, depth):
        self.jobs += 1
        folder = self.scratch / f"job-{self.jobs}"
        git(self.scratch, "init", "-q", folder)
        git(folder, "remote", "add", "origin", self.origin.as_uri())
        git(folder, "fetch", "-q", f"--depth={depth}", "origin", ref)
        git(folder, "checkout", "-q", "--detach", "FETCH_HEAD")
        return folder

    def shell(self, script, folder, env):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        command = ["bash", "-ec", f"pip() {{ :; }}\n{script}"]
        return subprocess.run(
            command, cwd=folder, env=os.environ | env | {"PATH": path}, stdout=-1, stderr=subprocess.STDOUT, text=True
        )

    def read(self, ref, name):
        return yaml.safe_load(git(self.origin, "show", f"{ref}:{name}"))


class GitHub(Service):
    def request(self, branch):
        """On a trial merge."""
        tips = [git(self.origin, "rev-parse", each) for each in ("main", branch)]
        tree = git(self.origin, "merge-tree", "--write-tree", *tips)
        merge = git(
            self.origin, "commit-tree", tree, "-p", tips[0], "-p", tips[1], "-m", "Merge {1} into {0}".format(*tips)
        )
        git(self.origin, "update-ref", ref := "refs/pull/1/merge", merge)
        return self._workflow("gate", ref, {"GITHUB_BASE_REF": "main"})

    def night(self):
        return self._workflow("record", "+refs/heads/main:refs/remotes/origin/main", {})

    def _workflow(self, name, fetched, env):
        ref = fetched.removeprefix("+").partition(":")[0]
        workflow = self.read(ref, f".github/workflows/gpuperf-{name}.yml")
        env |= workflow["env"] | {"HISTORY": f"{self.origin.as_uri()}#gpuperf-history", "GITHUB_REF": ref}
        env |= {"GITHUB_SHA": git(self.origin, "rev-parse", ref), "GITHUB_ACTIONS": "true"}
        done = {}
        for key, job in workflow["jobs"].items():
            if (self.runner or "if" not in job) and ("needs" not in job or done[job["needs"]].passed):
                done[key] = self._job(job, self.checked_out(fetched, 1), env, done)
        return done

    def _job(self, job, folder, env, done):
        env = env | {"GITHUB_STEP_SUMMARY": f"{folder}.md"}
        passed, log, outcomes = True, "", {}
        for step in job["steps"]:
            condition = step.get("if", "")
            wanted = re.findall(r"hashFiles\('(.+?)'\)", condition)
            failed = re.findall(r"steps\.(\w+)\.outcome == 'failure'", condition)
            if not (passed or "!cancelled()" in condition) or any(map(outcomes.get, failed)):
                continue
            if "download-artifact" in step.get("uses", ""):
                (folder / step["with"]["path"]).mkdir()
                shutil.copy(done["count"].folder / "run.json", folder / step["with"]["path"])
            elif "run" in step and all((folder / each).exists() for each in wanted):
                result = self.shell(step["run"], folder, env)
                outcomes[step.get("id")] = not result.returncode
                passed, log = passed and not result.returncode, log + result.stdout
        return Job(passed, log, folder)


class GitLab(Service):
    def request(self, branch):
        env = {"CI_PIPELINE_SOURCE": "merge_request_event", "CI_MERGE_REQUEST_TARGET_BRANCH_NAME": "main"}
        return self._pipeline(branch, f"refs/heads/{branch}", env)

    def night(self):
        env = {"CI_PIPELINE_SOURCE": "schedule", "CI_COMMIT_BRANCH": "main"}
        return self._pipeline("main", "+refs/heads/main:refs/remotes/origin/main", env)

    def _pipeline(self, branch, fetched, env):
        pipeline, done = self.read(branch, ".gitlab-ci.yml"), {}
        env |= {"CI_REPOSITORY_URL": self.origin.as_uri(), "CI_DEFAULT_BRANCH": "main", "GPUPERF_RUNNER": self.runner}
        for key in (key for key in pipeline if not key.startswith(".")):
            job = self._extended(pipeline, key)
            needed = [done.get(each.rpartition("-")[2]) for each in job["needs"]]
            if self._holds(job["rules"][0]["if"], env) and all(each and each.passed for each in needed):
                folder = self.checked_out(fetched, 20)
                for each in needed:
                    shutil.copy(each.folder / "run.json", folder)
                result = self.shell("\n".join([*job["before_script"], *job["script"]]), folder, env)
                done[key.rpartition("-")[2]] = Job(not result.returncode, result.stdout, folder)
        return done

    def _extended(self, pipeline, key):
        job = pipeline[key]
        return self._extended(pipeline, job["extends"]) | job if "extends" in job else job

    def _holds(self, rule, env):
        terms = (re.sub(r"\$(\w+)", lambda found: env.get(found[1], ""), each) for each in rule.split(" && "))
        sides = (each.replace('"', "").split(" == ") for each in terms)
        return all(each[0] and len(set(each)) == 1 for each in sides)
