"""Telling helper processes how this pytest run was started, and no more than they need."""

import contextlib
import functools
import os
from pathlib import Path

import pytest

from ...lab import protocol
from ...lab.starting import Origin
from ...settings import TABLE
from .. import options, project_options, watch
from ..benchmark_fixture import flags
from ..context import Context
from .seeds import Noting


def origin(context: Context, test_files: set[str], seeds: Noting) -> Origin:
    config = context.config
    env, path = options.pristine(config)
    return Origin(
        live=context.project.root,
        cwd=config.invocation_params.dir,
        rootdir=config.rootpath,
        path=lambda: [*context.copies.roots(), *path],
        env=env,
        settings=context.settings,
        autotunes=context.device.asynchronous,
        invocation=functools.partial(_invocation, context, test_files, seeds),
    )


def _invocation(context: Context, test_files: set[str], seeds: Noting) -> protocol.Invocation:
    """Only what decides which tests exist. Any other option might name a file to clobber, or hold a token."""
    config = context.config
    ours = tuple(f"{setting.key}=" for setting in TABLE.values())
    overrides = [each for each in config.getoption("override_ini") or () if not each.startswith(ours)]
    args = [word for name in config.getoption("plugins") for word in ("-p", name)]
    args += [word for override in overrides for word in ("-o", override)]
    args += [f"--import-mode={config.getoption('importmode')}", f"--gpuperf-device={context.device.torch}"]
    args += [flag for flag in ("--noconftest", "--disable-plugin-autoload") if config.getoption(flag, False)]
    names = watch.begun(config).options.names | project_options.of_plugins(config, context.project.root)
    former = {str(config.rootpath / key.partition("::")[0]) for e in context.baselines.values() for key in e.was}
    return protocol.Invocation(
        entry=f"{__package__}.server",
        args=args,
        ini=str(config.inipath) if config.inipath else None,
        files=sorted(test_files | former),
        values=_values(config),
        options=[each.words for each in project_options.given(config, names)],
        seeds=seeds.at(Path(os.path.relpath(file, config.rootpath)).as_posix() for file in test_files),
    )


def _values(config: pytest.Config) -> dict[str, bytes]:
    found = {}
    for name in ("markexpr", *flags.FOR_HELPERS):
        with contextlib.suppress(Exception):  # A value that cannot travel keeps its default in the helper.
            found[name] = protocol.dumps(getattr(config.option, name, None))
    return found
